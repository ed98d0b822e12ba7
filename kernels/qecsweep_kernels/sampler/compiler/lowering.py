"""Instructions to operations, with the loops written out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, product
from typing import NamedTuple, cast

from qecsweep_kernels.circuit.contents import DETECTORS
from qecsweep_kernels.circuit.gates import GATES, IF, Kind, Takes
from qecsweep_kernels.circuit.model import Circuit, Instruction, Product, Record, Repeat, Target, written
from qecsweep_kernels.circuit.targets import disjoint_runs, feedback, groups, measured_product, qubit_of
from qecsweep_kernels.sampler.compiler.loops import LoopSpan
from qecsweep_kernels.sampler.compiler.operations import (
    Clifford,
    Dephasing,
    Expectation,
    Fault,
    Feedback,
    Measurement,
    Operation,
    Parity,
    PauliNoise,
    Rotation,
)
from qecsweep_kernels.sampler.compiler.pauli import SparsePauli, sparse_pauli
from qecsweep_kernels.sampler.compiler.rotations import angle_of, turns_on_qubits

# Over the faults (X, Z) of a qubit, in the dialect's order I, X, Y, Z.
_PAULI_CASES = (0b00, 0b01, 0b11, 0b10)
_FEWEST_PASSES = 4  # of a loop in which any could be skipped


class Lowered(NamedTuple):
    operations: list[Operation]
    loops: list[LoopSpan]  # in order, and none within another

    def written(self) -> Iterator[Operation]:
        """With one pass of each of those loops."""
        done = 0
        for loop in self.loops:
            yield from self.operations[done : loop.start + loop.length]
            done = loop.end
        yield from self.operations[done:]


def lower(circuit: Circuit, qubits: tuple[int, ...]) -> Lowered:
    observed = (t for i in written(circuit) if i.name == "OBSERVABLE_INCLUDE" for t in i.targets)
    dephases = any(isinstance(target, Product) and target.factors for target in observed)
    opening: list[Operation] = [Dephasing(sparse_pauli([(q, "Z")])) for q in range(len(qubits) * dephases)]
    return _Lowering(qubits, dephases).block(circuit, opening)


class _Lowering:
    def __init__(self, qubits: tuple[int, ...], dephases: bool) -> None:
        self._dense: dict[Target, int] = {qubit: index for index, qubit in enumerate(qubits)}
        self._dephases = dephases
        self._sources = count()

    def block(self, circuit: Circuit, operations: list[Operation]) -> Lowered:
        loops: list[LoopSpan] = []
        for item in circuit:
            if isinstance(item, Repeat):
                body, inner = self.block(item.body, [])
                whole = LoopSpan(len(operations), len(body), item.count)
                if any(loop.count > item.count for loop in inner):
                    starts = range(whole.start, whole.end, whole.length)
                    loops += [replace(loop, start=start + loop.start) for start in starts for loop in inner]
                elif body and item.count >= _FEWEST_PASSES:
                    loops.append(whole)
                operations += body * item.count
                continue
            source = next(self._sources)
            if item.name == "ELSE_CORRELATED_ERROR":
                chain = cast(PauliNoise, operations[-1])
                faults = (*cast(tuple[Fault, ...], chain.faults), Fault(self._product(item.targets[0]).slots))
                operations[-1] = PauliNoise(chain.source, (*chain.cases, 1 << len(chain.cases)), faults)
                continue
            for operation in self._instruction(item, source):
                operations.append(operation)
                if self._dephases and isinstance(operation, Measurement):
                    operations.append(Dephasing(operation.axis))
        return Lowered(operations, loops)

    def _instruction(self, instruction: Instruction, source: int) -> Iterator[Operation]:
        gate = GATES[instruction.name]
        if gate.kind is Kind.NOISE:
            return self._noise(instruction, source)
        if gate.kind is Kind.ANNOTATION:
            return self._annotation(instruction)
        if gate.kind is Kind.CLIFFORD and gate.takes is Takes.QUBITS:
            return self._clifford(instruction)
        if gate.kind in (Kind.CLIFFORD, Kind.NON_CLIFFORD):
            return self._rotations(instruction)
        return self._measurements(instruction, source)

    def _clifford(self, instruction: Instruction) -> Iterator[Operation]:
        if set(map(type, instruction.targets)) <= {int}:
            yield from _layers(instruction.name, self._qubits(instruction.targets))
            return
        for pair in groups(instruction.targets, 2):
            if all(isinstance(target, int) for target in pair):
                yield from _layers(instruction.name, self._qubits(pair))
            for lookback, qubit, letter in feedback(instruction.name, pair):
                yield Feedback(lookback, self._pauli([(qubit, letter)]))

    def _rotations(self, instruction: Instruction) -> Iterator[Operation]:
        gate, args = GATES[instruction.name], instruction.args
        if gate.takes is Takes.PRODUCTS:
            turns = [(self._product(target), angle_of(gate.name, args)) for target in instruction.targets]
        else:
            sites = groups(self._qubits(instruction.targets), gate.arity)
            turns = [turn for site in sites for turn in turns_on_qubits(gate.name, args, site)]
        return (Rotation(axis, half_turns, instruction.line) for axis, half_turns in turns)

    def _measurements(self, instruction: Instruction, source: int) -> Iterator[Operation]:
        gate, line = GATES[instruction.name], instruction.line
        if gate.name == "R" and (back := _lookbacks(instruction.targets)):
            # Only gadgets write `R q rec[-k]`: a reset that flips the record if it finds a 1.
            z, x = (self._pauli([(qubit_of(instruction.targets[0]), letter)]) for letter in "ZX")
            yield Measurement(z, line, recorded=False, correction=x, flips_record=back[0])
            return
        sites, flip = list(groups(instruction.targets, gate.arity)), "X" if gate.basis == "Z" else "Z"
        for site in sites:
            factors, inverted = measured_product(gate, site)
            undoing = None if gate.kind is Kind.MEASURE else self._pauli([(factors[0][0], flip)])
            yield Measurement(self._pauli(factors), line, gate.appends_records, inverted, undoing)
        if instruction.args:
            yield PauliNoise(source, (1,), tuple(Fault(lookback=back) for back in range(len(sites), 0, -1)))

    def _noise(self, instruction: Instruction, source: int) -> Iterator[Operation]:
        gate, targets = GATES[instruction.name], instruction.targets
        if gate.takes is Takes.PAULIS:
            yield PauliNoise(source, (1,), (Fault(self._product(targets[0]).slots),))
        elif gate.takes is Takes.RECORDS:
            yield PauliNoise(source, (1,), tuple(Fault(lookback=back) for back in _lookbacks(targets)))
        elif gate.basis == "Y":
            yield PauliNoise(source, (1,), tuple(Fault((2 * q, 2 * q + 1)) for q in self._qubits(targets)))
        elif gate.basis:
            yield PauliNoise(source, (1,), _x_and_z(self._qubits(targets))[gate.basis == "Z" :: 2])
        elif gate.heralded:
            yield from (Measurement(SparsePauli(), instruction.line) for _ in targets)
            faults: list[Fault] = []
            for site in groups(tuple(enumerate(self._qubits(targets), -len(targets))), gate.arity):
                faults += (Fault((slot,)) for slot in _x_and_z([qubit for _, qubit in site]))
                faults += (Fault(lookback=-position) for position, _ in site)
            heralds = 2**gate.arity - 1 << 2 * gate.arity
            yield PauliNoise(
                source, tuple(case | heralds for case in _pauli_cases(gate.arity)), tuple(faults)
            )
        elif gate.name not in ("I_ERROR", "II_ERROR"):
            yield PauliNoise(source, _pauli_cases(gate.arity)[1:], _x_and_z(self._qubits(targets)))

    def _annotation(self, instruction: Instruction) -> Iterator[Operation]:
        targets = instruction.targets
        assert instruction.name != IF, "gadgets stand for blocks"
        if instruction.name in DETECTORS:
            yield Parity(None, _lookbacks(targets))
        elif instruction.name == "OBSERVABLE_INCLUDE":
            slots = (slot for t in targets if isinstance(t, Product) for slot in self._product(t).slots)
            yield Parity(int(instruction.args[0]), _lookbacks(targets), tuple(slots))
        elif instruction.name == "EXP_VAL":
            frame = int(instruction.args[0]) if instruction.args else None
            yield from (Expectation(self._product(target), instruction.line, frame) for target in targets)

    def _qubits(self, targets: tuple[Target, ...]) -> tuple[int, ...]:
        return tuple(map(self._dense.__getitem__, targets))

    def _product(self, target: Target) -> SparsePauli:
        assert isinstance(target, Product)
        return self._pauli(target.factors, target.negated)

    def _pauli(self, factors: Sequence[tuple[int, str]], negated: bool = False) -> SparsePauli:
        return sparse_pauli([(self._dense[qubit], letter) for qubit, letter in factors], negated)


def _lookbacks(targets: tuple[Target, ...]) -> tuple[int, ...]:
    return tuple(target.lookback for target in targets if isinstance(target, Record))


def _pauli_cases(arity: int) -> tuple[int, ...]:
    return tuple(
        sum(case << 2 * position for position, case in enumerate(letters))
        for letters in product(_PAULI_CASES, repeat=arity)
    )


def _x_and_z(qubits: Sequence[int]) -> list[int]:
    return [slot for qubit in qubits for slot in (2 * qubit, 2 * qubit + 1)]


def _layers(name: str, qubits: tuple[int, ...]) -> Iterator[Clifford]:
    """A line may use a qubit again, and then its gates cannot all be applied at once."""
    arity = GATES[name].arity
    for start, end in disjoint_runs(qubits, arity):
        slots = _x_and_z(qubits[start:end])
        yield Clifford(name, tuple(slots[local :: 2 * arity] for local in range(2 * arity)))
