"""Correlated matching for the shots that fewer faults than half the distance could have made.

The usual rule takes the first matching for true. Where that is one of several equally good ones, or one of
its edges makes two of a logical chain nearly free, a longer chain wins over the real faults. So these shots
match the observables' basis first, the other given that, and the first again with smaller discounts.

Invariant: which rule a shot gets depends on its number of defects alone, and so not on the device.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from qecsweep_kernels.decoders.matching.decoder import Matched, Matcher, MatchingProblem
from qecsweep_kernels.decoders.matching.graph import Mask, MatchingGraph
from qecsweep_kernels.decoders.models.conditionals import Conditionals
from qecsweep_kernels.decoders.models.windows import Timeline
from qecsweep_kernels.decoders.stages.masks import DetectorSet
from qecsweep_kernels.shots.records import DeviceArray

_SHARE_OF_DISCOUNT = 0.4  # with more, some triples of faults fail at d = 7; with less, error rates rise
_MOST_DISCOUNT = 3.5  # nats. Under weak noise, a chain's discounts then add up to less than one fault


def by_defects(
    problem: MatchingProblem,
    open_matcher: Callable[[MatchingProblem], Matcher],
    xp: Any = np,
    cut_from: Timeline | None = None,
) -> Matcher:
    """A window has the distance of the whole, as a few edges across its cut can always flip its carry."""
    if len(problem.graph.passes) == 1:
        return open_matcher(problem)
    distance = max(distance_bound(problem.graph), cut_from.distance if cut_from else 1)
    return _ByDefects(problem, open_matcher, xp, distance)


class _ByDefects:
    """A rule's matcher is opened for its first shot."""

    def __init__(
        self,
        problem: MatchingProblem,
        open_matcher: Callable[[MatchingProblem], Matcher],
        xp: Any,
        distance: int,
    ) -> None:
        self._problem, self._xp, graph = problem, xp, problem.graph
        self._bases = DetectorSet(graph.passes[-1], xp), DetectorSet(graph.nodes & ~graph.passes[-1], xp)
        self._most_own, self._most_other = (2 * graph.most_edges * ((distance - 1) // 2)).tolist()
        _ = problem.sides  # so that a graph without gaps is refused now
        self._usual = cache(lambda: open_matcher(problem))
        self._wary = cache(lambda: open_matcher(replace(problem, graph=wary_graph(graph))))

    def solve(self, rows: DeviceArray) -> Matched:
        own, other = (basis.count(rows) for basis in self._bases)
        is_sparse = (own <= self._most_own) & (other <= self._most_other)
        matched = self._problem.blank(len(rows), self._xp)
        for matcher, is_chosen in ((self._wary, is_sparse), (self._usual, ~is_sparse)):
            if len(chosen := self._xp.flatnonzero(is_chosen)):
                if len(chosen) == len(rows):
                    return matcher().solve(rows)
                matched.put(chosen, matcher().solve(rows[chosen]))
        return matched


def wary_graph(graph: MatchingGraph) -> MatchingGraph:
    """With heralds it keeps two passes, as the kernels take any edge that was lowered for a herald's."""
    given = graph.reweights
    discounts = graph.weights[given.errors] - given.weights
    held = np.maximum(discounts * (1 - _SHARE_OF_DISCOUNT), discounts - _MOST_DISCOUNT / graph.unit)
    kept_back = np.where(given.causes < len(graph.ends), held, 0)
    damped = replace(given, weights=given.weights + kept_back.astype(np.int64))
    if graph.heralds.any():
        return replace(graph, reweights=damped)
    both = (np.append(getattr(damped, name), getattr(graph.returns, name)) for name in Conditionals.__slots__)
    return replace(
        graph, reweights=Conditionals(*both).renumbered(), passes=(graph.passes[-1], *graph.passes)
    )


def distance_bound(graph: MatchingGraph) -> int:
    """The edges of some logical error, so no fewer than the distance, and on a patch the distance itself.

    It is 1 if there is none.
    """
    bounds = (_odd_cycle(graph, flips) for flips in graph.flips.T if flips.any())
    return int(next((bound for bound in bounds if bound < np.inf), 1))


def _odd_cycle(graph: MatchingGraph, flips: Mask) -> float:
    """The shortest through the boundary, or through the first edge that flips. Node 2n + 1 is n, flipped."""
    is_last = graph.passes[-1][graph.ends[:, 0]]
    tails, heads = (2 * graph.node_ends[is_last].T).astype(np.int32)
    heads += flips[is_last]
    size, places = 2 * graph.num_nodes + 2, (np.append(tails, tails ^ 1), np.append(heads, heads ^ 1))
    cover = coo_array((np.ones(2 * len(tails)), places), shape=(size, size)).tocsr()
    for source in (size - 2, tails[flips[is_last].argmax()]):
        if (length := dijkstra(cover, directed=False, indices=source, unweighted=True)[source + 1]) < np.inf:
            break
    return float(length)
