"""The graph that PyMatching makes of an error model, in PyMatching's own integer weights.

With correlations, each error is first written in the fewest edges.

Invariant: no weight is negative.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from qecsweep_kernels.decoders.matching.chances import edge_chances
from qecsweep_kernels.decoders.models.conditionals import Conditionals, log_odds, weights_of
from qecsweep_kernels.decoders.models.edges import BOUNDARY, components, odd_chances
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.table import Indices
from qecsweep_kernels.shots.bits import from_words, word_count

MAX_WEIGHT = 2**24 - 1

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class MatchingGraph:
    ends: Indices  # (edges, 2) detectors; the second may be BOUNDARY
    weights: Indices
    flips: Mask  # (edges, observables)
    unit: float  # the log-likelihood ratio of weight 1
    reweights: (
        Conditionals  # a cause is an edge of the first matching, or their number plus a herald's detector
    )
    passes: tuple[Mask, ...]  # the detectors that each matching takes; the last one predicts
    # The rest is only for few_faults.py, and empty without correlations.
    returns: Conditionals  # what the last pass's edges tell of the others
    most_edges: Indices  # of one error: in the last pass, and outside it

    @property
    def num_detectors(self) -> int:
        """In whole words."""
        return len(self.passes[0])

    @cached_property
    def errors(self) -> ErrorMatrix:
        return ErrorMatrix.of_edges(
            self.ends, self.flips, expit(-self.unit * self.weights), self.num_detectors
        )

    @cached_property
    def heralds(self) -> Mask:
        detectors = self.reweights.causes - len(self.ends)
        return np.bincount(detectors[detectors >= 0], minlength=self.num_detectors) > 0

    @cached_property
    def nodes(self) -> Mask:
        return np.asarray(np.any(self.passes, axis=0))

    @property
    def watched(self) -> Mask:
        """The detectors that can change an answer."""
        return self.nodes | self.heralds

    @cached_property
    def detector_of(self) -> Indices:
        """By node. Those of the last pass come first, as its edges do, which keeps its memory together."""
        return np.append(np.flatnonzero(self.passes[-1]), np.flatnonzero(self.nodes & ~self.passes[-1]))

    @cached_property
    def node_of(self) -> NDArray[np.int32]:
        nodes = np.zeros(self.num_detectors, np.int32)
        nodes[self.detector_of] = np.arange(self.num_nodes)
        return nodes

    @property
    def num_nodes(self) -> int:
        return int(self.nodes.sum())

    @cached_property
    def mean_defects(self) -> float:
        """Of a shot in which no herald fires."""
        chances = expit(-self.unit * self.weights).repeat(2)
        return float(odd_chances(self.node_ends.ravel(), chances, self.num_nodes + 1)[:-1].sum())

    @cached_property
    def node_ends(self) -> Indices:
        """As `ends`, but with the nodes numbered from 0. The boundary follows them."""
        return np.where(self.ends == BOUNDARY, self.num_nodes, self.node_of[self.ends]).astype(np.int64)


@lru_cache(maxsize=1)
def matching_graph(model: ErrorModel, uses_heralds: bool = False, correlated: bool = False) -> MatchingGraph:
    """Only the components that can change a prediction: those of the observables, and of their causes."""
    chances = edge_chances(model, uses_heralds, correlated)
    ends, ratios = chances.edges.ends, log_odds(chances.plain)
    is_whole = (ratios == ratios.round()).all() and not len(chances.causes)
    scale = 1.0 if is_whole else MAX_WEIGHT / max(ratios.max(), np.finfo(float).eps)
    weights = weights_of(chances.plain, scale)

    num_detectors = 64 * word_count(model.num_detectors)
    labels = components(ends[ends[:, 1] != BOUNDARY], num_detectors)

    def components_of(edges: Indices) -> Mask:
        return (np.bincount(labels[ends[edges, 0]], minlength=num_detectors) > 0)[labels]

    passes = [components_of(np.flatnonzero(chances.edges.flips.any(axis=1)))]
    lowered = weights_of(chances.given_cause, scale)
    by_edge = chances.causes < len(ends)
    is_last, is_lower = passes[0][ends[:, 0]], lowered < weights[chances.affected]
    is_used = is_lower & (~by_edge | is_last[chances.affected])
    is_returned, most_edges = is_lower & ~is_used, []
    is_returned[is_returned] = is_last[chances.causes[is_returned]]
    if (is_used & by_edge).any():
        passes.insert(0, components_of(chances.causes[is_used & by_edge]))
        for is_counted in (is_last, passes[0][ends[:, 0]] & ~is_last):
            most_edges.append(np.bincount(chances.part_errors[is_counted[chances.part_edges]]).max(initial=0))
    kept = np.r_[tuple(np.flatnonzero(mask[ends[:, 0]]) for mask in (passes[-1], passes[0] & ~passes[-1]))]

    numbers = np.r_[np.full(len(ends), -1), len(kept) + np.arange(num_detectors)]
    numbers[kept] = np.arange(len(kept))
    reweights, returns = (
        Conditionals(chances.causes[own], chances.affected[own], lowered[own]).renumbered(numbers, numbers)
        for own in (is_used, is_returned)
    )
    return MatchingGraph(
        ends=ends[kept],
        weights=weights[kept],
        flips=from_words(chances.edges.flips[kept], model.num_observables, False, np),
        unit=float(1 / scale),
        reweights=reweights,
        passes=tuple(passes),
        returns=returns,
        most_edges=np.array(most_edges, np.int64),
    )
