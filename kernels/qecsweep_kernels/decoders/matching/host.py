"""Matching on the CPU, by PyMatching. A shot with weights of its own gets a graph of its own."""

from functools import cached_property

import numpy as np
import pymatching
from scipy.sparse import csc_matrix

from qecsweep_kernels.decoders.matching.decoder import Matched, MatchingProblem
from qecsweep_kernels.decoders.models.edges import BOUNDARY
from qecsweep_kernels.decoders.models.table import Indices
from qecsweep_kernels.shots.bits import Words, from_words, pack, to_words


class HostMatcher:
    def __init__(self, problem: MatchingProblem) -> None:
        self._problem, graph = problem, problem.graph
        # One more detector, at which a forcing side can end.
        self._checks = [_checks(graph.ends, graph.num_detectors + 1)]
        for side in problem.sides:
            ends = graph.ends.copy()
            ends[side, 1] = graph.num_detectors
            self._checks.append(_checks(ends, graph.num_detectors + 1))
        # Each side counts as an observable, so that a matching tells which bit forces the other class.
        self._faults = csc_matrix(np.column_stack([graph.flips, *problem.sides]).T.astype(np.uint8))
        self._defects = pack(graph.passes[-1])
        self._causes = pack(np.any([graph.heralds, *graph.passes[:-1]], axis=0))

    def solve(self, rows: Words) -> Matched:
        graph = self._problem.graph
        matched = self._problem.blank(len(rows), np)
        is_reweighted = (rows & self._causes).any(axis=1)
        if len(plain := np.flatnonzero(~is_reweighted)):
            matched.put(plain, self._solve(self._plain, rows[plain]))
        for row in np.flatnonzero(is_reweighted)[:, None]:
            weights = self.weights_of(from_words(rows[row], graph.num_detectors, False, np)[0])
            matched.put(row, self._solve(self._matchings(weights), rows[row]))
        return matched

    def weights_of(self, fired: np.ndarray) -> Indices:
        """Of the last pass of one shot, given a bool for each detector."""
        graph = self._problem.graph
        weights = self._lowered(graph.weights, np.r_[np.zeros(len(graph.ends), bool), fired])
        if len(graph.passes) == 1:
            return weights
        is_heralded = (weights != graph.weights).any()
        first = _matching(self._checks[0], weights, None) if is_heralded else self._first_pass
        defects = np.packbits(np.r_[fired & graph.passes[0], False], bitorder="little")
        is_matched = _decoded(first, defects[None])[0][0].astype(bool) & (weights == graph.weights)
        return self._lowered(weights, np.r_[is_matched, np.zeros_like(fired)])

    def _lowered(self, weights: Indices, is_cause: np.ndarray) -> Indices:
        lowered = weights.copy()
        self._problem.graph.reweights.lower(lowered[None], is_cause[None], np)
        return lowered

    @cached_property
    def _first_pass(self) -> pymatching.Matching:
        return _matching(self._checks[0], self._problem.graph.weights, None)

    @cached_property
    def _plain(self) -> list[pymatching.Matching]:
        return self._matchings(self._problem.graph.weights)

    def _matchings(self, weights: Indices) -> list[pymatching.Matching]:
        return [_matching(checks, weights, self._faults) for checks in self._checks]

    def _solve(self, matchings: list[pymatching.Matching], rows: Words) -> Matched:
        observables = self._problem.graph.flips.shape[1]
        defects = np.pad((rows & self._defects).view(np.uint8), ((0, 0), (0, 1)))
        flips, weights = _decoded(matchings[0], defects)
        gaps = []
        for side, matching in enumerate(matchings[1:], observables):
            defects[:, -1] = flips[:, side] ^ 1
            gaps.append(_decoded(matching, defects)[1] - weights)
        least = np.min(gaps, axis=0) if gaps else weights[:0]
        return Matched(to_words(flips[:, :observables], False, np), weights, least)


def _decoded(matching: pymatching.Matching, defects: np.ndarray) -> tuple[np.ndarray, Indices]:
    flips, weights = matching.decode_batch(defects, bit_packed_shots=True, return_weights=True)
    return flips, weights.astype(np.int64)


def _checks(ends: Indices, detectors: int) -> csc_matrix:
    edges, sides = np.nonzero(ends != BOUNDARY)
    return csc_matrix(
        (np.ones(len(edges), np.uint8), (ends[edges, sides], edges)), shape=(detectors, len(ends))
    )


def _matching(checks: csc_matrix, weights: Indices, faults: csc_matrix | None) -> pymatching.Matching:
    """With no `faults`, it decodes to a bit for each edge."""
    return pymatching.Matching.from_check_matrix(
        checks, weights=weights.astype(float), faults_matrix=faults, use_virtual_boundary_node=True
    )
