"""A CSS circuit as Pauli frames, with gates that are skipped shot by shot.

Whichever gates are skipped, the circuit stays CSS, so the run in which every axis reads +1 stays possible. A
shot is that run times its frame, which takes a random stabilizer at each reset and measurement. Frames are
held in each qubit's basis at its last reset, so one-qubit gates cost nothing.

So a frame also holds what a measurement would give, and noise may read that level and act on it.
"""

from collections.abc import Sequence
from itertools import chain

from qecsweep_kernels.circuit.contents import DETECTORS, records_appended
from qecsweep_kernels.circuit.gates import GATES, Kind, Takes
from qecsweep_kernels.circuit.leakage import without_leakage
from qecsweep_kernels.circuit.model import Circuit, Instruction, Record, written
from qecsweep_kernels.circuit.relaxation import depends_on_state
from qecsweep_kernels.circuit.targets import disjoint_runs, feedback, groups, measured_product, qubit_of
from qecsweep_kernels.sampler.compiler.lowering import lower
from qecsweep_kernels.sampler.compiler.operations import PauliNoise
from qecsweep_kernels.sampler.frames import layout
from qecsweep_kernels.sampler.frames.axes import CONTROLLED, LETTERS, Axes, Colouring, NotCssError
from qecsweep_kernels.sampler.frames.layers import ALWAYS, NEVER, Layers
from qecsweep_kernels.sampler.frames.mixtures import EVENTS
from qecsweep_kernels.sampler.frames.timeline import Action, Timeline

_ANTICOMMUTING = (0, 2, 1, 3)  # by letter, the words of a frame whose parity flips it
_MOST_FLIPS = 64  # of a site: a case is a mask


