"""A problem as the regions read it on either device.

They have one more edge than the graph, for the arcs within a node.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.matching.decoder import MatchingProblem
from qecsweep_kernels.decoders.matching.regions.arcs import ArcRows, arc_rows
from qecsweep_kernels.shots.bits import Words, pack


class RegionTables(NamedTuple):
    masks: Words  # a row for the heralds, and one for the defects of each pass
    node_of: NDArray[np.int32]
    first_limit: int  # of the time of a matching's first searches
    gap_limit: int
    edge_flips: Words
    first_of_cause: NDArray[np.int32]  # a cause is an edge, or the number of edges plus a herald's detector
    of_causes: NDArray[np.int32]  # rows of an edge and the discount off its length


def region_tables(problem: MatchingProblem) -> tuple[RegionTables, list[ArcRows]]:
    """With the arcs for each forcing side, or the graph's own if there is none."""
    graph, reweights = problem.graph, problem.graph.reweights
    causes = reweights.causes + (reweights.causes >= len(graph.ends))
    first_of_cause = np.searchsorted(causes, np.arange(len(graph.ends) + graph.num_detectors + 2))
    discounts = np.column_stack([reweights.errors, 2 * (graph.weights[reweights.errors] - reweights.weights)])
    half_an_edge = np.median(graph.weights) if len(graph.ends) else 0
    tables = RegionTables(
        masks=pack(np.array([graph.heralds, *graph.passes])),
        node_of=graph.node_of,
        first_limit=max(int(half_an_edge), 1),
        gap_limit=problem.gap_limit,
        edge_flips=pack(np.pad(graph.flips, ((0, 1), (0, 0)))),
        first_of_cause=first_of_cause.astype(np.int32),
        of_causes=discounts.astype(np.int32),
    )
    return tables, [arc_rows(graph, side) for side in problem.sides or [np.zeros(len(graph.ends), bool)]]
