"""A search for light logical errors: sets of faults that flip an observable and no detector.

Invariant: if no fault flips more than two detectors, the search ends, and a lightest logical error is among
those that it gave. Otherwise it goes on at random for as long as it is asked, and gives an upper bound.

All matrices have a row for each fault or set. A set is a row of ones at its faults.
"""

from collections.abc import Iterator
from itertools import cycle, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack, vstack
from scipy.sparse.csgraph import connected_components, dijkstra

from qecsweep_kernels.hardware.jit import compiled
from qecsweep_kernels.shots.bits import from_words, word_count

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_PER_ELIMINATION = 256
_DESCENT, _LEADING = 8, 8  # so many eliminations each start from so many errors of the one before
_MOST_DETECTORS = 2**14  # in an elimination, whose memory grows with their square


def logical_errors(
    detectors: csr_array, observables: csr_array, weights: Floats, random: np.random.Generator
) -> Iterator[csr_array]:
    """In batches, of which the first has the paths between boundaries. The weights must be above 0."""
    is_edge = np.diff(detectors.indptr) <= 2
    graphs = [_Graph(detectors, flips, weights, is_edge) for flips in observables.T.toarray().astype(bool)]
    yield vstack([graph.cycles(detectors.shape[1]) for graph in graphs], "csr")
    searches = [graph.inner_cycles(random) for graph in graphs]
    if not is_edge.all():
        searches.insert(0, _descents(detectors, observables, weights, random))
    yield from (batch for turn in zip_longest(*searches) for batch in turn if batch is not None)


def fewest_edges(detectors: csr_array, observables: csr_array) -> Indices | None:
    """The smallest logical error among the faults with up to two detectors, if they make any."""
    is_edge, weights = np.diff(detectors.indptr) <= 2, np.ones(detectors.shape[0])
    found = []
    for flips in observables.T.toarray().astype(bool):
        graph = _Graph(detectors, flips, weights, is_edge)
        if (cycles := graph.cycles(graph.best_source())).shape[0]:
            found.append(cycles[[np.diff(cycles.indptr).argmin()]].indices)
    return min(found, key=len, default=None)


def distinct(sets: csr_array) -> csr_array:
    """Without repeated and empty rows."""
    codes = np.random.default_rng(0).integers(2**63, size=sets.shape[1], dtype=np.uint64)
    hashes, firsts = np.unique(sets.astype(np.uint64) @ codes, return_index=True)
    return sets[firsts[hashes != 0]]


def sets_of(rows: Indices, faults: Indices, shape: tuple[int, int]) -> csr_array:
    """Faults that a row has twice cancel."""
    sets = csr_array((np.ones(len(rows), np.uint8), (rows, faults)), shape=shape)
    sets.data %= 2
    sets.eliminate_zeros()
    return sets


