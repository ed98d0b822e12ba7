"""Deferring measurements, so that the rotations after one need not wait for those before it.

Measuring M equals copying its value into a fresh qubit a, by a Clifford, and measuring that. With the Clifford
moved out, the measurement is of M * Z_a, and each later axis that anticommuted with M gains X_a and so commutes
with it. One more qubit is active meanwhile, but a transversal layer, a logical measurement and a second layer can
then be run patch by patch.
"""

from collections.abc import Sequence
from dataclasses import replace

from qecsweep_kernels.compiler.cliffords import Residue
from qecsweep_kernels.compiler.pauli import Pauli, bits
from qecsweep_kernels.compiler.schedule import Dependencies, first_schedule_work
from qecsweep_kernels.compiler.signature import Signature

_TRIALS = 12
_LARGEST_FOR_TRIALS = 3000  # remnants


def with_deferrals(residue: Residue, negations: Sequence[Signature]) -> Residue:
    """Tries the measurements that hold back the most rotations, and keeps each deferral that saves work."""
    if len(residue.remnants) > _LARGEST_FOR_TRIALS:
        return residue
    graph = Dependencies(residue, negations)
    held_back = {j: ((graph.axes[j] & graph.rotations) >> j).bit_count() for j in bits(graph.measurements)}
    trials = sorted((j for j in held_back if held_back[j] > 1), key=lambda j: -held_back[j])[:_TRIALS]
    work = first_schedule_work(graph) if trials else 0
    for j in trials:
        candidate = deferred(residue, j)
        if (less := first_schedule_work(Dependencies(candidate, negations))) < 0.9 * work:
            residue, work = candidate, less
    return residue


def deferred(residue: Residue, j: int) -> Residue:
    fresh, measured = 1 << residue.num_qubits, residue.remnants[j]
    later = [
        replace(remnant, axis=remnant.axis.times(Pauli(fresh, 0)))
        if remnant.axis.anticommutes(measured.axis)
        else remnant
        for remnant in residue.remnants[j + 1 :]
    ]
    copy = replace(measured, axis=measured.axis.times(Pauli(0, fresh)))
    return replace(residue, num_qubits=residue.num_qubits + 1, remnants=[*residue.remnants[:j], copy, *later])
