"""Intervals for the ratios of error rates, and the ranks that follow from them.

Each function takes `tail`, the chance that it may be wrong on one side. A caller that makes many statements
divides 5% among them (Bonferroni's rule), so that all hold together.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, stdtrit

from qecsweep.statistics.intervals import LEVEL, Floats, tail_bounds

_OF_THE_WINNER = 0.8  # of a paired ratio's tail. The rest is for how often the two differ at all


class Rates(NamedTuple):
    rate: Floats
    low: Floats
    high: Floats


def pair_tail(designs: int) -> float:
    """For each side of each pair."""
    return (1 - LEVEL) / max(designs * (designs - 1), 2)


def least_ratios(rates: Rates) -> Floats:
    """Entry [a, b] is a lower bound on rate a over rate b, for independent rates (Donner and Zou, 2012).

    Shots that two designs share make it safer still, as they can only lower the variance of a ratio.
    """
    rate, low, high = rates
    above, below = (low * (2 * rate - low))[:, None], (high * (2 * rate - high))[None, :]
    product = np.outer(rate, rate)
    with np.errstate(invalid="ignore", divide="ignore"):
        bounds = above / (product + np.sqrt(np.maximum(product**2 - above * below, 0)))
    return np.asarray(np.nan_to_num(bounds, nan=0, posinf=np.inf))


def least_paired_ratio(both: int, only_own: int, only_other: int, tail: float) -> float:
    """A lower bound on own errors over the other's, on the same shots. Above 1, McNemar's exact test holds.

    It takes the worst case of two exact intervals: of how often they differ, and of who is wrong then.
    """
    differing = only_own + only_other
    own = tail_bounds(only_own, differing, _OF_THE_WINNER * tail)[0]
    share = np.array(tail_bounds(differing, differing + both, (1 - _OF_THE_WINNER) * tail))
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.nan_to_num((1 - share * (1 - own)) / (1 - share * own), posinf=np.inf).min())


def rank_ranges(least: Floats) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """From bounds on all ratios. A design ranks behind those that clearly beat it, and before the reverse."""
    loses = least > 1
    return 1 + loses.sum(axis=1), len(least) - loses.sum(axis=0)


def counted_mean(rates: Floats, quanta: Floats, tail: float) -> Rates:
    """Of each row's members as they are, where one error adds `quanta` to a rate (Fay and Feuer, 1997)."""
    total, variance, most = rates.sum(axis=-1), (rates * quanta).sum(axis=-1), quanta.max(axis=-1)

    def quantile(mean: Floats, spread: Floats, share: float) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(np.nan_to_num(gammaincinv(mean**2 / spread, share) * spread / mean))

    ends = total, quantile(total, variance, tail), quantile(total + most, variance + most**2, 1 - tail)
    return Rates(*(end / rates.shape[-1] for end in ends))


def ensemble_mean(rates: Floats, quanta: Floats, tail: float) -> Rates:
    """Of the ensemble from which these two or more members were drawn.

    It is Student's interval of the logarithm, with Cox's term for a skewed spread, or that of the counts.
    """
    (mean, low, high), members = counted_mean(rates, quanta, tail), len(rates)
    if not mean:
        return Rates(mean, low, high)
    quantile, relative = -stdtrit(_freedom(rates / rates.sum()), tail), np.var(rates / mean, ddof=1)
    # A small sample rarely holds the worst members. Their logarithms tell of them better than their variance.
    of_logs = max(np.log1p(relative), np.var(np.log(np.maximum(rates, np.minimum(quanta, mean) / 2)), ddof=1))
    down = quantile * np.sqrt(relative / members)
    up = quantile * np.sqrt(max(relative, of_logs) / members + of_logs**2 / (2 * members - 2))
    with np.errstate(over="ignore"):
        return Rates(
            mean, np.minimum(low, mean * np.exp(-down)), np.maximum(high, mean * np.exp(up)).clip(0, 1)
        )


def least_ensemble_ratios(rates: Floats, quanta: Floats, tail: float) -> Floats:
    """For designs, in rows, that were run on the same members, so that what those share cancels.

    The standard error of a ratio's logarithm is the jackknife's.
    """
    counted, members = counted_mean(rates, quanta, tail), rates.shape[1]
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.nan_to_num(rates / rates.sum(axis=1, keepdims=True), nan=1 / members)
        without = np.log1p(-shares.clip(max=1 - 1e-9))
        spread = np.array([np.std(own - without, axis=1) for own in without]) * np.sqrt(members - 1)
        freedom = np.minimum.outer(*[_freedom(shares)] * 2)
        by_spread = np.divide.outer(counted.rate, counted.rate) * np.exp(stdtrit(freedom, tail) * spread)
    return np.asarray(np.fmin(by_spread, least_ratios(counted)))


def _freedom(shares: Floats) -> Floats:
    """Where a few members have most of the errors, they count as a smaller sample (Kish's size)."""
    return np.asarray(np.maximum(1 / (shares**2).sum(axis=-1) - 1, 1))
