"""Every way in which shots with given heads can survive the core, with its probability."""

import numpy as np
from numba import int64
from numpy.typing import NDArray

from qecsweep_kernels.cpu.branches import result_bit, run_rotations
from qecsweep_kernels.cpu.jit import compiled, inner
from qecsweep_kernels.cpu.noise import Words, add_head
from qecsweep_kernels.cpu.state import State, branch_weights, clear_above, collapse
from qecsweep_kernels.tables.plan import CHECK, CoreTables
from qecsweep_kernels.tables.steps import KIND, MEASURE, X, Z

# What a path does at a level.
_ZERO_FIRST, _ONLY_ZERO, _ONE = range(3)
_LIGHTEST_DRAWN = 2.0**-64


@compiled
def list_leaves(
    core: CoreTables,
    heads: Words,
    state: State,
    head: Words,
    path: NDArray[np.int8],
    owners: NDArray[np.int64],
    chances: NDArray[np.float64],
    results: Words,
) -> int:
    """Fills an entry of the last three per path, and returns how many, or -1 if they have no room.

    A discarded path has the negative of its probability.
    """
    count = 0
    for owner in range(len(heads)):
        fixed = 0
        while True:
            if count == len(owners):
                return -1
            for word in range(len(head)):
                head[word] = heads[owner, word]
            chances[count], level = _follow(core, head, state, path, fixed)
            owners[count] = owner
            for word in range(results.shape[1]):
                results[count, word] = head[core.first_result_word + word]
            count += 1
            while level >= 0 and path[level] != _ZERO_FIRST:
                level -= 1
            if level < 0:
                break
            path[level], fixed = _ONE, level + 1
    return count


@inner
def _follow(
    core: CoreTables, head: Words, state: State, path: NDArray[np.int8], fixed: int
) -> tuple[float, int]:
    """Keeps the path's first `fixed` levels and writes the rest. Returns its chance and its last level."""
    state[0], state[1] = 1, 0
    clear_above(state, 0, 0)
    index = width = 0
    chance, lightest = 1.0, max(core.lightest_branch, _LIGHTEST_DRAWN)
    for level in range(core.num_levels):
        index, width = run_rotations(core, head, state, index, width)
        if core.steps[index, KIND] == MEASURE:
            z = int64(core.steps[index, Z])
            zero, one = branch_weights(state, width, z)
            least = lightest * (zero + one)
            if level >= fixed:
                path[level] = _ONE if zero < least else _ONLY_ZERO if one < least else _ZERO_FIRST
            outcome = int64(path[level] == _ONE)
            chance *= (one if outcome else zero) / (zero + one)
            collapse(state, width, z, int64(core.steps[index, X]), outcome, one if outcome else zero)
            width -= 1
            if outcome:
                add_head(core, 1 + level, head, 0)
        else:
            path[level] = _ONLY_ZERO
        if result_bit(core, head, core.levels[level, CHECK]):
            return -chance, level
        index += 1
    return chance, core.num_levels - 1
