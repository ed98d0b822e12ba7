"""Where the GPU keeps each edge's message, and which thread reads it. No result depends on this.

The errors are dealt among the blocks of a team in the order of their first checks, so that few checks have
edges in several blocks. All blocks run one kernel, so they get one shape, and some places stay empty.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.decoders.belief.banks import WARP, spread_over_banks, without_conflicts
from qecsweep_kernels.decoders.belief.graph import TannerGraph

MAX_WIDTH = 20  # edges that a thread holds in registers

Integers = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class CheckBundle:
    """The checks that a warp updates at once, each with `parts` threads of `width` edges."""

    first: int  # among a block's checks, which are in order of falling degree
    parts: int
    width: int


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    errors: Integers  # by place, or -1
    checks: Integers  # by piece, which is a thread of a bundle; or -1
    reads: list[Integers]  # for each bundle, the slot that each thread reads in each step, as (width, WARP)


class Layout:
    def __init__(self, graph: TannerGraph, team: int, banked: bool) -> None:
        self.team, self._checks, self._banked = team, graph.checks, banked
        self._degrees = np.diff(graph.checks.indptr)
        order = np.argsort(graph.checks.indices[graph.checks.indptr[:-1]], kind="stable")
        owners = (np.cumsum(self._degrees[order]) - 1) * team // graph.checks.nnz
        self._shares = [np.sort(order[owners == rank]) for rank in range(team)]
        counts = [np.bincount(self._degrees[own], minlength=self._degrees.max() + 1) for own in self._shares]
        self.errors_with = np.cumsum(np.max(counts, axis=0)[::-1])[-2::-1]  # more than 0, 1, ... edges
        starts = np.cumsum([0, *(-(-self.errors_with // WARP) * WARP)])
        self.first_slots, self.edge_slots = starts[:-1], int(starts[-1])
        self._check_degrees = [
            np.bincount(graph.checks[own].indices, minlength=graph.num_checks) for own in self._shares
        ]
        greatest = np.sort(self._check_degrees, axis=1).max(axis=0)[::-1]
        self.bundles = _bundles(greatest[greatest > 0])

    @property
    def num_places(self) -> int:
        return int(self.errors_with[0])

    @property
    def slots(self) -> int:
        return self.edge_slots + 2 * WARP * len(self.bundles)

    @cached_property
    def blocks(self) -> list[Block]:
        return [self._block(*pair) for pair in zip(self._shares, self._check_degrees, strict=True)]

    @property
    def partners(self) -> Integers:
        """(team, partners, pieces): a piece of the same check in another block, counted over all; or -1."""
        checks = np.array([block.checks for block in self.blocks])
        holders = np.full((self._checks.shape[1] + 1, self.team), -1)
        holders[checks, np.arange(self.team)[:, None]] = np.arange(checks.size).reshape(checks.shape)
        holders[-1] = -1
        most = int((holders >= 0).sum(axis=1).max()) - 1
        others = (np.delete(holders[own], rank, axis=1) for rank, own in enumerate(checks))
        return np.array([-np.sort(-table, axis=1)[:, :most].T for table in others])

    def _block(self, errors: Integers, check_degrees: Integers) -> Block:
        edges, degrees = csr_array(self._checks[errors]), self._degrees[errors]
        ranked = np.argsort(-check_degrees, kind="stable")[: np.count_nonzero(check_degrees)]
        members = [ranked[bundle.first : bundle.first + WARP // bundle.parts] for bundle in self.bundles]
        places = (
            np.r_[self.errors_with, 0][degrees] + np.arange(len(errors)) - np.searchsorted(-degrees, -degrees)
        )
        if self._banked:
            places = spread_over_banks(places, edges, members, [bundle.width for bundle in self.bundles])
        ranks = np.arange(edges.nnz) - np.repeat(edges.indptr[:-1], degrees)
        slots = self.first_slots[ranks] + np.repeat(places, degrees)
        by_check = slots[np.lexsort((slots, slots % WARP * self._banked, edges.indices))]
        starts = np.cumsum([0, *check_degrees])
        pieces, reads = np.full((len(self.bundles), WARP), -1), []
        for index, (bundle, checks) in enumerate(zip(self.bundles, members, strict=True)):
            pieces[index, : len(checks) * bundle.parts] = np.repeat(checks, bundle.parts)
            table = np.full((bundle.width, WARP), -1)
            for place, check in enumerate(checks):
                own = by_check[starts[check] : starts[check + 1]]
                steps, parts = np.divmod(np.arange(len(own)), bundle.parts)
                table[steps, place * bundle.parts + parts] = own
            spares = self.edge_slots + WARP * index + np.arange(WARP)
            reads.append(
                without_conflicts(table, spares) if self._banked else np.where(table < 0, spares, table)
            )
        by_place = np.full(self.num_places, -1)
        by_place[places] = errors
        return Block(by_place, pieces.ravel(), reads)


@lru_cache(maxsize=8)
def layout_of(graph: TannerGraph, most_slots: int, most_places: int, most_blocks: int) -> Layout | None:
    """For the smallest team whose blocks keep to those limits, or nearly the smallest."""
    team = max(-(-graph.checks.nnz // most_slots), -(-graph.num_errors // most_places))
    while team <= most_blocks:
        layout = Layout(graph, team, banked=True)
        if layout.slots <= most_slots and layout.num_places <= most_places:
            return layout
        team += 1 + team // 16
    return None


def _bundles(degrees: Integers) -> list[CheckBundle]:
    bundles, first = [], 0
    while first < len(degrees):
        degree, parts = int(degrees[first]), 1
        while parts < WARP and degree > parts * MAX_WIDTH:
            parts *= 2
        bundles.append(CheckBundle(first, parts, 2 * -(-degree // (2 * parts))))
        first += WARP // parts
    # The checks that other blocks share have few edges here. They come last, when their letters have arrived.
    return sorted(bundles, key=lambda bundle: (-bundle.width * bundle.parts, bundle.parts))
