"""Every way in which shots with given signatures can go through the core, with its probability.

In single precision, rounding adds paths that are impossible.
"""

from typing import NamedTuple

import numpy as np
from numba import int64
from numpy.typing import NDArray

from qecsweep_kernels.hardware.jit import compiled, part
from qecsweep_kernels.sampler.cpu.branches import outcome_weights, result_bit, run_rotations, take_outcome
from qecsweep_kernels.sampler.cpu.minibatch import add_signature, copy_signature
from qecsweep_kernels.sampler.cpu.state import State, start
from qecsweep_kernels.sampler.tables.packed import CHECK, CoreTables
from qecsweep_kernels.sampler.tables.steps import EXPECT, KIND
from qecsweep_kernels.shots.bits import Words

# What a path does at a reading.
_ZERO_FIRST, _ONLY_ZERO, _ONE = range(3)
# A branch counts as impossible only if no draw could take it and its whole path is lighter than this.
# Rounding gives an impossible one about 1e-31.
_LIGHTEST_PATH = 1e-25
_LIGHTEST_DRAWN = 2.0**-64


class Leaves(NamedTuple):
    """Paths through the core, in the order of the signatures that they start from."""

    owners: NDArray[np.int64]
    chances: NDArray[np.float64]  # negated where the shot is discarded
    results: Words  # the result words of the signature


@compiled
def list_leaves(
    core: CoreTables, starts: Words, state: State, signatures: Words, path: NDArray[np.int8], leaves: Leaves
) -> int:
    """Returns how many it has filled in, or -1 if they are too many."""
    owners, chances, results = leaves
    count = 0
    for owner in range(len(starts)):
        fixed = 0
        while True:
            if count == len(owners):
                return -1
            copy_signature(starts, owner, signatures, 0)
            chances[count], reading = _follow(core, signatures, state, path, fixed)
            owners[count] = owner
            for word in range(results.shape[1]):
                results[count, word] = signatures[0, core.first_result_word + word]
            count += 1
            while reading >= 0 and path[reading] != _ZERO_FIRST:
                reading -= 1
            if reading < 0:
                break
            path[reading], fixed = _ONE, reading + 1
    return count


@part
def _follow(
    core: CoreTables, signatures: Words, state: State, path: NDArray[np.int8], fixed: int
) -> tuple[float, int]:
    """Keeps the path's first `fixed` readings and writes the rest. Returns its chance and last reading."""
    start(state)
    signature, index, width = signatures[0], 0, 0
    chance = 1.0
    for reading in range(core.num_readings):
        index, width = run_rotations(core, signature, state, index, width)
        if core.steps[index, KIND] != EXPECT:
            zero, one = outcome_weights(core, signature, state, index, width)
            least = _LIGHTEST_PATH / max(chance, _LIGHTEST_PATH / _LIGHTEST_DRAWN) * (zero + one)
            if reading >= fixed:
                path[reading] = _ONE if zero < least else _ONLY_ZERO if one < least else _ZERO_FIRST
            outcome = int64(path[reading] == _ONE)
            chance *= (one if outcome else zero) / (zero + one)
            index, width = take_outcome(core, signature, state, index, width, outcome, zero, one)
            if outcome:
                add_signature(core, 1 + reading, signatures, 0)
        else:
            path[reading] = _ONLY_ZERO
        if result_bit(core, signature, core.readings[reading, CHECK]):
            return -chance, reading
        index += 1
    return chance, core.num_readings - 1
