"""Rates per round and per observable. log1p and expm1 keep them accurate at 1e-15 and below."""

import numpy as np
from numpy.typing import ArrayLike

from qecsweep.statistics.intervals import Floats

SATURATION = 0.9


def per_observable(rate: ArrayLike, observables: ArrayLike) -> Floats:
    """The rate of each of so many independent observables, from the rate at which any is wrong."""
    with np.errstate(divide="ignore"):
        return np.asarray(-np.expm1(np.log1p(-np.asarray(rate, dtype=float)) / np.asarray(observables)))


def per_round(rate: ArrayLike, rounds: ArrayLike, observables: ArrayLike = 1) -> Floats:
    """The rate at which a round flips any observable, if flips are independent and two cancel."""
    each = per_observable(rate, observables)
    with np.errstate(divide="ignore"):
        nearer = -np.expm1(np.log1p(-2 * np.minimum(each, 1 - each)) / np.asarray(rounds)) / 2
        flip = np.where(each > 0.5, 1 - nearer, nearer)
        return np.asarray(-np.expm1(np.log1p(-flip) * np.asarray(observables)))


def is_saturated(rate: ArrayLike, observables: ArrayLike = 1) -> np.ndarray:
    """So near a coin toss that the rate says little about one round."""
    return np.asarray(per_observable(rate, observables) >= SATURATION / 2)
