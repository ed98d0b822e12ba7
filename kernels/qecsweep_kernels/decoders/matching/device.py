"""Matching on the GPU, by whichever of the two methods is faster for a graph and a shot.

Invariant: the choice depends on the graph and the shot alone, never on the card or the batch.
"""

from functools import cached_property

from qecsweep_kernels.decoders.matching.decoder import Matched, MatchingProblem
from qecsweep_kernels.decoders.matching.kernels import Kernels
from qecsweep_kernels.decoders.matching.regions.matcher import RegionMatcher
from qecsweep_kernels.decoders.matching.table.matcher import TableMatcher, Tier
from qecsweep_kernels.decoders.matching.table.paths import MAX_OBSERVABLES
from qecsweep_kernels.shots.records import DeviceArray

TIERS = (Tier(4, 1, 128), Tier(32, 32, 2, 24), Tier(64, 32, 2, 20), Tier(96, 32, 2, 16), Tier(128, 32, 2, 12))
MAX_TABLE_NODES = 4096
# Without a table a gap's search covers the whole graph, so for gaps a table pays for longer.
GAP_TIER = Tier(256, 32, 1, 12)
MAX_GAP_TABLE_NODES = 10_000


class DeviceMatcher:
    def __init__(self, problem: MatchingProblem, kernels: Kernels) -> None:
        self._problem, self._kernels = problem, kernels
        tiers = _table_tiers(problem)
        self._table = TableMatcher(problem, kernels, tiers) if tiers else None

    def solve(self, rows: DeviceArray) -> Matched:
        if self._table is None:
            return self._regions.solve(rows)
        matched = self._table.solve(rows)
        crowded = self._kernels.xp.flatnonzero(matched.weights < 0)
        if len(crowded):
            matched.put(crowded, self._regions.solve(rows[crowded]))
        return matched

    @cached_property
    def _regions(self) -> RegionMatcher:
        return RegionMatcher(self._problem, self._kernels)


def _table_tiers(problem: MatchingProblem) -> tuple[Tier, ...]:
    """Those that a fair share of the shots would fit."""
    graph = problem.graph
    if len(graph.reweights.causes) or graph.flips.shape[1] > MAX_OBSERVABLES:
        return ()
    tiers, most = ((*TIERS, GAP_TIER), MAX_GAP_TABLE_NODES) if problem.sides else (TIERS, MAX_TABLE_NODES)
    is_small = 0 < graph.num_nodes <= most
    return tuple(tier for tier in tiers if is_small and 2 * tier.capacity > graph.mean_defects)
