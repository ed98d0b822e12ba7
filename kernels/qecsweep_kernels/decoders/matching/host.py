"""Matching under fixed weights, by PyMatching. A gap takes a second matching, of the other class."""

import numpy as np
import pymatching
from scipy.sparse import csc_matrix, hstack

from qecsweep_kernels.decoders.matching.decoder import Matched, MatchingProblem
from qecsweep_kernels.decoders.models.edges import BOUNDARY
from qecsweep_kernels.decoders.models.table import Indices
from qecsweep_kernels.shots.bits import Words, pack, to_words


class HostMatcher:
    def __init__(self, problem: MatchingProblem) -> None:
        self._problem, graph = problem, problem.graph
        assert not len(graph.reweights)
        # One more detector, at which a forcing side can end.
        variants = [graph.ends]
        for side in problem.sides:
            variants.append(graph.ends.copy())
            variants[-1][side, 1] = graph.num_detectors
        # Each side counts as an observable, so that a matching tells which bit forces the other class.
        faults = csc_matrix(
            hstack([graph.errors.observables, *(side[:, None] for side in problem.sides)]).T, dtype=np.uint8
        )
        self._matchings = [
            pymatching.Matching.from_check_matrix(
                _checks(ends, graph.num_detectors + 1),
                weights=graph.weights.astype(float),
                faults_matrix=faults,
                use_virtual_boundary_node=True,
            )
            for ends in variants
        ]
        self._defects = pack(graph.nodes)

    def solve(self, rows: Words) -> Matched:
        if not len(rows):
            return self._problem.blank(0, np)
        matchings, observables = self._matchings, self._problem.graph.flips.shape[1]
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
