"""The threshold of one family of curves, by finite-size scaling.

Near the threshold t, the log-odds of an error is taken to be one polynomial of (u + b u^2) size^(1 / nu)
for every size, where u = log(x / t). In logarithms the curves are nearly straight, so a coarse grid fits
too. Without b, which needs enough points, that choice of scale would bias t.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.special import expit, logit

from qecsweep.statistics.intervals import LEVEL, Floats

RESAMPLES = 400
SIGNIFICANT = 2.0  # standard errors by which curves must differ to count as ordered
WINDOW = 1.5  # the fit takes strengths within this factor of the crossing
NEAREST = 2  # and at least so many on each side of it
METHOD = (
    f"finite-size scaling; {LEVEL:.0%} interval from {RESAMPLES} binomial resamples, widened by any misfit"
)


class NoCrossingError(Exception):
    """The data give no threshold. The message says what they show instead."""


@dataclass(frozen=True, slots=True)
class Samples:
    """Points with at least one error. `convert` takes rates per kept shot to the unit of the fit."""

    x: Floats
    size: Floats
    errors: Floats
    kept: Floats
    convert: Callable[[Floats], Floats]
    sharing: Sequence[NDArray[np.intp]] = ()  # each set of points that were estimated from the same shots

    def log_odds(self, errors: Floats, deviations: float = 0) -> Floats:
        wrong, right = errors + 0.5, self.kept - errors + 0.5
        per_shot = np.log(wrong / right) + deviations * np.sqrt(1 / wrong + 1 / right)
        return np.asarray(logit(self.convert(expit(per_shot))))

    def measured(self) -> tuple[Floats, Floats]:
        """The log-odds and their standard errors."""
        spread = (self.log_odds(self.errors, 0.01) - self.log_odds(self.errors, -0.01)) / 0.02
        return self.log_odds(self.errors), spread


@dataclass(frozen=True, slots=True)
class Threshold:
    threshold: float
    low: float
    high: float
    nu: float
    chi2_per_dof: float | None
    points: int


def weighted_line(x: Floats, y: Floats, spread: Floats) -> tuple[float, float, float]:
    """The slope, the intercept and the slope's standard error."""
    (slope, intercept), covariance = np.polyfit(x, y, 1, w=1 / spread, cov="unscaled")
    return float(slope), float(intercept), float(np.sqrt(covariance[0, 0]))


def fit_threshold(samples: Samples) -> Threshold:
    if len(set(samples.size)) < 2:
        raise NoCrossingError("The curves do not cross: there are no two sizes with errors.")
    y, spread = samples.measured()
    log_x = np.log(samples.x)
    crossing = _crossing(log_x, samples.size, y, spread)
    near = _near(log_x, samples.size, crossing)
    scaling = _Scaling(log_x[near], samples.size[near], spread[near])
    best = scaling.solve(y[near], scaling.start(crossing))
    if not log_x[near].min() < best[0] < log_x[near].max() or best[1] <= 0:
        raise NoCrossingError(f"The curves cross near {np.exp(crossing):.3g}, but no scaling law fits them.")
    freedom = near.sum() - scaling.degree - 1 - len(best)
    misfit = float(np.sum(scaling.residuals(best, y[near]) ** 2) / freedom) if freedom > 0 else None
    widening = np.sqrt(max(1.0, misfit or 1.0))
    trials = samples.kept.clip(max=2.0**62).round()  # with so many, only the errors matter
    chances = (samples.errors / trials).clip(max=1)
    independent = np.random.default_rng(0).binomial(trials.astype(np.int64), chances, (RESAMPLES, len(y)))
    # Points that share shots lie between erring alone and erring in step, so the interval spans both.
    resampled = [
        [scaling.solve((y + widening * (samples.log_odds(draw) - y))[near], best)[0] for draw in draws]
        for draws in (
            [independent, _in_step(independent, samples.sharing)] if samples.sharing else [independent]
        )
    ]
    lows, highs = np.exp(np.quantile(resampled, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1))
    return Threshold(
        float(np.exp(best[0])),
        float(lows.min()),
        float(highs.max()),
        float(1 / best[1]),
        misfit,
        int(near.sum()),
    )


