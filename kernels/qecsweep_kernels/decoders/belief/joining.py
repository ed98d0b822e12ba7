"""Joining two sets of errors into one that is at least as good as either. joining.cuh is the twin.

Where the sets differ, the errors fall into *patches* that share no check. Each patch is taken from the set
that leaves fewer of its checks unsatisfied, or else is lighter there. So a shot is solved once each of its
regions has been solved in some leg, however large the graph is. A patch that flips an observable is a
*rival*, and makes the answer disputed. The joining of whole solutions follows Libra (arXiv:2408.12135).

Invariant: patches and their integer sums do not depend on the order in which the errors are visited.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.belief.graph import TYPICAL_PRIOR, WEIGHT_PARTS, TannerGraph
from qecsweep_kernels.decoders.belief.legs import Legs
from qecsweep_kernels.hardware.jit import inner, stage

UNSATISFIED_WEIGHT = 16 * TYPICAL_PRIOR * WEIGHT_PARTS
UNSOLVED, DISPUTED = 1, 2  # the bits of a join's outcome
_OLD, _NEW = 1, 2  # the sets that hold an error, or that leave a check unsatisfied


class Patches(NamedTuple):
    """The graph, and room for one join. A patch's sums are kept at its root, which is one of its checks."""

    error_starts: NDArray[np.int32]
    error_checks: NDArray[np.int32]
    classes: NDArray[np.uint32]
    differing: NDArray[np.int32]
    parents: NDArray[np.int32]
    unsatisfied: NDArray[np.int32]
    excess: NDArray[np.int32]  # of the new set's weight over the old one's
    sizes: NDArray[np.int32]
    kinds: NDArray[np.uint32]

    @staticmethod
    def of(graph: TannerGraph) -> "Patches":
        rows = [array.astype(np.int32) for array in (graph.checks.indptr, graph.checks.indices)]
        room = [np.zeros(size, np.int32) for size in (graph.num_errors, *[graph.num_checks] * 4)]
        return Patches._make([*rows, graph.classes, *room, np.zeros(graph.num_checks, np.uint32)])


@inner
def _root(parents: Any, check: int) -> int:
    while parents[check] != check:
        check = parents[check]
    return check


@stage
def join(patches: Patches, old: Any, new: Any, seeds: Any, weights: Any, legs: Legs) -> int:
    """Changes the bools `old`. A check is lit if its seed is not 0. Without `joins` there is one patch."""
    parents, starts, checks, count = patches.parents, patches.error_starts, patches.error_checks, 0
    for check in range(len(parents)):
        parents[check], patches.unsatisfied[check] = check * legs.joins, (_OLD | _NEW) * (seeds[check] != 0)
        patches.excess[check] = patches.sizes[check] = patches.kinds[check] = 0
    for error in range(len(old)):
        holders = _OLD * old[error] | _NEW * new[error]
        if holders:
            for check in checks[starts[error] : starts[error + 1]]:
                patches.unsatisfied[check] ^= holders
                if holders != _OLD | _NEW:
                    one, other = _root(parents, check), _root(parents, checks[starts[error]])
                    parents[max(one, other)] = min(one, other)
            patches.differing[count] = error
            count += holders != _OLD | _NEW
    for error in patches.differing[:count]:
        root = _root(parents, checks[starts[error]])
        patches.excess[root] += weights[error] if new[error] else -weights[error]
        patches.sizes[root] += 1
        patches.kinds[root] ^= patches.classes[error]
    for check, holders in enumerate(patches.unsatisfied):
        if holders in (_OLD, _NEW):
            patches.excess[_root(parents, check)] += UNSATISFIED_WEIGHT * (1 if holders == _NEW else -1)
    for error in patches.differing[:count]:
        old[error] ^= patches.excess[_root(parents, checks[starts[error]])] < 0
    outcome = 0
    for check, holders in enumerate(patches.unsatisfied):
        if holders and holders & (_NEW if patches.excess[_root(parents, check)] < 0 else _OLD):
            outcome |= UNSOLVED
        if patches.kinds[check] and patches.sizes[check] >= legs.shortest_rival:
            outcome |= DISPUTED
    return outcome
