"""Weighted populations of failing sets, many to a batch.

Invariant: a population's mean weight is an unbiased estimate of the error rate at the current scale of the
noise. It depends on the key and the population's index alone, never on the batch.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.estimators.splitting.lifts import UNIT, Lifts, lifted
from qecsweep_kernels.estimators.splitting.outcome import Population
from qecsweep_kernels.estimators.splitting.sets import FaultSets, Mover

_LEAST_SHARE = 1 / 16  # of the sets, that a resampling leaves to those with about the same lift


class Populations:
    def __init__(
        self,
        mover: Mover,
        key: int,
        indices: range,
        size: int,
        top: float,
        shots: int,
        tries: int = 1,
        lifts: Lifts | None = None,
    ) -> None:
        """Each set is the last that failed of `shots` direct ones, and weighs the share that did."""
        self._rates, self._top, self._lifts = mover.noise.rates, top, lifts
        if lifts is not None:
            mover = mover.with_rates(lifted(self._rates, lifts))
        self._sets = FaultSets(mover, key, range(indices.start * size, indices.stop * size), top, tries)
        self._scale, self._shape = top, (len(indices), size)
        self._random = [np.random.default_rng([key, index]) for index in indices]
        self._ancestors = np.arange(len(indices) * size)
        self._accepted, self._moves = np.zeros(len(indices)), 0
        self._log_weights, self._alive = np.zeros(self._shape), np.ones(len(indices), bool)
        failing = self._sets.move(top, 1.0, shots) / shots
        self.top_rates = failing.reshape(self._shape).mean(axis=1)
        self._weigh(failing)
        self._sets.mark_original()
        self._resample(below=math.inf)

    def thin(self, scale: float) -> None:
        """Go down to this scale. Unlike `step`, this gives no weight to faults that play no part."""
        self._lower_lifts(scale)
        self._weigh(self._sets.thin(self._scale, scale))
        self._scale = scale
        self._resample(below=math.inf)

    def step(self, scale: float, dropped: float, moves: int) -> float:
        """Go down to this scale, and move there. Gives the share of those moves that were accepted."""
        self._lower_lifts(scale)
        sizes, mean_faults = self._sets.sizes().reshape(self._shape), self._sets.mover.mean_faults
        # The ratio of a set's Poisson chances at the two scales.
        self._log_weights += sizes * math.log(scale / self._scale) + (self._scale - scale) * mean_faults
        self._scale = scale
        self._resample(below=self._shape[1] / 2)
        accepted = self._sets.move(scale, dropped, moves).reshape(self._shape).mean(axis=1)
        self._accepted += accepted
        self._moves += moves
        return float(accepted.mean()) / moves

    def results(self, must_move: NDArray[np.bool_]) -> list[Population]:
        """Only faults of the events that `must_move` count as unmoved."""
        weights, log_unit = self._weights()
        by_set = self._sets.sizes(), self._sets.sums(must_move.astype(np.int32), only_original=True)
        sizes, originals = (np.average(each.reshape(self._shape), axis=1, weights=weights) for each in by_set)
        # A failing set has more faults than a shot by about the number that make it fail.
        needed = np.maximum(sizes - self._scale * self._sets.mover.mean_faults, 1)
        columns = (
            weights.mean(axis=1) * np.exp(log_unit),
            self._accepted / max(self._moves, 1),
            np.array([len(set(row)) for row in self._ancestors.reshape(self._shape).tolist()]),
            np.minimum(originals / needed, 1) * bool(self._moves),
        )
        return [Population(*row) for row in zip(*((c * self._alive).tolist() for c in columns), strict=True)]

    def _lower_lifts(self, scale: float) -> None:
        """To what is left of them at this scale. They fall in step with its logarithm."""
        if self._lifts is None or scale == self._scale:
            return
        was, left = (math.log(each, self._top) for each in (self._scale, scale))
        before = self._sets.mover
        self._sets.mover = after = before.with_rates(lifted(self._rates, self._lifts, left))
        self._log_weights += (left - was) * self._lift_of_sets()
        self._log_weights += self._scale * (before.mean_faults - after.mean_faults)

    def _lift_of_sets(self) -> NDArray[np.float64]:
        assert self._lifts is not None
        return np.asarray(UNIT * self._sets.sums(self._lifts)).reshape(self._shape)

    def _favours(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """How much more often each set is drawn than its weight says.

        Lifted sets and the others are matched at the two ends of the ladder. Between them either may weigh
        next to nothing, and must not die out.
        """
        if self._lifts is None:
            return np.ones(self._shape)
        kinds = np.log2(1 + self._lift_of_sets() / 2).astype(np.intp)
        masses = np.array([np.bincount(own, row)[own] for own, row in zip(kinds, weights, strict=True)])
        shares = np.maximum(masses / weights.sum(axis=1, keepdims=True), 1e-100)
        return np.asarray(np.maximum(_LEAST_SHARE / shares, 1))

    def _weigh(self, factors: NDArray[np.float64]) -> None:
        with np.errstate(divide="ignore"):
            self._log_weights += np.log(factors).reshape(self._shape)
        self._alive &= np.isfinite(self._log_weights).any(axis=1)
        self._log_weights[~self._alive] = 0

    def _weights(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """In units of each population's heaviest, and the logarithms of those."""
        heaviest = self._log_weights.max(axis=1)
        return np.exp(self._log_weights - heaviest[:, None]), heaviest

    def _resample(self, below: float) -> None:
        """Systematically, in the populations whose effective number of sets is below this."""
        (weights, log_unit), size = self._weights(), self._shape[1]
        favours = self._favours(weights)
        weights *= favours
        effective = weights.sum(axis=1) ** 2 / (weights * weights).sum(axis=1)
        parents = np.arange(weights.size).reshape(self._shape)
        for row in np.flatnonzero(effective < below):
            ends = weights[row].cumsum()
            marks = (np.arange(1, size + 1) - self._random[row].random()) / size * ends[-1]
            drawn = np.searchsorted(ends, marks)
            parents[row] = row * size + drawn
            self._log_weights[row] = log_unit[row] + math.log(ends[-1] / size) - np.log(favours[row, drawn])
        sources = parents.ravel()
        if len(targets := np.flatnonzero(sources != np.arange(len(sources)))):
            self._sets.copy(sources[targets], targets)
            self._ancestors = self._ancestors[sources]
