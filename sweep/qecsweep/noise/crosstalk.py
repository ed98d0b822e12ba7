"""ZZ between coupled qubits, in every moment and whether or not they are idle."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, zip_longest

from qecsweep.noise.add_noise import Moment, NoiseRules, Qubits
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG
from qecsweep_kernels.circuit.model import Circuit, Instruction, Product, Repeat
from qecsweep_kernels.circuit.targets import qubit_of
from qecsweep_kernels.errors import InputError

CROSSTALK = "crosstalk"  # its kind in a budget
_SAME_DISTANCE = 1.01  # so that rounded coordinates, as of a hexagonal lattice, serve

Place = tuple[float, ...]


@dataclass(frozen=True)
class Crosstalk(NoiseRules):
    angles: Mapping[Qubits, float]  # in half-turns for each moment, by ascending pair
    twirl: bool

    def idle(self, moment: Moment, idle: Qubits) -> Iterator[Instruction]:
        return zz_noise(self.angles, moment, self.twirl)


def zz_noise(angles: Mapping[Qubits, float], moment: Moment, twirl: bool) -> Iterator[Instruction]:
    """A pair that shares a gate gets none, as the gate's calibration takes in its own ZZ."""
    sites = (site for operation in moment.operations for site in operation.sites)
    in_gates = {pair for site in sites for pair in combinations(sorted(site), 2)}
    targets: dict[float, list[int]] = defaultdict(list)
    for pair, angle in angles.items():
        if pair in in_gates:
            continue
        if twirl:
            chance = float(f"{math.sin(math.pi * angle / 2) ** 2:.12g}")
            yield Instruction("E", (chance,), (Product(tuple((qubit, "Z") for qubit in pair)),), CROSSTALK)
        else:
            targets[angle] += pair
    for angle, qubits in targets.items():
        yield Instruction("CROSSTALK", (angle,), tuple(qubits), COHERENT_NOISE_TAG)


def neighbours(circuit: Circuit) -> list[Qubits]:
    """The pairs that are as close as any two qubits are."""
    from scipy.spatial import KDTree

    places, qubits = _coordinates(circuit)[0], contents_of(circuit).qubits
    way_out = "Give each qubit its own QUBIT_COORDS, or list the pairs under ZZ in a calibration table."
    if missing := [qubit for qubit in qubits if not places.get(qubit)]:
        raise InputError(f"Crosstalk is between neighbours, but qubit {missing[0]} has no place. {way_out}")
    if len(qubits) < 2:
        raise InputError("Crosstalk needs at least two qubits. Remove the layer.")
    size = max(map(len, places.values()))
    tree = KDTree([places[qubit] + (0.0,) * (size - len(places[qubit])) for qubit in qubits])
    least = tree.query(tree.data, k=2)[0][:, 1].min()
    pairs: list[Qubits] = sorted((qubits[a], qubits[b]) for a, b in tree.query_pairs(least * _SAME_DISTANCE))
    if not least:
        raise InputError(f"Qubits {pairs[0][0]} and {pairs[0][1]} have the same place. {way_out}")
    return pairs


def _coordinates(circuit: Circuit) -> tuple[dict[int, Place], Place]:
    """Each qubit's last place, and the sum of all shifts. A loop may be too long to write out."""
    places: dict[int, Place] = {}
    shift: Place = ()
    for each in circuit:
        if isinstance(each, Repeat):
            own, step = _coordinates(each.body)
            shift = _moved(shift, tuple(value * (each.count - 1) for value in step))
            places |= {qubit: _moved(place, shift[: len(place)]) for qubit, place in own.items()}
            shift = _moved(shift, step)
        elif each.name == "SHIFT_COORDS":
            shift = _moved(shift, each.args)
        elif each.name == "QUBIT_COORDS":
            places |= dict.fromkeys(map(qubit_of, each.targets), _moved(each.args, shift[: len(each.args)]))
    return places, shift


def _moved(place: Place, shift: Place) -> Place:
    return tuple(map(sum, zip_longest(place, shift, fillvalue=0.0)))