def _in_step(draws: NDArray[np.int64], sharing: Sequence[NDArray[np.intp]]) -> NDArray[np.int64]:
    """The same resamples of each point, reordered so that those of a set are high or low together."""
    rng, result = np.random.default_rng(1), draws.copy()
    for points in sharing:
        result[:, points] = np.sort(draws[:, points], axis=0)[rng.permutation(len(draws))]
    return result


class _Scaling:
    """Least squares in (log t, 1 / nu, b). The polynomial's coefficients are solved for at each step."""

    def __init__(self, log_x: Floats, size: Floats, spread: Floats) -> None:
        self._log_x, self._size, self._spread = log_x, size / size.mean(), spread
        self.degree = 1 if len(size) < 6 else 2 if len(size) < 12 else 3

    def start(self, crossing: float) -> Floats:
        can_bend = len(self._size) >= 8 and len(set(self._log_x)) >= 4
        return np.array([crossing, 0.7, 0.0] if can_bend else [crossing, 0.7])

    def residuals(self, guess: Floats, y: Floats) -> Floats:
        u = self._log_x - guess[0]
        scaled = (u + guess[2:].sum() * u**2) * self._size ** np.clip(guess[1], -10, 10)
        design = np.vander(scaled, self.degree + 1) / self._spread[:, None]
        return np.asarray(design @ np.linalg.lstsq(design, y / self._spread)[0] - y / self._spread)

    def solve(self, y: Floats, start: Floats) -> Floats:
        return np.asarray(least_squares(self.residuals, start, args=(y,), method="lm").x)


def _crossing(log_x: Floats, size: Floats, y: Floats, spread: Floats) -> float:
    """Where a larger size first turns from clearly better to clearly worse."""
    places, slopes, errors = _trends(log_x, size, y, spread)
    better, worse = places[slopes < -SIGNIFICANT * errors], places[slopes > SIGNIFICANT * errors]
    if len(better) and (worse > better[0]).any():
        above = worse[worse > better[0]][0]
        ends = np.isin(places, [better[better < above][-1], above])
        return float(np.interp(0, slopes[ends], places[ends]))
    if len(better) and not len(worse):
        finding = f"larger sizes are better up to {np.exp(better[-1]):.3g}, and nowhere clearly worse"
        raise NoCrossingError(f"The curves do not cross: {finding}. Add stronger noise, or more shots.")
    if len(worse):
        finding = f"larger sizes are already worse at {np.exp(worse[0]):.3g}"
        raise NoCrossingError(
            f"The curves do not cross from below: {finding}. Add weaker noise, or more shots."
        )
    raise NoCrossingError("The curves do not cross: no two sizes differ clearly. Add shots.")


def _trends(log_x: Floats, size: Floats, y: Floats, spread: Floats) -> tuple[Floats, Floats, Floats]:
    """At each strength that two curves span: the slope of the log-odds in size, and its standard error."""
    curves = [np.flatnonzero(size == value) for value in np.unique(size)]
    curves = [curve[np.argsort(log_x[curve])] for curve in curves]
    found = []
    for place in np.unique(log_x):
        spanning = [curve for curve in curves if log_x[curve[0]] <= place <= log_x[curve[-1]]]
        if len(spanning) > 1:
            here = [np.array([np.interp(place, log_x[c], v[c]) for c in spanning]) for v in (size, y, spread)]
            slope, _, error = weighted_line(*here)
            found.append((place, slope, error))
    places, slopes, errors = np.reshape(found, (-1, 3)).T
    return places, slopes, errors


def _near(log_x: Floats, size: Floats, crossing: float) -> NDArray[np.bool_]:
    near: NDArray[np.bool_] = np.abs(log_x - crossing) <= np.log(WINDOW)
    for value in np.unique(size):
        places = np.unique(log_x[size == value])
        cut = np.searchsorted(places, crossing)
        closest = places[max(0, cut - NEAREST) : cut + NEAREST]
        # A second neighbour far from the crossing would bend the fit more than it steadies it.
        closest = closest[np.abs(closest - crossing) <= 2 * np.log(WINDOW)]
        near |= (size == value) & np.isin(log_x, [*closest, *places[max(0, cut - 1) : cut + 1]])
    return near
