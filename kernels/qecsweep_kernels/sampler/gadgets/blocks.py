"""IF blocks, as gates under the control of a spare qubit, the *flag*, which holds the block's condition.

The flag is never in superposition, so the compiler finds that it only signs rotations, and a phase under it
does not matter. Paulis under it are Clifford gates, and cost the core nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from qecsweep_kernels.circuit.gates import END_IF, GATES, IF, Gate, Kind, Takes
from qecsweep_kernels.circuit.model import Instruction, Product, Record, Target
from qecsweep_kernels.circuit.quarter_turns import on_qubits, quarter_turns
from qecsweep_kernels.circuit.relaxation import depends_on_state
from qecsweep_kernels.circuit.targets import feedback, groups, measured_product, qubit_of
from qecsweep_kernels.sampler.compiler.pauli import SparsePauli
from qecsweep_kernels.sampler.compiler.rotations import angle_of, turns_on_qubits
from qecsweep_kernels.sampler.gadgets.noise import NoiseGadgets, Steps, pauli, rotation, step


class BlockGadgets(NoiseGadgets):
    """It must be given a circuit's instructions as they are written, each once and in order."""

    def __init__(self, qubits: Sequence[int]) -> None:
        super().__init__(qubits)
        self._flags: list[int] = []  # of the open blocks. The last is 1 only if all are

    def of(self, instruction: Instruction) -> list[Instruction]:
        if not (self._flags or instruction.name == IF):
            return super().of(instruction)
        self._site = None
        return [replace(each, line=instruction.line) for each in self._steps(instruction)]

    @property
    def _runs(self) -> Product:
        return pauli("Z", self._flags[-1])

    def _steps(self, instruction: Instruction) -> Steps:
        gate = GATES[instruction.name]
        if gate.name == IF:
            yield from self._open(instruction.targets)
        elif gate.name == END_IF:
            yield step("R", self._flags.pop())
        elif gate.kind is Kind.ANNOTATION or gate.name in ("I_ERROR", "II_ERROR"):
            yield instruction
        elif depends_on_state(instruction) or gate.takes is Takes.RECORDS:
            yield from self._state_noise(instruction, [self._runs])
        elif gate.takes is Takes.PAULIS:
            if gate.name == "E":
                yield step("R", self._spares["fired"])
            yield from self._case(instruction.args[0], instruction.targets[0], gate.name == "E", 0)
        else:
            for site in groups(instruction.targets, gate.arity):
                if gate.kind is Kind.NOISE:
                    yield from self._pauli_noise(gate, instruction.args, list(map(qubit_of, site)))
                elif gate.kind in (Kind.CLIFFORD, Kind.NON_CLIFFORD):
                    yield from self._gate(instruction, site)
                else:
                    yield from self._collapse(gate, instruction.args, site)

    def _open(self, records: Sequence[Target]) -> Steps:
        flag = self._spares["flag", len(self._flags)]
        if self._flags:
            yield from self._if_odd(records, pauli("X", flag))
        else:
            yield from (step("CX", record, flag) for record in records)
        self._flags.append(flag)

    def _if_odd(self, records: Sequence[Target], flip: Product) -> Steps:
        yield from (step("CX", record, self._copy) for record in records)
        yield from rotation(pauli("Y", self._work), 1, [pauli("Z", self._copy), self._runs])
        yield from (*_controlled(self._work, flip), step("R", self._work), step("R", self._copy))

    def _gate(self, instruction: Instruction, site: Sequence[Target]) -> Steps:
        name, args, tag = instruction.name, instruction.args, instruction.tag
        qubits = tuple(target for target in site if isinstance(target, int))
        if isinstance(site[0], Product):
            yield from rotation(site[0], angle_of(name, args), [self._runs], tag)
        elif len(qubits) < len(site):
            for lookback, qubit, letter in feedback(name, site):
                yield from self._if_odd([Record(lookback)], pauli(letter, qubit))
        elif GATES[name].kind is Kind.CLIFFORD:
            axes, last = quarter_turns(name)
            for axis in axes:
                yield from rotation(on_qubits(axis, qubits), 0.5, [self._runs])
            yield from _controlled(self._flags[-1], on_qubits(last, qubits))
        else:
            for sparse, half_turns in turns_on_qubits(name, args, qubits):
                yield from rotation(_as_product(sparse), half_turns, [self._runs], tag)

    def _collapse(self, gate: Gate, args: tuple[float, ...], site: Sequence[Target]) -> Steps:
        """The work qubit takes the outcome only if the block runs, and is always measured."""
        factors, inverted = measured_product(gate, site)
        if factors:
            yield from rotation(pauli("Y", self._work), 1, [Product(tuple(factors)), self._runs])
        if gate.kind is not Kind.MEASURE:
            yield step("CX" if gate.basis == "Z" else "CZ", self._work, factors[0][0])
        if inverted:
            yield step("CX", self._flags[-1], self._work)
        yield step("MR" if gate.appends_records else "R", self._work)
        if any(args):
            yield from self._misread(Record(1), args[0], args[0], [self._runs])

    def _pauli_noise(self, gate: Gate, args: tuple[float, ...], qubits: Sequence[int]) -> Steps:
        """Its cases are tried in turn, as in a chain of ELSE_CORRELATED_ERROR."""
        words = [gate.basis] if gate.basis else ["".join(word) for word in product("_XYZ", repeat=gate.arity)]
        words = words if gate.heralded or gate.basis else words[1:]
        chances = args if len(args) == len(words) else (args[0] / len(words),) * len(words)
        heralds, left = gate.heralded * gate.arity, 1.0
        yield from (step("MPAD", *[0] * heralds), step("R", self._spares["fired"]))
        for index, (word, chance) in enumerate(case for case in zip(words, chances, strict=True) if case[1]):
            yield from self._case(chance / max(left, chance), on_qubits(word, qubits), index == 0, heralds)
            left -= chance

    def _case(self, chance: float, error: Target, is_first: bool, heralds: int) -> Steps:
        assert isinstance(error, Product)
        fired = self._spares["fired"]
        yield from self._chance(chance, [self._runs] + [pauli("Z", fired, negated=True)] * (not is_first))
        yield from (*_controlled(self._work, error), step("CX", self._work, fired))
        for lookback in range(1, heralds + 1):
            yield from (step("CX", self._work, self._copy), step("R", self._copy, Record(lookback)))
        yield step("R", self._work)


def _controlled(control: int, flip: Product) -> Iterator[Instruction]:
    return (step(f"C{letter}", control, qubit) for qubit, letter in flip.factors)


def _as_product(axis: SparsePauli) -> Product:
    """The axes of gates have no sign."""
    masks: dict[int, int] = {}
    for slot in axis.slots:
        masks[slot >> 1] = masks.get(slot >> 1, 0) | 1 << (slot & 1)
    return Product(tuple((qubit, "_XZY"[mask]) for qubit, mask in sorted(masks.items())))
