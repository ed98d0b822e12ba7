"""The graph as rows of arcs, all of one width, in the layout of records.cuh."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.matching.graph import Mask, MatchingGraph
from qecsweep_kernels.decoders.models.table import Indices

NO_NODE = -1
MAX_WIDTH = 28  # a lane to each arc, and one to spare
_PADDING = NO_NODE, 2**26 - 2, 0, -1


@dataclass(frozen=True, slots=True, eq=False)
class ArcRows:
    arcs: NDArray[np.int32]  # (nodes, width, 4): head, length, edge, the head's detector
    first_boundary: int  # the nodes from here on make up the forcing side of the boundary

    @property
    def last_boundary(self) -> int:
        """The boundary, or its side that is not forcing. It has no row."""
        return len(self.arcs)


def row_width(graph: MatchingGraph) -> int:
    """One of a few, as each is a build of the kernel."""
    degree = int(np.bincount(graph.node_ends.ravel())[: graph.num_nodes].max(initial=1))
    return min(-(-degree // 4) * 4, MAX_WIDTH)


def arc_rows(graph: MatchingGraph, side: Mask) -> ArcRows:
    """The edge after the graph's last joins the parts of a node that one row cannot hold."""
    width, nodes = row_width(graph), graph.num_nodes
    boundary = -2
    ends = np.where(graph.node_ends == nodes, boundary, graph.node_ends)
    ends, inner_nodes = _with_hubs_split(ends, nodes, width)
    forcing = np.flatnonzero(side)
    ends[forcing, 1] = inner_nodes + np.arange(len(forcing)) // width
    last_node = inner_nodes - (-len(forcing) // width)
    ends[ends == boundary] = last_node

    # A row is in the order of its edges, so both ends of one break a tie the same way.
    tails, places = ends.ravel(), np.flatnonzero(ends.ravel() < last_node)
    places = places[np.argsort(tails[places], kind="stable")]
    heads, edges = tails[places ^ 1], np.minimum(places // 2, len(graph.ends))
    detectors = np.full(last_node + 1, -1)
    detectors[:nodes] = graph.detector_of
    arcs = np.full((last_node, width, 4), _PADDING, np.int32)
    columns = heads, 2 * np.append(graph.weights, 0)[edges], edges, detectors[heads]
    arcs[tails[places], _ranks(tails[places])] = np.column_stack(columns)
    return ArcRows(arcs, inner_nodes)


def _with_hubs_split(ends: Indices, nodes: int, width: int) -> tuple[Indices, int]:
    """A node with too many edges hands them to new nodes, to which edges of length 0 tie it."""
    while True:
        tails = ends.ravel()
        is_hub = np.append(np.bincount(tails[tails >= 0], minlength=nodes) > width, [False, False])
        places = np.flatnonzero(is_hub[tails])
        if not len(places):
            return ends, nodes
        places = places[np.argsort(tails[places], kind="stable")]
        starts_part = _ranks(tails[places]) % (width - 1) == 0
        parts = nodes + np.cumsum(starts_part) - 1
        ties = np.column_stack([tails[places], parts])[starts_part]
        tails[places] = parts
        ends, nodes = np.concatenate([tails.reshape(-1, 2), ties]), int(parts[-1]) + 1


def _ranks(ascending: Indices) -> Indices:
    """How many equal values come before each."""
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
