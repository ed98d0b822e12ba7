"""Noise that depends on the state, as a mixture of events that frames can run.

An event reads a qubit's level, and so dephases it. Relaxation with T2 > T1, or leakage from one level,
dephases less than its events do. That excess is a Z error of negative probability, which commutes with all
that leaves the qubit's Z alone. Within such a *stretch* it vanishes if the qubit is measured in Z or reset,
and is otherwise taken out of the Pauli noise there. The circuit's channel stays exactly what it was.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import groupby

import stim

from qecsweep_kernels.circuit.gates import DAMPING, GATES, Kind, Takes
from qecsweep_kernels.circuit.model import Circuit, Instruction, Inverted, Product, Repeat, written
from qecsweep_kernels.circuit.relaxation import Damping, depends_on_state
from qecsweep_kernels.circuit.targets import groups, qubit_of
from qecsweep_kernels.sampler.frames.axes import NotCssError
from qecsweep_kernels.sampler.frames.layout import IF_ONE, IF_ZERO, PHASE

# The cases of each channel, in the order of `event_probabilities`. A coin for the phase dephases.
_ON_LEVELS = (IF_ONE, IF_ONE | PHASE, IF_ZERO, IF_ZERO | PHASE)
EVENTS = {
    **dict.fromkeys(DAMPING, (*_ON_LEVELS, PHASE)),
    "LEAKAGE": (*_ON_LEVELS, IF_ZERO | IF_ONE),
    "READOUT_NOISE": (IF_ONE, IF_ZERO, IF_ZERO | IF_ONE),
}
_LENDERS = ("Z_ERROR", "DEPOLARIZE1", "DEPOLARIZE2", "PAULI_CHANNEL_1", "PAULI_CHANNEL_2")
_ROUNDING = 1e-12  # relative to the excess

Chances = tuple[float, ...]  # of a site's Paulis but the identity, in the order of PAULI_CHANNEL_n
Site = tuple[int, int]  # an instruction's position, and the number of a group of its targets


class NoMixtureError(NotCssError):
    """The reason says which dephasing is lacking."""


def event_probabilities(channel: Instruction) -> tuple[float, ...]:
    """They dephase more than the channel, by its `_excess`."""
    if channel.name in DAMPING:
        damping = Damping.of(channel)
        down, up = damping.relaxed * (1 - damping.excited), damping.relaxed * damping.excited
        pure = damping.dephasing - damping.decay if damping.dephasing > damping.decay else 0
        return down / 2, down / 2, up / 2, up / 2, -math.exp(-damping.decay) * math.expm1(-pure) / 2
    either = min(channel.args)
    zero, one = (chance - either for chance in channel.args)
    if channel.name == "READOUT_NOISE":
        return one, zero, either
    return one / 2, one / 2, zero / 2, zero / 2, either


def _excess(channel: Instruction) -> float:
    """The logarithm of the channel's coherence over that of its events."""
    if channel.name == "READOUT_NOISE" or not depends_on_state(channel):
        return 0
    if channel.name in DAMPING:
        decay, dephasing, _ = Damping.of(channel)
        return decay - dephasing if decay > dephasing else 0
    least, most = sorted(channel.args)
    return (math.log1p(-least) - math.log1p(-most)) / 2 if most < 1 else 0


def without_excess(circuit: Circuit) -> Circuit:
    """With less Pauli noise beside each channel whose events dephase too much. Raises NoMixtureError."""
    return _block(circuit, is_whole=True) if any(map(_excess, written(circuit))) else circuit


def _block(circuit: Circuit, is_whole: bool) -> Circuit:
    """No stretch passes the edge of a loop, whose passes must stay alike."""
    items: list[Instruction | Repeat] = []
    parts = [(kind, tuple(run)) for kind, run in groupby(circuit, type)]
    for index, (kind, part) in enumerate(parts):
        if kind is Instruction:
            opens, closes = is_whole and index == 0, is_whole and index == len(parts) - 1
            items += _Stretches([*written(part)], opens).settled(closes)
        items += (replace(loop, body=_block(loop.body, False)) for loop in part if isinstance(loop, Repeat))
    return tuple(items)


@dataclass(slots=True)
class _Stretch:
    is_free: bool  # no Z error in it changes any result
    debtors: list[Instruction] = field(default_factory=list)
    lenders: list[tuple[Site, int]] = field(default_factory=list)  # with the qubit's place in the site


