"""Where the GPU keeps each edge's message, and which thread reads it. No result depends on this."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from qecsweep_kernels.decoders.belief.graph import TannerGraph

WARP = 32  # also the number of shared memory's banks
MAX_WIDTH = 20  # edges that a thread holds in registers

Integers = NDArray[np.int64]


@dataclass(frozen=True, slots=True, eq=False)
class CheckBundle:
    """The checks that a warp updates at once, each with `parts` threads of `width` edges."""

    checks: Integers
    parts: int
    width: int


class Layout:
    def __init__(self, graph: TannerGraph) -> None:
        self._graph = graph
        self._degrees = np.diff(graph.checks.indptr)
        self.errors_with = np.array(
            [(self._degrees > edge).sum() for edge in range(self._degrees.max(initial=1))]
        )
        starts = np.cumsum([0, *(-(-self.errors_with // WARP) * WARP)])
        self.first_slots, self.edge_slots = starts[:-1], int(starts[-1])
        self.bundles = _bundles(np.bincount(graph.checks.indices, minlength=graph.num_checks))

    @property
    def slots(self) -> int:
        return self.edge_slots + 2 * WARP * len(self.bundles)

    def places(self, banked: bool) -> Integers:
        """Each error's place among those of its degree, chosen to give a bundle as much of each bank."""
        graph = self._graph
        places = np.arange(graph.num_errors)
        if not banked:
            return places
        bundle_of = np.zeros(graph.num_checks, np.int64)
        for index, bundle in enumerate(self.bundles):
            bundle_of[bundle.checks] = index
        loads = np.zeros((len(self.bundles), WARP)) - [[bundle.width] for bundle in self.bundles]
        random = np.random.default_rng(0)
        touched = bundle_of[graph.checks.indices]
        np.add.at(loads, (touched, np.repeat(places, self._degrees) % WARP), 1)
        for degree in np.tile(np.unique(self._degrees), 4):
            errors = np.flatnonzero(self._degrees == degree)
            # Errors in 32 different banks trade places, as well as they can.
            errors = random.permutation(errors)
            errors = errors[np.argsort(places[errors] % WARP, kind="stable")]
            groups = -(-len(errors) // WARP)
            for group in (errors[start::groups] for start in range(groups)):
                bundles = touched[graph.checks.indptr[group][:, None] + np.arange(degree)]
                banks = places[group] % WARP
                np.add.at(loads, (bundles, banks[:, None]), -1)
                chosen = linear_sum_assignment((2.0 ** loads[:, banks].clip(-30, 30)[bundles]).sum(axis=1))[1]
                places[group] = places[group][chosen]
                np.add.at(loads, (bundles, banks[chosen, None]), 1)
        return places

    def reads(self, places: Integers, banked: bool) -> list[Integers]:
        """For each bundle, the slot that each thread reads in each step, as (width, WARP)."""
        checks = self._graph.checks
        ranks = np.arange(checks.nnz) - np.repeat(checks.indptr[:-1], self._degrees)
        slots = self.first_slots[ranks] + np.repeat(places, self._degrees)
        by_check = slots[np.lexsort((slots, slots % WARP * banked, checks.indices))]
        starts = np.cumsum([0, *np.bincount(checks.indices, minlength=checks.shape[1])])
        tables = []
        for index, bundle in enumerate(self.bundles):
            table = np.full((bundle.width, WARP), -1)
            for place, check in enumerate(bundle.checks):
                own = by_check[starts[check] : starts[check + 1]]
                steps, parts = np.divmod(np.arange(len(own)), bundle.parts)
                table[steps, place * bundle.parts + parts] = own
            spares = self.edge_slots + WARP * index + np.arange(WARP)
            tables.append(_without_conflicts(table, spares) if banked else np.where(table < 0, spares, table))
        return tables


def _bundles(degrees: Integers) -> list[CheckBundle]:
    order = np.argsort(-degrees, kind="stable")
    bundles = []
    while len(order):
        degree, parts = max(1, int(degrees[order[0]])), 1
        while parts < WARP and degree > parts * MAX_WIDTH:
            parts *= 2
        bundles.append(CheckBundle(order[: WARP // parts], parts, 2 * -(-degree // (2 * parts))))
        order = order[WARP // parts :]
    return sorted(bundles, key=lambda bundle: (-bundle.width, bundle.parts))


def _without_conflicts(table: Integers, spares: Integers) -> Integers:
    """Reorder each thread's reads so that those of one step are in different banks, as far as they can be."""
    left: list[list[list[int]]] = [[[] for _ in range(WARP)] for _ in range(WARP)]
    counts = np.zeros((WARP, WARP), np.int64)  # by thread and bank
    for thread, slots in enumerate(table.T.tolist()):
        for slot in slots:
            if slot >= 0:
                left[thread][slot % WARP].append(slot)
                counts[thread, slot % WARP] += 1
    ordered = np.empty_like(table)
    for step, row in enumerate(ordered):
        loads, may_wait = counts.sum(axis=0), counts.sum(axis=1) < len(table) - step
        # The fullest banks go first. A thread with fewer edges than steps may read a spare slot instead.
        gains = np.where(counts > 0, loads**2 + counts, np.where(may_wait, 0, -(loads.max() ** 3))[:, None])
        for thread, bank in enumerate(linear_sum_assignment(gains, maximize=True)[1].tolist()):
            if not left[thread][bank] and may_wait[thread]:
                row[thread] = spares[bank]
                continue
            source = bank if left[thread][bank] else int(np.argmax((counts[thread] > 0) * loads))
            row[thread] = left[thread][source].pop()
            counts[thread, source] -= 1
    return ordered
