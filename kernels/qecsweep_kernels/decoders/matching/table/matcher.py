"""A table of all shortest paths, then a blossom algorithm over each shot's defects.

Invariant: a row's answer depends on the graph and that row alone, as its number of defects picks its tier.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qecsweep_kernels.decoders.matching.decoder import Matched, MatchingProblem, least_gaps
from qecsweep_kernels.decoders.matching.kernels import Kernels
from qecsweep_kernels.decoders.matching.table.paths import cell_types, path_tables
from qecsweep_kernels.hardware.cuda import Defines
from qecsweep_kernels.shots.bits import pack
from qecsweep_kernels.shots.records import DeviceArray

MATCH_SOURCE = Path(__file__).with_name("match.cu")
_MAX_BLOCKS = 2**15


@dataclass(frozen=True, slots=True)
class Tier:
    """One build of the kernel. A shot goes to the first tier that holds its defects."""

    capacity: int
    lanes: int  # threads to a shot
    teams: int  # shots to a block
    blocks_per_processor: int = 1

    @property
    def defines(self) -> Defines:
        return {
            "CAPACITY": self.capacity,
            "LANES": self.lanes,
            "TEAMS": self.teams,
            "BLOCKS_PER_PROCESSOR": self.blocks_per_processor,
        }


class TableMatcher:
    """It leaves a row with more defects than the last tier takes unsolved."""

    def __init__(self, problem: MatchingProblem, kernels: Kernels, tiers: tuple[Tier, ...]) -> None:
        graph, xp = problem.graph, kernels.xp
        self._problem, self._kernels, self._tiers = problem, kernels, tiers
        self._defines = {**cell_types(problem).defines, "GAPS": int(bool(problem.sides))}
        for tier in tiers:
            kernels.build_ahead(MATCH_SOURCE, {**tier.defines, **self._defines})
        lengths, flips = path_tables(problem, kernels)
        is_inner = graph.node_ends[:, 1] < graph.num_nodes
        inner_ends, shortest_arcs = graph.node_ends[is_inner], np.full(graph.num_nodes, 2**29, np.int32)
        np.minimum.at(shortest_arcs, inner_ends.ravel(), 2 * graph.weights[is_inner].repeat(2))
        self._graph_arguments = (
            xp.asarray(pack(graph.nodes)),
            xp.asarray(graph.node_of),
            np.int32(graph.num_detectors // 64),
            lengths,
            flips,
            np.int32(len(lengths)),
            np.int32(np.ptp(inner_ends, axis=1).max(initial=0)),
            xp.asarray(shortest_arcs),
        )

    def solve(self, rows: DeviceArray) -> Matched:
        sides = range(max(len(self._problem.sides), 1))
        return least_gaps([self._solve(rows, side) for side in sides], self._kernels.xp)

    def _solve(self, rows: DeviceArray, side: int) -> Matched:
        xp = self._kernels.xp
        matched, queue = self._problem.blank(len(rows), xp), None
        for tier in self._tiers:
            count = len(rows if queue is None else queue)
            if not count:
                break
            shots = (matched.weights, np.int32(0)) if queue is None else (queue, np.int32(1))
            forcing = np.int32(self._problem.graph.num_nodes + 2 * side)
            module = self._kernels.load_module(MATCH_SOURCE, {**tier.defines, **self._defines})
            arguments = rows, np.int64(rows.strides[0] // 8), *shots, np.int64(count)
            module.get_function("match")(
                (min(-(-count // tier.teams), _MAX_BLOCKS),),
                (tier.teams * tier.lanes,),
                (*arguments, *self._graph_arguments, forcing, np.int64(self._problem.gap_limit), *matched),
            )
            if tier is not self._tiers[-1]:
                queue = (
                    xp.flatnonzero(matched.weights < 0)
                    if queue is None
                    else queue[matched.weights[queue] < 0]
                )
        return matched
