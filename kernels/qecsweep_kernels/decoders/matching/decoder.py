"""Predictions and complementary gaps from matchings. The same steps run on either device."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from qecsweep_kernels.decoders.matching.graph import Mask, MatchingGraph
from qecsweep_kernels.decoders.matching.sides import forcing_sides, needs_long_lengths
from qecsweep_kernels.decoders.stages.interface import MAX_GAP, CompiledStage, Decoded
from qecsweep_kernels.hardware.counting import count_true
from qecsweep_kernels.shots.bits import pack, word_count
from qecsweep_kernels.shots.records import DeviceArray


class Matched(NamedTuple):
    """By row. A negative weight marks one that is not solved."""

    flips: DeviceArray  # the observables of the lightest matching, packed in words
    weights: DeviceArray
    gaps: DeviceArray  # in weight, to the lightest matching of another class; only if there is a side

    def put(self, rows: DeviceArray, other: "Matched") -> None:
        for column, values in zip(self, other, strict=True):
            if len(column):
                column[rows] = values


class Matcher(Protocol):
    def solve(self, rows: DeviceArray) -> Matched: ...


@dataclass(frozen=True, eq=False)
class MatchingProblem:
    graph: MatchingGraph
    gap_observables: tuple[int, ...] | None = None  # None for no gaps
    gap_cap: int = MAX_GAP  # in decibels; a larger gap is given as this

    @property
    def decibels_per_weight(self) -> float:
        return self.graph.unit * 10 / math.log(10)

    @property
    def gap_limit(self) -> int:
        """The weight at which a gap's search may stop, as a gap from there on rounds to the cap or more."""
        most = 2**52 if self.has_long_lengths else 2**29  # above any gap, and safe to double
        return min(math.ceil((self.gap_cap - 0.5) / self.decibels_per_weight) + 1, most)

    @cached_property
    def sides(self) -> list[Mask]:
        return forcing_sides(self.graph, self.gap_observables or ())

    @cached_property
    def has_long_lengths(self) -> bool:
        return needs_long_lengths(self.graph, self.sides)

    def blank(self, rows: int, xp: Any) -> Matched:
        flips = xp.empty((rows, word_count(self.graph.flips.shape[1])), np.uint64)
        return Matched(flips, xp.empty(rows, np.int64), xp.empty(rows * bool(self.sides), np.int64))


class TrialMatcher:
    """Solves only empty syndromes. All that matching refuses is in the problem, so it needs no kernel."""

    def __init__(self, problem: MatchingProblem) -> None:
        self._problem = problem
        _ = problem.sides

    def solve(self, rows: DeviceArray) -> Matched:
        matched = self._problem.blank(len(rows), np)
        matched.flips[:], matched.gaps[:] = 0, self._problem.gap_limit
        matched.weights[:] = np.where(rows.any(axis=1), -1, 0)
        return matched


def least_gaps(by_side: list[Matched], xp: Any) -> Matched:
    """The runner-up differs from the best class in some observable, so it is the lightest of theirs."""
    flips, weights, gaps = by_side[0]
    for other in by_side[1:]:
        weights, gaps = xp.minimum(weights, other.weights), xp.minimum(gaps, other.gaps)
    return Matched(flips, weights, gaps)


class MatchingDecoder(CompiledStage):
    def __init__(
        self, problem: MatchingProblem, open_matcher: Callable[[MatchingProblem], Matcher], xp: Any
    ) -> None:
        self._problem, self._matcher, self._xp = problem, open_matcher(problem), xp
        self.watched = pack(problem.graph.watched)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        flips, weights, gaps = self._matcher.solve(syndromes)
        unsolved = weights < 0
        decoded = Decoded(flips, self._decibels(gaps, len(flips)))
        return decoded.with_unsolved(unsolved) if count_true(unsolved) else decoded

    def _decibels(self, gaps: DeviceArray, rows: int) -> DeviceArray | None:
        xp, problem = self._xp, self._problem
        if problem.gap_observables is None:
            return None
        if not problem.sides:
            return xp.full(rows, problem.gap_cap, np.int32)
        return xp.rint(xp.clip(gaps * problem.decibels_per_weight, 0, problem.gap_cap)).astype(np.int32)