class _Stretches:
    def __init__(self, instructions: list[Instruction], opens_circuit: bool) -> None:
        self._instructions = instructions
        self._open: defaultdict[int, _Stretch] = defaultdict(lambda: _Stretch(opens_circuit))
        self._lent: dict[Site, Chances] = {}

    def settled(self, closes_circuit: bool) -> Iterator[Instruction]:
        for position, instruction in enumerate(self._instructions):
            self._take(position, instruction)
        for qubit in () if closes_circuit else [*self._open]:
            self._close(qubit)
        changed = {position for position, _ in self._lent}
        for position, instruction in enumerate(self._instructions):
            yield from self._reduced(position) if position in changed else [instruction]

    def _take(self, position: int, instruction: Instruction) -> None:
        gate = GATES[instruction.name]
        if gate.name in _LENDERS:
            for index, target in enumerate(instruction.targets):
                site, place = divmod(index, gate.arity)
                self._open[qubit_of(target)].lenders.append(((position, site), place))
        elif _excess(instruction):
            for target in instruction.targets:
                self._open[qubit_of(target)].debtors.append(instruction)
        elif gate.takes is Takes.PRODUCTS:
            products = (target for target in instruction.targets if isinstance(target, Product))
            for qubit, _ in (factor for product in products for factor in product.factors):
                self._close(qubit)
        elif gate.takes is Takes.QUBITS and gate.kind not in (Kind.NOISE, Kind.ANNOTATION):
            for group in groups(instruction.targets, gate.arity):
                qubits = [qubit_of(target) for target in group if isinstance(target, int | Inverted)]
                for place, qubit in enumerate(qubits if len(qubits) == gate.arity else ()):
                    self._operate(gate.name, place, qubit)

    def _operate(self, name: str, place: int, qubit: int) -> None:
        gate = GATES[name]
        if gate.kind is Kind.CLIFFORD and _keeps_z(name, place):
            return
        is_z = gate.basis == "Z" and gate.arity == 1 and gate.kind is not Kind.NON_CLIFFORD
        if not (is_z or gate.kind is Kind.RESET):
            self._close(qubit)
        self._open[qubit] = _Stretch(is_free=is_z)

    def _close(self, qubit: int) -> None:
        stretch, self._open[qubit] = self._open[qubit], _Stretch(is_free=False)
        if stretch.is_free or not stretch.debtors:
            return
        owed = whole = sum(map(_excess, stretch.debtors))
        for site, place in stretch.lenders:
            chances = self._lent.get(site) or _chances(self._instructions[site[0]])
            self._lent[site], owed = _lend(chances, place, owed)
            if owed <= _ROUNDING * whole:
                return
        first, lacking = stretch.debtors[0], -math.expm1(-owed) / 2
        raise NoMixtureError(
            f"{first.name} on qubit {qubit} dephases too little to be a mixture of Paulis and resets, even "
            f"with the noise beside it; it is one with Z_ERROR({1.005 * lacking:.3g}) {qubit} after it",
            first.line,
        )

    def _reduced(self, position: int) -> Iterator[Instruction]:
        channel = self._instructions[position]
        arity, own = GATES[channel.name].arity, _chances(channel)
        targets: defaultdict[Chances, list[int]] = defaultdict(list)
        for site, group in enumerate(groups(channel.targets, arity)):
            targets[self._lent.get((position, site), own)] += map(qubit_of, group)
        for chances, qubits in targets.items():
            yield replace(channel, name=f"PAULI_CHANNEL_{arity}", args=chances, targets=tuple(qubits))


@cache
def _keeps_z(name: str, place: int) -> bool:
    image = stim.gate_data(name).tableau.z_output(place)
    return bool(image.weight == 1 and image[place] == 3)


def _chances(channel: Instruction) -> Chances:
    if channel.name.startswith("DEPOLARIZE"):
        cases: int = 4 ** GATES[channel.name].arity - 1
        return (channel.args[0] / cases,) * cases
    return (0.0, 0.0, channel.args[0]) if channel.name == "Z_ERROR" else channel.args


@lru_cache(maxsize=1 << 12)
def _lend(chances: Chances, place: int, owed: float) -> tuple[Chances, float]:
    """The channel times as much of a negative Z error as leaves no chance below 0, and what is still owed."""
    every = (max(0.0, 1 - sum(chances)), *chances)
    z = 3 if len(every) == 4 or place else 12  # XOR with it multiplies a case by the qubit's Z
    pairs = [(chance, every[case ^ z]) for case, chance in enumerate(every)]
    lent = min([owed, *(math.log1p(2 * own / (other - own)) for own, other in pairs if own < other)])
    moved = math.expm1(lent) / 2
    return tuple(max(0.0, own - moved * (other - own)) for own, other in pairs[1:]), owed - lent