class CssFrames:
    """Raises NotCssError at the first action that frames cannot run."""

    def __init__(self, circuit: Circuit, layers: Layers) -> None:
        self._layers, self._qubits = layers, layers.contents.qubits
        self._axes, self._colouring = Axes(self._qubits), Colouring(self._qubits)
        self._num_detectors = 0
        # The compiler knows each channel's faults. A TICK keeps the place, and so the source, of all else.
        plain = (Instruction("TICK") if depends_on_state(i) else without_leakage(i) for i in written(circuit))
        only_noise = [i if GATES[i.name].kind is Kind.NOISE else Instruction("TICK") for i in plain]
        operations = lower(tuple(only_noise), self._qubits).operations
        self._noise = {
            operation.source: operation for operation in operations if isinstance(operation, PauliNoise)
        }
        self._prepare(self._qubits, "Z")

    def run(self, action: Action, timeline: Timeline) -> None:
        instruction = action.instruction
        gate = GATES[instruction.name]
        self._layers.num_last_bits += records_appended(instruction)
        if action.source in self._noise:
            self._add_noise(self._noise[action.source], instruction)
        elif depends_on_state(instruction):
            self._add_events_by_level(action)
        elif gate.kind is Kind.NOISE or not (instruction.targets or gate.name in DETECTORS):
            return
        elif gate.kind is Kind.CLIFFORD and gate.takes is Takes.QUBITS:
            self._add_clifford(action)
        elif gate.kind in (Kind.CLIFFORD, Kind.NON_CLIFFORD) or gate.name == "EXP_VAL":
            raise _not_css(instruction)
        elif gate.kind is Kind.ANNOTATION:
            self._add_parity(instruction)
        else:
            if gate.appends_records:
                self._add_measurements(action)
            if gate.kind is not Kind.MEASURE:
                self._prepare(action.qubits, gate.basis)

    def bases_and_roles(self) -> object:
        """All that the actions so far mean for the layers of the next ones."""
        return {**self._axes.bases}, self._colouring.roles()

    def add_readout_noise(self, action: Action) -> None:
        if action.instruction.args and GATES[action.instruction.name].kind in (
            Kind.MEASURE,
            Kind.MEASURE_RESET,
        ):
            flips = self.record_flips(range(records_appended(action.instruction), 0, -1))
            self._layers.add(layout.NOISE, 1, flips, action.source)

    def pauli_flips(self, qubits: Sequence[int]) -> list[tuple[int, int]]:
        words, bases = self._layers.qubits, self._axes.bases
        return [(words[q] + bases[q][1][0], words[q] + bases[q][2][0]) for q in qubits]

    def record_flips(self, lookbacks: Sequence[int]) -> list[int]:
        end = self._layers.flip("last", self._layers.num_last_bits)
        return [end - 4 * lookback for lookback in lookbacks]

    def levels(self, action: Action, qubits: Sequence[int]) -> list[tuple[int, int]]:
        """Reading one is a measurement in Z."""
        found: list[tuple[int, int]] = []
        for qubit in qubits:
            letter, is_negated = self._axes.bases[qubit][LETTERS["Z"]]
            if self._colouring.use(qubit, letter) is None:
                raise _not_css(action.instruction, f"mixes X and Z on qubit {qubit}")
            found.append((self._layers.qubits[qubit] + _ANTICOMMUTING[letter], is_negated))
        return found

    def _add_events_by_level(self, action: Action) -> None:
        name, targets = action.instruction.name, action.instruction.targets
        if name == "READOUT_NOISE":
            records = self.record_flips([t.lookback for t in targets if isinstance(t, Record)])
            sites = [(record, 0, NEVER, record) for record in records]
        else:
            qubits = list(map(qubit_of, targets))
            each = zip(qubits, self.levels(action, qubits), self.pauli_flips(qubits), strict=True)
            sites = [
                (*level, z, self._layers.qubits[q] if name == "LEAKAGE" else x) for q, level, (x, z) in each
            ]
        kind = layout.LEAK_BY_LEVEL if name == "LEAKAGE" else layout.FLIP_BY_LEVEL
        for start, end in disjoint_runs(targets, 1):
            self._layers.add(kind, 4, list(chain(*sites[start:end])), action.source, EVENTS[name])

    def _slot_flip(self, slot: int) -> int:
        qubit = self._qubits[slot >> 1]
        return self._layers.qubits[qubit] + self._axes.bases[qubit][1 + (slot & 1)][0]

    def _add_noise(self, noise: PauliNoise, instruction: Instruction) -> None:
        if not noise.faults:
            return
        if isinstance(noise.faults, list):
            flips, masks = list(map(self._slot_flip, noise.faults)), noise.cases
        else:
            faults = [
                [
                    *map(self._slot_flip, fault.slots),
                    *self.record_flips([fault.lookback] * (fault.lookback > 0)),
                ]
                for fault in noise.faults
            ]
            flips = list(chain.from_iterable(faults))
            # A case selects faults, and a mask their flips. All sites are alike, so the first tells whose.
            owners = [i for i, fault in enumerate(faults[: len(faults) // noise.num_sites]) for _ in fault]
            if len(owners) > _MOST_FLIPS:
                raise _not_css(instruction, f"has more than {_MOST_FLIPS} X and Z parts")
            masks = tuple(sum((case >> o & 1) << i for i, o in enumerate(owners)) for case in noise.cases)
        stride = max(1, len(flips) // noise.num_sites)
        for start, end in disjoint_runs([flip >> 2 for flip in flips], stride):
            self._layers.add(layout.NOISE, stride, flips[start:end], noise.source, masks)

    def _add_clifford(self, action: Action) -> None:
        name, words, bases = action.instruction.name, self._layers.qubits, self._axes.bases
        if name in ("I", "II"):
            return
        if not action.qubits:
            for lookback, qubit, letter in feedback(name, action.instruction.targets):
                flip = words[qubit] + bases[qubit][LETTERS[letter]][0]
                self._layers.add(layout.PARITY, 2, [flip, *self.record_flips([lookback])])
        elif not action.is_pair_gate:
            self._axes.turn(name, action.qubits)
        elif name not in CONTROLLED:
            raise _not_css(action.instruction)
        else:
            use, relate = self._colouring.use, self._colouring.relate
            for first, second in (map(LETTERS.__getitem__, letters) for letters in CONTROLLED[name]):
                operands: list[int] = []
                for a, b in groups(action.qubits, 2):
                    (letter_a, sign_a), (letter_b, sign_b) = bases[a][first], bases[b][second]
                    if not relate(use(a, letter_a), use(b, letter_b), True):
                        raise _not_css(action.instruction, f"mixes X and Z on qubits {a} and {b}")
                    operands += words[a] + letter_a, sign_a, words[b] + letter_b, sign_b
                self._layers.add(layout.GATE, 4, operands)

    def _add_measurements(self, action: Action) -> None:
        """A record is the parity of the frame's parts that anticommute. A coin then applies the axis."""
        instruction, gate = action.instruction, GATES[action.instruction.name]
        sites = list(groups(instruction.targets, gate.arity))
        parities, coins = [], []
        for site, record in zip(sites, self.record_flips(range(len(sites), 0, -1)), strict=True):
            factors, inverted = measured_product(gate, site)
            axes = [(qubit, *self._axes.bases[qubit][LETTERS[letter]]) for qubit, letter in factors]
            nodes = [self._colouring.use(qubit, letter) for qubit, letter, _ in axes]
            if not all(self._colouring.relate(nodes[0], node, False) for node in nodes):
                raise _not_css(instruction, f"mixes X and Z on qubit {factors[0][0]}")
            is_negated = (inverted + sum(sign for _, _, sign in axes)) % 2
            terms = [self._layers.qubits[qubit] + _ANTICOMMUTING[letter] for qubit, letter, _ in axes]
            parities.append([record, ALWAYS if is_negated else NEVER, *terms])
            coins.append([self._layers.qubits[qubit] + letter for qubit, letter, _ in axes])
        at_once = len(sites) if action.qubits else 1  # products may share qubits
        for start in range(0, len(sites), at_once):
            size = len(coins[start])
            self._layers.add(layout.PARITY, 2 + size, list(chain(*parities[start : start + at_once])))
            if gate.kind is Kind.MEASURE:
                self._layers.add(layout.COIN, size, list(chain(*coins[start : start + at_once])))

    def _prepare(self, qubits: Sequence[int], basis: str) -> None:
        self._axes.reset(qubits)
        for qubit in qubits:
            self._colouring.reset(qubit, LETTERS[basis])
        self._layers.add(layout.PREPARE, 1, [self._layers.qubits[q] + LETTERS[basis] for q in qubits])

    def _add_parity(self, instruction: Instruction) -> None:
        terms = self.record_flips([t.lookback for t in instruction.targets if isinstance(t, Record)])
        if instruction.name in DETECTORS:
            flip = self._layers.flip("detector", self._num_detectors)
            self._num_detectors += 1
            terms += [NEVER] * (-len(terms) % 2)  # so that more of them fit one layer
            self._layers.add(layout.PARITY, 1 + len(terms), [flip, *terms], joins=True)
        elif instruction.name == "OBSERVABLE_INCLUDE":
            flip = self._layers.flip("observable", int(instruction.args[0]))
            self._layers.add(layout.PARITY, 1 + len(terms), [flip, *terms])


def _not_css(instruction: Instruction, why: str = "is no CSS operation") -> NotCssError:
    return NotCssError(f"{instruction.name} {why}", instruction.line)
