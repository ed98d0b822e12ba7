"""Which strengths and shots narrow one family's threshold most.

Invariant: a step depends on the counts so far and on nothing else, so a search resumes from its results.
The answer is `fit_threshold` of all its points, as for any grid.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from qecsweep.analysis.samples import MOST_ERRORS, Samples
from qecsweep.analysis.threshold import SIGNIFICANT, ShotsEffect, Threshold, fit_threshold, trends
from qecsweep.config.find import FIRST_SHOTS
from qecsweep.config.schema import Find

_ACROSS = 5  # strengths across a bracket, with its ends
_BRACKET_GROWTH, _GROWTH = 3, 6  # the most by which a step multiplies the shots
_CERTAIN = 4.0  # standard errors, to conclude that the range holds no crossing
_BLIND_SHOTS = 10**7  # of a point, after which curves that show no crossing are given up
_FLANKS = (-0.09, -0.045, 0.045, 0.09)  # points this far from the crossing give the curves' shapes
_FLANK_SHARE = 0.012
_LEAST_SIZE_SHARE = 0.1  # of an equal one
_DRIFT_SHARE = 0.25  # a margin below this share of the drift hardly widens the interval
_MOST_DRIFT = 1.3  # times the precision, that more shots are asked to make up for


@dataclass(frozen=True, slots=True)
class SearchStep:
    """The search is over if it asks for no shots. `shortfall` then says why, unless the precision is met."""

    threshold: Threshold
    more: dict[tuple[float, float], int] = field(default_factory=dict)  # kept shots, by strength and size
    shortfall: str = ""


def next_step(samples: Samples, sizes: Sequence[float], find: Find) -> SearchStep:
    found = fit_threshold(samples)
    if found.sensitivity is None or len(found.sensitivity.by_size) < len(sizes):
        return _bracketing(samples, sizes, find, found)
    if relative_margin(found) <= find.precision:
        return SearchStep(found)
    return _narrowing(samples, find, found, found.sensitivity)


def relative_margin(found: Threshold) -> float:
    """Half of the interval's width, over the threshold."""
    if found.low is None or found.high is None or found.threshold is None:
        return math.inf
    return (found.high - found.low) / (2 * found.threshold)


def _bracketing(samples: Samples, sizes: Sequence[float], find: Find, found: Threshold) -> SearchStep:
    direction = samples.direction()
    weak, strong = find.range[::direction]
    places, slopes, errors = trends(samples[samples.kept > 0], direction)
    (least, most), places, scores = (weak**direction, strong**direction), np.exp(places), slopes / errors
    better = places[scores < -SIGNIFICANT]
    worse = places[(scores > SIGNIFICANT) & (places > better.min(initial=most) * bool(len(better)))]
    high = worse.min(initial=most)
    low = better[better < high * 0.999].max(initial=least)
    if found.threshold is None and len(places):
        toward, away = ("Raise", "Lower")[::direction]
        if math.isclose(places[-1], most) and scores[-1] < -_CERTAIN:
            return SearchStep(
                found, shortfall=f"Larger sizes are still better at {strong:g}. {toward} the range."
            )
        if math.isclose(places[0], least) and scores[0] > _CERTAIN:
            return SearchStep(
                found, shortfall=f"Larger sizes are already worse at {weak:g}. {away} the range."
            )
    low, high = sorted((low**direction, high**direction))  # from strengths back to x
    inside = samples[(samples.x > low * 0.999) & (samples.x < high * 1.001)]
    shots = max(FIRST_SHOTS, _BRACKET_GROWTH * int(np.median(inside.kept)) if len(inside.x) else 0)
    shots = max(shots, int(samples.kept.sum() / (_ACROSS * len(sizes))))  # so that the search ends
    if shots > max(_BLIND_SHOTS, find.precision**-2 * 100):
        return SearchStep(found, shortfall="The curves show no clear crossing in the range.")
    tolerance = math.log(high / low) / (4 * _ACROSS)
    strengths = {_snapped(x, tolerance, samples, find) for x in np.geomspace(low, high, _ACROSS)}
    return SearchStep(found, {(x, size): shots for size in sizes for x in sorted(strengths)})


def _narrowing(samples: Samples, find: Find, found: Threshold, now: ShotsEffect) -> SearchStep:
    """Nearly all shots go to the crossing, shared among the sizes as Neyman's allocation has it."""
    goal = max(find.precision, _DRIFT_SHARE * now.drift)
    if now.drift < _MOST_DRIFT * find.precision:
        goal = find.precision * max(0.98 * now.margin / relative_margin(found), 0.5)
    growth = max((now.margin / goal) ** 2, (now.crossing_margin / find.precision) ** 2)
    if growth <= 1:
        crossing = replace(found, low=found.crossing_low, high=found.crossing_high)
        shortfall = (
            f"These sizes cross within +- {relative_margin(crossing):.2%}. The rest is drift, which "
            "more shots would hardly narrow. Add larger sizes."
        )
        return SearchStep(found, shortfall=shortfall)
    if samples.errors.max() >= MOST_ERRORS:
        return SearchStep(
            found, shortfall="The curves are too alike to cross so sharply. Widen the range of sizes."
        )
    weights = np.array([*now.by_size.values()])
    worth = min(
        (weights.sum() / now.margin) ** 2, samples.kept.sum()
    )  # of the shots so far, if ideally placed
    shots = max(worth * np.clip(growth - 1, 0.05, _GROWTH - 1), 0.03 * samples.kept.sum())
    shares = np.maximum(weights / weights.sum(), _LEAST_SIZE_SHARE / len(weights))
    assert found.threshold
    centre = _snapped(
        found.threshold,
        float(np.clip(now.crossing_margin / 2, min(0.0015, find.precision / 3), 0.02)),
        samples,
        find,
    )
    flanks = (_snapped(centre * math.exp(u), 0.016, samples, find) for u in _FLANKS)
    parts = {**dict.fromkeys(flanks, _FLANK_SHARE), centre: 1.0}
    more = {
        (x, size): max(FIRST_SHOTS, math.ceil(shots * share * part))
        for size, share in zip(now.by_size, shares, strict=True)
        for x, part in sorted(parts.items())
    }
    return SearchStep(found, more)


def _snapped(x: float, tolerance: float, samples: Samples, find: Find) -> float:
    """A strength within this share of x: one that was run, as that saves compiling, or else a short one."""
    least, most = find.range
    x = min(max(x, least), most)
    near = samples[np.abs(np.log(samples.x / x)) <= tolerance]
    if len(near.x):
        return float(near.x[np.argmax(near.kept)])
    roundings = (float(f"{x:.{digits}g}") for digits in range(2, 13))
    return next((r for r in roundings if abs(math.log(r / x)) <= tolerance and least <= r <= most), float(x))
