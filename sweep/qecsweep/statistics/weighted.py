"""The rates of a stratified point: each stratum's fractions, weighted by the chance of that many faults."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from qecsweep.statistics.intervals import LEVEL, Floats
from qecsweep.statistics.strata import Strata

METHOD = "stratified 95% (gamma)"
_VAGUEST = 10  # the upper end over a rate that is worth stating. One error of direct sampling gives 5.6.
_VAGUEST_ENUMERATED = 1.1  # the same with no sampled error, when the rate is only the enumerated part of it


@dataclass(frozen=True, slots=True)
class Estimate:
    discard_rate: float  # NaN while strata that could change it have no shots
    error_rate: float  # NaN if only the interval says anything
    error_rate_low: float
    error_rate_high: float
    effective_shots: float
    errors_by_stratum: Floats  # the chance that an attempt has so many faults and is an error


def estimate(strata: Strata) -> Estimate:
    count = strata.extent()
    chances = strata.chances(count)
    exact, main = strata.columns("exact", count), strata.columns("estimate", count)
    sampled = main.present & ~exact.present
    per_shot = np.where(sampled, chances / np.maximum(main.shots, 1), 0)
    known, drawn = chances * exact.sums, per_shot * main.sums
    # With four shots more, a stratum in which every shot failed keeps some variance.
    variances = (per_shot**2 * np.maximum(main.squares - main.sums**2 / (main.shots + 4), 0)).sum(axis=1)
    one_more = float((per_shot * main.heaviest).max(initial=0))
    unknown = chances[~sampled & ~exact.present].sum() + strata.chance_from(count)
    bounds = [
        _gamma_interval(*moments, one_more) for moments in zip(drawn.sum(axis=1), variances, strict=True)
    ]
    lows, highs = np.minimum(bounds, chances[sampled].sum()).T + known.sum(axis=1)
    errors, correct = (known + drawn).sum(axis=1)
    discards = max(0.0, float(chances @ exact.discards + per_shot @ main.discards))
    effective = (sample.weights.effective_shots for sample in strata.samples["estimate"].values())
    rate, high = _share(errors, correct, math.nan), _share(highs[0] + unknown, lows[1], 1)
    is_bound = high > rate * (_VAGUEST if drawn[0].any() else _VAGUEST_ENUMERATED)
    may_miss_discards = unknown > max(discards, strata.chance_from(1) / 10) / 10
    return Estimate(
        discard_rate=math.nan if may_miss_discards else _share(discards, errors + correct, math.nan),
        error_rate=math.nan if is_bound else rate,
        error_rate_low=_share(lows[0], highs[1] + unknown, 0),
        error_rate_high=high,
        effective_shots=sum(effective),
        errors_by_stratum=known[0] + drawn[0],
    )


def _gamma_interval(total: float, variance: float, one_more: float) -> tuple[float, float]:
    """Fay and Feuer's, for a weighted sum of counts. The upper end allows for one more, the heaviest."""
    tail = (1 - LEVEL) / 2
    return _quantile(total, variance, tail), _quantile(total + one_more, variance + one_more**2, 1 - tail)


def _quantile(mean: float, variance: float, share: float) -> float:
    if not (mean and variance):
        return mean
    return float(gammaincinv(mean / variance * mean, share) * (variance / mean))


def _share(part: float, rest: float, if_neither: float) -> float:
    return float(part / (part + rest)) if part + rest else if_neither