class _Graph:
    """The faults with up to two detectors, for one observable. The boundary follows the last detector.

    Node 2d is detector d with the observable as it was, and 2d + 1 with it flipped. So a path between the two
    is a logical error.
    """

    def __init__(
        self, detectors: csr_array, flips: NDArray[np.bool_], weights: Floats, is_edge: NDArray[np.bool_]
    ) -> None:
        self._weights, self._boundary = weights, detectors.shape[1]
        self._size = 2 * self._boundary + 2
        faults = np.flatnonzero(is_edge)[np.argsort(weights[is_edge], kind="stable")]
        starts, counts = detectors.indptr[faults], np.diff(detectors.indptr)[faults]
        listed = np.r_[detectors.indices, 0, 0].astype(np.intp)
        first, second = (2 * np.where(counts > i, listed[starts + i], self._boundary) for i in (0, 1))
        second += flips[faults]
        self._edges = faults, first, second
        tails = np.column_stack([first, first ^ 1, second, second ^ 1]).ravel()
        heads = np.column_stack([second, second ^ 1, first, first ^ 1]).ravel()
        # Of the faults that join two nodes, the lightest comes first.
        self._arcs, lightest = np.unique(tails * self._size + heads, return_index=True)
        self._fault_of_arc = faults[lightest // 4]

    def cycles(self, source: int) -> csr_array:
        """For each edge, the lightest way from this detector through the edge and back that flips."""
        lengths, before = dijkstra(
            self._without(2 * source + 1), indices=2 * source, return_predecessors=True
        )
        lengths[2 * source + 1] = np.inf
        faults, first, second = self._edges
        flip = lengths[first ^ 1] + lengths[second] < lengths[first] + lengths[second ^ 1]
        ends = np.array([first ^ flip, second ^ 1 ^ flip])
        closing = np.flatnonzero(np.isfinite(lengths[ends].sum(axis=0)))
        rows, members = [np.arange(len(closing))], [faults[closing]]
        owners, nodes = np.tile(rows[0], 2), ends[:, closing].ravel()
        while (goes_on := before[nodes] >= 0).any():
            owners, heads = owners[goes_on], nodes[goes_on]
            nodes = before[heads].astype(np.intp)
            rows.append(owners)
            members.append(self._fault_of_arc[np.searchsorted(self._arcs, nodes * self._size + heads)])
        return distinct(sets_of(np.hstack(rows), np.hstack(members), (len(closing), len(self._weights))))

    def inner_cycles(self, random: np.random.Generator) -> Iterator[csr_array]:
        """Those that avoid the boundary, as on a torus. Each has an edge that flips, and so a source."""
        return map(self.cycles, random.permutation(self._inner_sources()).tolist())

    def best_source(self) -> int:
        """One on a lightest cycle. A cycle is two paths that meet, so half its length is searched."""
        graph, best, least = self._without(), self._boundary, np.inf
        for source in (self._boundary, *self._inner_sources().tolist()):
            lengths = dijkstra(graph, indices=2 * source, limit=least / 2 + self._weights.max())
            if (length := (lengths[::2] + lengths[1::2]).min()) < least:
                best, least = source, length
        return int(best)

    def _inner_sources(self) -> Indices:
        inner = self._without(2 * self._boundary, 2 * self._boundary + 1)
        _, parts = connected_components(inner, connection="strong")
        _, first, second = self._edges
        return np.asarray(np.unique(first[(second % 2 == 1) & (parts[first] == parts[first ^ 1])]) // 2)

    def _without(self, *dead_ends: int) -> csr_array:
        tails, heads = np.divmod(self._arcs, self._size)
        kept = ~np.isin(tails, dead_ends)
        places = tails[kept].astype(np.int32), heads[kept].astype(np.int32)
        return csr_array((self._weights[self._fault_of_arc[kept]], places), shape=(self._size, self._size))


def _descents(
    detectors: csr_array, observables: csr_array, weights: Floats, random: np.random.Generator
) -> Iterator[csr_array]:
    """A basis of light faults with few detectors gives light errors, and more so near the last ones found."""
    degrees, places = np.diff(detectors.indptr), np.arange(detectors.shape[1])
    for disorder in cycle((1, 2, 8)):
        first = min(int(random.integers(len(places))), max(0, len(places) - _MOST_DETECTORS))
        is_outside = (places < first) | (places >= first + _MOST_DETECTORS)
        usable = np.flatnonzero(detectors @ is_outside.astype(int) == 0)
        yield from descent(detectors, observables, weights, degrees / 2, disorder, _LEADING, random, usable)


def descent(
    detectors: csr_array,
    observables: csr_array,
    weights: Floats,
    ranks: Floats,
    disorder: float,
    leading: int,
    random: np.random.Generator,
    usable: Indices | None = None,
) -> Iterator[csr_array]:
    """Each elimination prefers faults of low `ranks`, and those near the `leading` errors of the last."""
    degrees, places = np.diff(detectors.indptr), np.arange(detectors.shape[1])
    usable, far = np.arange(len(weights)) if usable is None else usable, degrees
    for _ in range(_DESCENT):
        keys = ranks + far + weights / weights.mean() + disorder * random.random(len(weights))
        yield (found := _eliminated(detectors, observables, weights, usable[np.argsort(keys[usable])]))
        far = degrees - detectors @ np.isin(places, detectors[found[:leading].indices].indices).astype(int)


def _eliminated(detectors: csr_array, observables: csr_array, weights: Floats, order: Indices) -> csr_array:
    """The first faults make a basis. Any other, with its terms in that, flips no detector. Lightest first."""
    seen = np.unique(detectors[order].indices)
    flips = hstack([detectors[order][:, seen], observables[order]], "csr")
    units = np.arange(flips.shape[1])
    terms = np.zeros((len(units) + 1, word_count(len(units))), np.uint64)
    terms[units, units // 64] = np.uint64(1) << (units % 64).astype(np.uint64)
    pivots, totals = np.full(len(seen), -1), np.full(len(order), np.inf)
    _eliminate(
        flips.indptr.astype(np.intp), flips.indices.astype(np.intp), weights[order], terms, pivots, totals
    )
    best = np.argsort(totals, kind="stable")[: min(_PER_ELIMINATION, np.isfinite(totals).sum())]
    sums = np.zeros((len(best), terms.shape[1]), np.uint64)
    owners, outputs = flips[best].nonzero()
    np.bitwise_xor.at(sums, owners, terms[outputs])
    rows, bits = from_words(sums, len(seen), False, np).nonzero()
    members = order[np.r_[best, pivots[bits]]]
    return sets_of(np.r_[np.arange(len(best)), rows], members, (len(best), len(weights)))


@compiled
def _eliminate(starts: Any, outputs: Any, weights: Any, terms: Any, pivots: Any, totals: Any) -> None:
    """Gaussian elimination. Row r of `terms` is output r as a sum, and the last row is working space.

    In a sum, bit b stands for the fault `pivots[b]`, or for output b while that has no pivot. `totals` gets
    the weight of the logical error that a fault makes with the pivots, if it makes one.
    """
    own, one = terms[-1], np.uint64(1)
    for fault in range(len(totals)):
        own[:] = 0
        for output in outputs[starts[fault] : starts[fault + 1]]:
            for word in range(len(own)):
                own[word] ^= terms[output, word]
        pivot, total, flips = -1, weights[fault], False
        for word in range(len(own)):
            for bit in range(64 * word, 64 * word + 64 * (own[word] != 0)):
                if own[word] >> np.uint64(bit % 64) & one:
                    if bit >= len(pivots):
                        flips = True
                    elif pivots[bit] < 0:
                        pivot = bit
                    else:
                        total += weights[pivots[bit]]
        if pivot >= 0:
            pivots[pivot], place, mask = fault, pivot // 64, one << np.uint64(pivot % 64)
            own[place] ^= mask
            for row in range(len(terms) - 1):
                for word in range(len(own) if terms[row, place] & mask else 0):
                    terms[row, word] ^= own[word]
        elif flips:
            totals[fault] = total
