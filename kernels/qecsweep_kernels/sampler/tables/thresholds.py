"""Distributions as thresholds for a 64-bit draw. No draw reaches CERTAIN."""

from decimal import Decimal, localcontext
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qecsweep_kernels.sampler.tables.fault_rates import DIGITS

CERTAIN = (1 << 64) - 1
# As draws, these pick the likelier outcome, or 1 and 0 within 1e-9 of a tie.
JUST_BELOW_HALF = np.uint64(2**63 - 2**64 // 10**9)
JUST_ABOVE_HALF = np.uint64(2**63 + 2**64 // 10**9)


def thresholds(probabilities: ArrayLike) -> NDArray[np.uint64]:
    values = np.asarray(probabilities, np.float64)
    below_one = np.ldexp(np.where(values < 1, values, 0), 64).astype(np.uint64)
    return np.where(values < 1, below_one, np.uint64(CERTAIN))


def gap_thresholds(chance: float, sites: int) -> NDArray[np.uint64]:
    """Entry m is the chance that any of the next m + 1 sites fires, if each does with this chance."""
    log_quiet = np.log1p(-chance) if chance < 1 else -np.inf
    return thresholds(-np.expm1(log_quiet * np.arange(1, sites + 1)))


def poisson_thresholds(rate: float, least: int) -> tuple[int, NDArray[np.uint64]]:
    """The chance of `least` events or more; and, given that, entry n is that of more than n. It ends in 0."""
    survival = [CERTAIN] * least
    with localcontext(prec=DIGITS, Emin=-(10**9)):
        term, tail = (-Decimal(rate)).exp(), Decimal(1)
        for count in range(1, least + 1):
            tail, term = tail - term, term * Decimal(rate) / count
        enough, chance = tail, min(int(tail * (1 << 64)), CERTAIN)
        while chance and (threshold := int((tail := tail - term) / enough * (1 << 64))):
            survival.append(min(threshold, CERTAIN))
            term *= Decimal(rate) / len(survival)
    return chance, np.array([*survival, 0], np.uint64)


def shares(weights: ArrayLike) -> NDArray[np.uint64]:
    """Integers in proportion to the weights, which sum to 2**64. The largest takes the rounding.

    If that has all, it overflows to 0.
    """
    values = np.asarray(weights, np.float64)
    scaled, largest = values / values.sum() * 2.0**64, values.argmax()
    scaled[largest] = 0
    parts: NDArray[np.uint64] = scaled.astype(np.uint64)
    parts[largest] = -int(parts.sum()) % 2**64
    return parts


def cumulative_cuts(weights: ArrayLike) -> list[int]:
    """A draw picks the first entry that it is below. Weights that are all 0 count as equal."""
    weights = weights if np.any(weights) else np.ones_like(weights)
    parts = shares(weights).tolist()
    parts[np.argmax(weights)] += 2**64 - sum(parts)
    return [min(cut, CERTAIN) for cut in accumulate(parts)]


def alias_table(weights: NDArray[np.float64]) -> tuple[int, NDArray[np.uint64], NDArray[np.int32]]:
    """Walker's table in exact integers: the number of a draw's top bits that pick a bucket, cuts and picks.

    A draw below its bucket's cut takes the first pick, and any other the second.

    Light buckets are topped up in turn, from the last, by the heavy ones in the same order. A heavy one that
    has given too much is topped up by the next. So running sums of what they lack and spare settle all.
    """
    bits = max(1, (len(weights) - 1).bit_length())
    size, bucket_size = 1 << bits, np.uint64(1 << 64 - bits)
    own = np.zeros(size, np.uint64)
    own[: len(weights)] = shares(weights)
    is_light, is_heavy = own < bucket_size, own > bucket_size
    if not own[largest := weights.argmax()]:
        is_light[largest], is_heavy[largest] = False, True
    light, heavy = np.flatnonzero(is_light)[::-1], np.flatnonzero(is_heavy)[::-1]
    lacking, spare = (bucket_size - own[light]).cumsum(), (own[heavy] - bucket_size).cumsum()
    exhausted_by = np.searchsorted(lacking, spare)
    overdrawn = lacking[exhausted_by] - spare
    donors = np.arange(size, dtype=np.int32)
    donors[light] = heavy.repeat(np.diff(exhausted_by, prepend=-1))
    short = np.flatnonzero(overdrawn)
    donors[heavy[short]] = heavy[short + 1]
    own[~is_light] = 0
    own[heavy[short]] = bucket_size - overdrawn[short]
    picks = np.column_stack([np.where(own > 0, np.arange(size, dtype=np.int32), donors), donors])
    own += np.arange(size, dtype=np.uint64) * bucket_size
    return bits, own, picks
