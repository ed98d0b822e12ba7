"""Moving the Cliffords out of the noiseless circuit.

What is left are the rotations, and the measurements and expectation values that a rotation can influence,
as Paulis on qubits that start in |0>. Nothing that follows from an outcome (feedback, the flip in a reset)
is applied here: it is a Pauli, so the signatures carry it like a fault.
"""

from dataclasses import dataclass, field

from qecsweep_kernels.circuit.limits import MAX_CORE_OPERATIONS, MAX_DENSE_QUBITS
from qecsweep_kernels.errors import CircuitError
from qecsweep_kernels.sampler.compiler.clifford_frame import CliffordFrame, sheared
from qecsweep_kernels.sampler.compiler.loops import LoopSpan, passes_not_skipped
from qecsweep_kernels.sampler.compiler.lowering import Lowered
from qecsweep_kernels.sampler.compiler.operations import (
    Clifford,
    Expectation,
    Measurement,
    Operation,
    Rotation,
)
from qecsweep_kernels.sampler.compiler.pauli import Pauli


@dataclass(frozen=True, slots=True)
class PauliOperation:
    """An operation that the Cliffords do not settle, with its position among all operations."""

    position: int
    operation: Rotation | Measurement | Expectation
    axis: Pauli


@dataclass
class PauliCircuit:
    """The noiseless circuit with its Cliffords moved out, as in Pauli-based computation."""

    num_qubits: int = 0
    pauli_ops: list[PauliOperation] = field(default_factory=list)
    ones: set[int] = field(default_factory=set)  # positions of measurements that are certain to give -1
    # Fair measurements are taken to give +1. The stabilizer, applied just before, gives the other outcome.
    coins: dict[int, tuple[int, ...]] = field(default_factory=dict)
    # Loops with no Pauli operation, whose passes all have the same ones and coins.
    loops: list[LoopSpan] = field(default_factory=list)


def move_cliffords_out(lowered: Lowered, num_qubits: int) -> PauliCircuit:
    if num_qubits > MAX_DENSE_QUBITS:
        raise CircuitError(
            f"the circuit has {num_qubits:,} qubits, but past {MAX_DENSE_QUBITS:,} it must be a Clifford "
            "circuit whose detectors and observables are parities of records, certain without noise, and "
            "its measurements cannot be sampled. Use fewer qubits."
        )
    mover, done = _CliffordMover(lowered.operations, num_qubits), 0
    for loop in lowered.loops:
        mover.run(done, loop.start)
        mover.run_loop(loop)
        done = loop.end
    mover.run(done, len(lowered.operations))
    return mover.finish()


class _CliffordMover:
    def __init__(self, operations: list[Operation], num_qubits: int) -> None:
        self._operations = operations
        self._frame = CliffordFrame(num_qubits)
        self._paulis = PauliCircuit()
        self._positions: list[tuple[int, Rotation | Measurement | Expectation]] = []
        self._axes: list[Pauli] = []

    def run(self, start: int, end: int) -> None:
        for position, operation in enumerate(self._operations[start:end], start):
            if isinstance(operation, Clifford):
                self._frame.absorb_gates(operation)
            elif isinstance(operation, Rotation) and operation.quarter_turns is not None:
                self._frame.absorb_rotation(operation.axis, operation.quarter_turns)
            elif isinstance(operation, (Measurement, Rotation, Expectation)):
                self._take(position, operation)

    def run_loop(self, loop: LoopSpan) -> None:
        def snapshot() -> object:
            return len(self._axes), self._frame.snapshot()

        def skip(earlier: object, passes: range, times: int) -> bool:
            if snapshot() != earlier:
                return False
            period = LoopSpan(loop.start + passes.start * loop.length, len(passes) * loop.length, 1 + times)
            for position in range(period.start, period.start + period.length):
                if position in self._paulis.ones:
                    self._paulis.ones.update(range(position, period.end, period.length))
                elif (coin := self._paulis.coins.get(position)) is not None:
                    self._paulis.coins.update(dict.fromkeys(range(position, period.end, period.length), coin))
            self._paulis.loops.append(period)
            return True

        for index in passes_not_skipped(loop.count, snapshot, skip):
            self.run(loop.start + index * loop.length, loop.start + (index + 1) * loop.length)

    def finish(self) -> PauliCircuit:
        self._paulis.num_qubits = width = self._frame.width
        self._paulis.pauli_ops = [
            PauliOperation(position, operation, axis.below(width))
            for (position, operation), axis in zip(self._positions, self._axes, strict=True)
        ]
        return self._paulis

    def _take(self, position: int, operation: Rotation | Measurement | Expectation) -> None:
        frame = self._frame
        axis = frame.image(operation.axis)
        if axis.x >> frame.width:
            if isinstance(operation, Expectation):
                return  # it is 0
            if isinstance(operation, Measurement):
                qubit = frame.first_dormant_flipped(axis)
                self._paulis.coins[position] = frame.preimage(Pauli(0, 1 << qubit))
                frame.turn_onto_z(axis, qubit)
                return
            for controls, targets in frame.activate(axis):
                self._axes = [sheared(earlier, controls, targets) for earlier in self._axes]
            axis = frame.image(operation.axis)
        elif not (axis.x or axis.z & (1 << frame.width) - 1 or isinstance(operation, Expectation)):
            if isinstance(operation, Measurement) and axis.negated:
                self._paulis.ones.add(position)
            return
        self._positions.append((position, operation))
        self._axes.append(axis)
        if len(self._axes) > MAX_CORE_OPERATIONS:
            raise CircuitError(
                f"by here the circuit passes the limit of {MAX_CORE_OPERATIONS:,} rotations and measurements "
                "that they influence. Use fewer rounds.",
                operation.line,
            )
