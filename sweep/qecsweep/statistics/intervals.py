"""Exact binomial intervals, accurate at 1e15 trials and at rates of 1e-15."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc

Floats = NDArray[np.float64]

LEVEL = 0.95
METHOD = "exact 95% (Clopper-Pearson)"


def exact_interval(hits: ArrayLike, trials: ArrayLike) -> tuple[Floats, Floats]:
    """The two-sided Clopper-Pearson bounds of hits / trials, element by element. No trials give (0, 1)."""
    hits = np.asarray(hits, dtype=np.int64)
    misses = np.asarray(trials, dtype=np.int64) - hits
    tail = (1 - LEVEL) / 2
    low = _beta_quantile(np.maximum(hits, 1.0), misses + 1.0, tail, deviations=(-4, -0.5))
    high = _beta_quantile(hits + 1.0, np.maximum(misses, 1.0), 1 - tail, deviations=(0.5, 4))
    return np.where(hits > 0, low, 0.0), np.where(misses > 0, high, 1.0)


def _beta_quantile(a: Floats, b: Floats, share: float, deviations: tuple[float, float]) -> Floats:
    """Bisect within so many standard deviations of the mean.

    SciPy's own inverse is off by orders of magnitude at, for example, 1000 hits in 1e15 trials.
    """
    mean = a / (a + b)
    deviation = np.sqrt(mean * (b / (a + b)) / (a + b + 1))
    below, above = (np.clip(mean + count * deviation, 0, 1) for count in deviations)
    for _ in range(48):
        middle = (below + above) / 2
        too_low = betainc(a, b, middle) < share
        below, above = np.where(too_low, middle, below), np.where(too_low, above, middle)
    return np.asarray((below + above) / 2)


def tail_bounds(hits: ArrayLike, trials: ArrayLike, tail: float) -> tuple[Floats, Floats]:
    """Clopper-Pearson bounds that each fail with the chance `tail`. Counts need not be whole."""
    hits = np.asarray(hits, dtype=float)
    misses = np.asarray(trials, dtype=float) - hits
    low = _beta_quantile(np.maximum(hits, 1e-3), misses + 1, tail, deviations=(-40, 0))
    high = _beta_quantile(hits + 1, np.maximum(misses, 1e-3), 1 - tail, deviations=(0, 40))
    return np.where(hits > 0, low, 0.0), np.where(misses > 0, high, 1.0)
