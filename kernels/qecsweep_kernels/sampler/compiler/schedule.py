"""Ordering the Pauli operations so that few qubits are active at once.

Only operations that anticommute, or of which one depends on the other's outcome, have an order, and no
measurement crosses an expectation value. Sets of operations are bit masks.
"""

import random
from collections.abc import Iterable, Sequence
from itertools import islice

from qecsweep_kernels.errors import CircuitError
from qecsweep_kernels.sampler.compiler.cliffords import PauliCircuit
from qecsweep_kernels.sampler.compiler.masks import bits, union, xor_all
from qecsweep_kernels.sampler.compiler.operations import Measurement, Rotation
from qecsweep_kernels.sampler.compiler.signature import Signature

_LOOKAHEAD = 256  # measurements; it keeps the time linear in the length of the circuit
_TIE_BREAKS = 8
_LARGEST_FOR_TIE_BREAKS = 3000
HOPELESS_WIDTH = 64  # no further try would make such a core fit, and each would take long


class Dependencies:
    def __init__(self, paulis: PauliCircuit, negations: Sequence[Signature]) -> None:
        pauli_ops = paulis.pauli_ops
        self.num_qubits = paulis.num_qubits
        self.lines = [pauli_op.operation.line for pauli_op in pauli_ops]
        kinds = [type(pauli_op.operation) for pauli_op in pauli_ops]
        self.rotations = sum(1 << j for j, kind in enumerate(kinds) if kind is Rotation)
        self.measurements = sum(1 << j for j, kind in enumerate(kinds) if kind is Measurement)
        self.readings = ((1 << len(pauli_ops)) - 1) ^ self.rotations  # measurements and expectation values
        # A Pauli is held as the operations that it anticommutes with, and above those its own slots, which
        # makes the form one-to-one.
        axes = [pauli_op.axis.sparse().slots for pauli_op in pauli_ops]
        self.slots = [1 << len(pauli_ops) + slot for slot in range(2 * paulis.num_qubits)]
        for j, slots in enumerate(axes):
            for slot in slots:
                self.slots[slot ^ 1] |= 1 << j
        self.axes = [xor_all(self.slots[slot] for slot in slots) for slots in axes]
        self.ancestors = self._ancestors(negations)

    def _ancestors(self, negations: Sequence[Signature]) -> list[int]:
        """For each operation, all that must run before it."""
        controls = [0] * len(self.axes)
        for j in bits(self.measurements):
            for rotation in bits(negations[j].signs):
                controls[rotation] |= 1 << j
        expectations = self.readings ^ self.measurements
        ancestors: list[int] = []
        for j, axis in enumerate(self.axes):
            barrier = (
                expectations if self.measurements >> j & 1 else self.measurements * (expectations >> j & 1)
            )
            parents, closure = (axis | controls[j] | barrier) & ((1 << j) - 1), 0
            while parents:
                latest = parents.bit_length() - 1
                closure |= ancestors[latest] | 1 << latest
                parents &= ~closure
            ancestors.append(closure)
        return ancestors


def source_order(dependencies: Dependencies) -> list[int]:
    """Measurements as written, and each rotation only once one of them needs it."""
    order: list[int] = []
    done = 0
    for j in bits(dependencies.readings):
        order += [*bits(dependencies.ancestors[j] & ~done), j]
        done |= dependencies.ancestors[j] | 1 << j
    return order


def measurements_last(dependencies: Dependencies) -> list[int] | None:
    """An order with every rotation first, if the circuit only measures at its end."""
    needed = union(dependencies.ancestors[j] for j in bits(dependencies.readings))
    if needed & dependencies.readings or dependencies.readings != dependencies.measurements:
        return None
    return [*bits(needed), *bits(dependencies.measurements)]


def first_schedule_work(dependencies: Dependencies) -> int:
    """Amplitudes updated, by one greedy schedule."""
    return _Schedule(dependencies, range(len(dependencies.axes))).work


