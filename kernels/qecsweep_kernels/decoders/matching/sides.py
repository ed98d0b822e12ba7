"""The two sides of the boundary that an observable runs between, for complementary gaps.

Relabel the observable so that only boundary edges flip it. They are its forcing side: were they to end at a
detector, its bit would force the observable. So the two classes of a shot differ by a path from side to side.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from qecsweep_kernels.decoders.matching.graph import Mask, MatchingGraph
from qecsweep_kernels.decoders.models.edges import BOUNDARY, components, parity_classes
from qecsweep_kernels.errors import InputError


def forcing_sides(graph: MatchingGraph, observables: tuple[int, ...]) -> list[Mask]:
    """By edge. An observable that no undetected chain of errors flips has none."""
    sides = []
    for observable in observables:
        side = _boundary_labels(graph, observable) & graph.passes[-1][graph.ends[:, 0]]
        labels = components(split_ends(graph, side), graph.num_nodes + 2)
        if labels[-2] == labels[-1]:
            sides.append(side)
    return sides


def split_ends(graph: MatchingGraph, side: Mask) -> np.ndarray:
    """As `node_ends`, but the forcing side follows the nodes, and the other side follows that."""
    ends = graph.node_ends.copy()
    ends[(graph.ends[:, 1] == BOUNDARY) & ~side, 1] += 1
    return ends


def needs_long_lengths(graph: MatchingGraph, sides: list[Mask]) -> bool:
    """Whether 32 bits might not hold a kernel's sums, which stay below four of its largest radii."""

    def farthest(ends: np.ndarray, last: int) -> float:
        # The matrix would drop an edge of length 0.
        lengths = coo_array((2.0 * graph.weights + 1e-9, tuple(ends.T)), shape=(last + 1, last + 1))
        return float(dijkstra(lengths.tocsr(), directed=False, indices=last).max())

    radii = [farthest(split_ends(graph, side), graph.num_nodes + 1) for side in sides]
    return 4 * max(radii or [farthest(graph.node_ends, graph.num_nodes)]) >= 2**31


def _boundary_labels(graph: MatchingGraph, observable: int) -> Mask:
    """Which edges flip the observable, once multiples of detectors have cleared it from all inner edges."""
    flips = graph.flips[:, observable]
    inner = graph.ends[:, 1] != BOUNDARY
    even, odd = parity_classes(graph.ends, flips, graph.num_detectors).T
    if (even == odd).any():
        raise InputError(
            f"Gaps need an observable that runs between boundaries, but a closed loop of errors through "
            f"detector {np.argmax(even == odd)} flips observable {observable}, as in a toric code. "
            "Turn gaps off, or score other observables."
        )
    labels: Mask = ~inner & (flips ^ (even > odd)[graph.ends[:, 0]])
    return labels
