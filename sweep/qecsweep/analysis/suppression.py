"""At one noise strength: how fast the rate falls with size, and the size at which it meets a target.

The logarithm of the rate is taken to be a line in the size, and fitted by the binomial likelihood, so that
points without errors count too. Each interval is the range of its quantity over the lines whose deviance
is within that of the level of the best one's: the profile likelihood interval.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy  # loads `optimize` at its first use, which the plot after a run does not make
from scipy.special import chdtrc, chdtri, expit, log_expit, xlog1py, xlogy

from qecsweep.analysis.samples import Samples, inside, weighted_line
from qecsweep.analysis.selection import RateUnit
from qecsweep.statistics.intervals import LEVEL, Floats

NEAR_SATURATION = 0.25  # per shot and observable. Flips that cancel bend the line from here on
UNLIKELY = 0.01  # the chance of a misfit below which the line is taken to bend
_FLOOR_SLACK = 0.01  # a line may pass under a rate that is certain by about this share
_RAYS = np.exp(2j * np.pi * np.arange(256) / 256)
_LONGEST_RAY = 64.0  # standard errors


@dataclass(frozen=True, slots=True)
class Factor:
    """By which the rate falls when the size grows by 2."""

    factor: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Distance:
    """The least size, in steps of 2, that meets the target. `note` says why a value is missing or unsure."""

    distance: int | None = None
    distance_low: int | None = None
    distance_high: int | None = None
    extrapolated: bool = True  # it lies beyond the largest size with errors
    note: str = ""


@dataclass(frozen=True, slots=True)
class _Lines:
    """The best line, then those around the edge of the likely region."""

    middle: float
    levels: Floats  # the logarithm of the rate at the size `middle`
    slopes: Floats
    bends: bool

    def factor(self) -> Factor:
        factors = np.exp(np.clip(-2 * self.slopes, -700, 700))
        return Factor(float(factors[0]), float(factors.min()), float(factors.max()))

    def falls(self) -> bool:
        return bool(self.slopes.max() < 0)

    def sizes_for(self, target: float) -> Floats:
        return self.middle + (math.log(target) - self.levels) / self.slopes


def fit_suppression(samples: Samples, target: float) -> tuple[Factor | None, Distance]:
    """There is no factor unless two sizes have errors."""
    usable = samples[samples.rate_of_each_observable() < NEAR_SATURATION]
    measured = usable.measured().sizes()
    if len(measured) < 2 <= len(samples.measured().sizes()):
        return _likely_lines(samples).factor(), Distance(note="too near a coin toss to extrapolate")
    if not len(measured):
        return None, Distance(note="too near a coin toss" if samples.errors.any() else "no errors; add shots")
    if measured[0] == usable.size.max():
        return None, Distance(note="needs a larger size")
    lines = _likely_lines(usable)
    return lines.factor() if len(measured) > 1 else None, _distance(usable, lines, target)


def fitted_line(samples: Samples) -> tuple[Floats, Floats, Factor] | None:
    """The line of `fit_suppression`, as its rates at the sizes that it was fitted to."""
    usable = samples[samples.rate_of_each_observable() < NEAR_SATURATION]
    if len(usable.measured().sizes()) < 2 or usable.has_rivals():
        return None
    lines, sizes = _likely_lines(usable), usable.sizes()
    return sizes, np.exp(lines.levels[0] + lines.slopes[0] * (sizes - lines.middle)), lines.factor()


def _distance(samples: Samples, lines: _Lines, target: float) -> Distance:
    if not lines.falls():
        return Distance(note="the rate does not clearly fall")
    # Dividing by rounds that grow with the size makes a rate fall even above the threshold.
    per_shot = replace(samples, unit=RateUnit(per_observable=samples.unit.per_observable))
    if samples.unit.per_round and not _likely_lines(per_shot).falls():
        return Distance(note="the rate per shot does not clearly fall")
    measured, sizes, note = samples.measured().sizes(), lines.sizes_for(target), ""
    if lines.bends and len(measured) > 2:
        largest = _likely_lines(samples[samples.size >= measured[-2]])
        if not largest.falls():
            return Distance(note="the rate levels off with size")
        sizes, note = np.append(sizes, largest.sizes_for(target)), "the factor changes with size"
    least = math.ceil(samples.size.min())
    step = 2 if len(set(samples.size % 2)) == 1 else 1
    best, low, high = (
        least + step * math.ceil(np.clip((size - least) / step, 0, 2.0**60))
        for size in (sizes[0], sizes.min(), sizes.max())
    )
    if len(measured) == 1:
        return Distance(
            distance_high=high, note=f"one size has errors; factor above {lines.factor().low:.3g}"
        )
    return Distance(best, low, high, bool(best > measured[-1]), note)


def _likely_lines(samples: Samples) -> _Lines:
    measured, weights, bends = samples.errors > 0, np.ones(len(samples.x)), False
    log_odds, spread = samples.log_odds()
    log_rate, spread = log_expit(log_odds), spread * expit(-log_odds)
    has_slope = len(samples.measured().sizes()) > 1
    if has_slope:
        scatter, bends = _scatter(samples.size[measured], log_rate[measured], spread[measured])
        weights[measured] = 1 / (1 + (scatter / spread[measured]) ** 2)
        spread = np.hypot(spread, scatter)
    middle, slope, slope_error = weighted_line(samples.size[measured], log_rate[measured], spread[measured])
    level, level_error = (
        np.average(log_rate[measured], weights=spread[measured] ** -2),
        np.sum(spread[measured] ** -2) ** -0.5,
    )
    if not has_slope:  # start under every bound of a larger size
        beyond = samples.size > samples.measured().size[0]
        distances = samples.size[beyond] - samples.measured().size[0]
        slope, slope_error = np.min((log_rate[beyond] - level) / distances), 1 / distances.min()

    def lines(steps: Floats) -> tuple[Floats, Floats]:
        """Steps are in standard errors from the first guess, in which the likely region is about round."""
        return level + level_error * steps[0], slope + slope_error * steps[1]

    def deviance(steps: Floats) -> Floats:
        levels, slopes = (values[..., None] for values in map(np.asarray, lines(steps)))
        rates = np.exp(np.minimum(levels + slopes * (samples.size - middle), 0))
        return np.asarray(_deviances(samples, inside(samples.to_shots(rates))) @ weights)

    best = scipy.optimize.minimize(
        deviance,
        [0.0, 0.0],
        method="Nelder-Mead",
        bounds=[(None, None), (None if has_slope else -5, None)],  # bounds alone would take any steeper line
        options={"initial_simplex": [[0, 0], [1, 0], [0, 1]], "xatol": 1e-2, "fatol": 1e-4},
    )
    rays, radii = np.array([_RAYS.real, _RAYS.imag]), np.zeros(len(_RAYS))
    for stride in _LONGEST_RAY / 2.0 ** np.arange(1, 17):
        is_likely = deviance(best.x[:, None] + (radii + stride) * rays) <= best.fun + chdtri(1, 1 - LEVEL)
        radii += stride * is_likely
    return _Lines(middle, *lines(np.column_stack([best.x, best.x[:, None] + radii * rays])), bends)


def _deviances(samples: Samples, rates: Floats) -> Floats:
    """Of each point, at these rates per shot. The form keeps its digits at 1e15 shots."""
    errors, kept = samples.errors, samples.kept
    excess = inside(rates - samples.floor)
    wrong = xlogy(errors, errors / kept / excess)
    right = xlog1py(kept - errors, (excess - errors / kept) / (1 - excess))
    return np.asarray(
        2 * (wrong + right) + (np.log(np.maximum(samples.floor / rates, 1)) / _FLOOR_SLACK) ** 2
    )


def _scatter(size: Floats, y: Floats, spread: Floats) -> tuple[float, bool]:
    """The scatter about a line that explains any misfit (Paule and Mandel's), and whether that is unlikely.

    Without it, the small sizes with their many errors would set the slope alone, and too surely.
    """

    def chi2(scatter: float) -> float:
        total = np.hypot(spread, scatter)
        middle, slope, _ = weighted_line(size, y, total)
        return float(np.sum(((y - np.average(y, weights=total**-2) - slope * (size - middle)) / total) ** 2))

    freedom = len(y) - 2
    if not freedom or chi2(0) <= freedom:
        return 0.0, False
    return scipy.optimize.brentq(lambda scatter: chi2(scatter) - freedom, 0, 2 * np.ptp(y) + 1), chdtrc(
        freedom, chi2(0)
    ) < UNLIKELY