def narrowest_order(dependencies: Dependencies) -> list[int]:
    """The best of a few greedy schedules. Rotations that nothing depends on are left out."""
    size = len(dependencies.axes)
    best = _Schedule(dependencies, range(size))
    best.check_finished()
    for seed in range(1, _TIE_BREAKS if size <= _LARGEST_FOR_TIE_BREAKS and best.peak else 0):
        generator = random.Random(seed)
        other = _Schedule(dependencies, [generator.random() for _ in range(size)])
        best = min(best, other, key=lambda schedule: (schedule.peak, schedule.work))
    return best.order


def check_opening(dependencies: Dependencies, most: int) -> None:
    """Of a long circuit's first operations. Raises CircuitError if it has more than `most` active qubits.

    While a full lookahead of readings waits, no later operation bears on the schedule's choices.
    """
    _Schedule(dependencies, range(len(dependencies.axes)), most + 1, _LOOKAHEAD).check_finished()


class _Schedule:
    """Follows the stabilizers of the dormant qubits, without their signs, to know each step's width."""

    def __init__(
        self,
        dependencies: Dependencies,
        priority: Sequence[float],
        hopeless: int = HOPELESS_WIDTH,
        left: int = 0,
    ) -> None:
        """It gives up at the width `hopeless`, and stops with so many readings `left`."""
        self.order: list[int] = []
        self.peak = self.work = 0
        self._graph, self._hopeless = dependencies, hopeless
        self._stabilizers = dependencies.slots[1::2]
        self._waiting = (1 << len(dependencies.axes)) - 1
        while (self._waiting & dependencies.readings).bit_count() > left and self.peak < hopeless:
            self._advance(priority)

    def check_finished(self) -> None:
        if self.peak >= self._hopeless:
            raise CircuitError(
                f"at least {self.peak} qubits are active here, which is more than can be simulated. "
                "Measure non-Clifford qubits earlier, or use fewer of them.",
                self._graph.lines[self.order[-1]],
            )

    def _advance(self, priority: Sequence[float]) -> None:
        """Readings retire qubits, so they go first. Then come rotations that activate none, and failing
        those, all that block the reading which needs the fewest new qubits.
        """
        readings = self._waiting & self._graph.readings
        blockers = {
            j: ancestors
            for j in islice(bits(readings), _LOOKAHEAD)
            if not (ancestors := self._graph.ancestors[j] & self._waiting) & readings
        }
        if ready := [j for j, ancestors in blockers.items() if not ancestors]:
            for j in ready:
                self._run(j)
        elif not self._run_those_that_activate_nothing(union(blockers.values())):
            target = min(blockers, key=lambda j: (self._activations(blockers[j]), priority[j]))
            while (needed := blockers[target] & self._waiting) and self.peak < self._hopeless:
                self._run(next(bits(needed)))
                self._run_those_that_activate_nothing(needed & self._waiting)

    def _run_those_that_activate_nothing(self, rotations: int) -> bool:
        before = self._waiting
        for j in bits(rotations & ~union(self._stabilizers)):
            if not self._graph.ancestors[j] & self._waiting:
                self._run(j)
        return self._waiting != before

    def _activations(self, rotations: int) -> int:
        return _rank(stabilizer & rotations for stabilizer in self._stabilizers)

    def _run(self, j: int) -> None:
        self.order.append(j)
        self._waiting ^= 1 << j
        axis, is_measurement = self._graph.axes[j], self._graph.measurements >> j & 1
        if is_measurement or self._graph.rotations >> j & 1:
            if pivot := next((s for s in self._stabilizers if s >> j & 1), None):
                self._stabilizers = [s ^ pivot if s >> j & 1 else s for s in self._stabilizers if s != pivot]
            if is_measurement and (pivot or self._is_new_stabilizer(axis)):
                self._stabilizers.append(axis)
        width = self._graph.num_qubits - len(self._stabilizers)
        self.peak = max(self.peak, width)
        self.work += 1 << width

    def _is_new_stabilizer(self, axis: int) -> bool:
        known = len(self._stabilizers)
        return known < self._graph.num_qubits and _rank([*self._stabilizers, axis]) > known


def _rank(vectors: Iterable[int]) -> int:
    pivots: dict[int, int] = {}
    for vector in vectors:
        while vector and (row := pivots.setdefault(vector.bit_length(), vector)) is not vector:
            vector ^= row
    return len(pivots)
