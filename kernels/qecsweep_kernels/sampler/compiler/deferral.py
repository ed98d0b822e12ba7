"""Deferring measurements, so that the rotations after one need not wait for those before it.

Measuring M equals copying its value into a fresh qubit a, by a Clifford, and measuring that. With the
Clifford moved out, the measurement is of M * Z_a, and each later axis that anticommuted with M gains X_a and
so commutes with it. One more qubit is active meanwhile, but a transversal layer, a logical measurement and a
second layer can then be run patch by patch.
"""

from collections.abc import Sequence
from dataclasses import replace

from qecsweep_kernels.sampler.compiler.cliffords import PauliCircuit
from qecsweep_kernels.sampler.compiler.masks import bits
from qecsweep_kernels.sampler.compiler.pauli import Pauli
from qecsweep_kernels.sampler.compiler.schedule import HOPELESS_WIDTH, Dependencies, first_schedule_work
from qecsweep_kernels.sampler.compiler.signature import Signature

_TRIALS = 8
_LARGEST_FOR_TRIALS = 3000  # Pauli operations


def with_deferrals(paulis: PauliCircuit, negations: Sequence[Signature]) -> PauliCircuit:
    """Defers ever more of the measurements that part the most rotations, as one alone often saves nothing."""
    if len(paulis.pauli_ops) > _LARGEST_FOR_TRIALS:
        return paulis
    graph = Dependencies(paulis, negations)
    best, least_work = paulis, first_schedule_work(graph) * 4 // 5
    for _ in range(0 if least_work >> HOPELESS_WIDTH - 1 else _TRIALS):
        j = max(bits(graph.measurements), key=lambda j: _rotations_parted(graph, j), default=None)
        if j is None or _rotations_parted(graph, j) < 3:
            break
        paulis = deferred(paulis, j)
        graph = Dependencies(paulis, negations)
        if (work := first_schedule_work(graph)) < least_work:
            best, least_work = paulis, work
    return best


def _rotations_parted(graph: Dependencies, j: int) -> int:
    rotations = graph.axes[j] & graph.rotations
    return min((rotations >> j).bit_count(), (rotations & (1 << j) - 1).bit_count())


def deferred(paulis: PauliCircuit, j: int) -> PauliCircuit:
    """A repeat of the measurement, such as the reset that follows it, reads the same fresh qubit."""
    fresh, measured = 1 << paulis.num_qubits, paulis.pauli_ops[j].axis
    pauli_ops, undisturbed = paulis.pauli_ops[:j], True
    for pauli_op in paulis.pauli_ops[j:]:
        axis = pauli_op.axis
        if axis.anticommutes(measured):
            axis, undisturbed = axis.times(Pauli(fresh, 0)), False
        elif undisturbed and (axis.x, axis.z) == (measured.x, measured.z):
            axis = axis.times(Pauli(0, fresh))
        pauli_ops.append(replace(pauli_op, axis=axis))
    return replace(paulis, num_qubits=paulis.num_qubits + 1, pauli_ops=pauli_ops)
