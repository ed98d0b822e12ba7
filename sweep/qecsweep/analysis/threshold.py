"""The threshold of one family of curves, with an interval that allows for what the fit assumes.

The estimate is by finite-size scaling: near the threshold t, the log-odds of an error is one polynomial of
(u + b u^2) size^(1 / nu), where u = log(x / t). The interval spans that fit's, those of curves that are
interpolated each by itself, and that of their crossing extrapolated in 1 / size.
"""

from dataclasses import dataclass, field

import numpy as np
import scipy
from scipy.special import boxcox, ndtri

from qecsweep.analysis.samples import TAIL, Mask, Samples, listed, weighted_line
from qecsweep.statistics.intervals import LEVEL, Floats

SIGNIFICANT = 2.0  # standard errors by which curves must differ to count as ordered
WINDOWS = (1.5, 1.25, 1.12)  # the fit takes strengths within the first such factor that the law suits
NEAREST = 2  # and at least so many on each side of it
POOR_FIT = 2.0  # chi-squared per degree of freedom
COARSE = 1.55  # across a gap of a larger factor, no curve is interpolated
STRAIGHT = 1.1  # and across this one, only if a third point shows how it bends
METHOD = (
    f"finite-size scaling; the {LEVEL:.0%} interval allows for misfit, interpolation and, given three sizes, "
    "drift with size"
)


@dataclass(frozen=True, slots=True)
class ShotsEffect:
    """What more shots would do to an interval. Margins are of the logarithm, from the counts alone."""

    margin: float  # of the least sure estimate that the interval spans
    drift: float  # its distance from the crossing
    crossing_margin: float
    by_size: dict[
        float, float
    ]  # with n shots of a size at the crossing, it adds this / sqrt(n) to the margin


@dataclass(frozen=True, slots=True)
class Threshold:
    """Where the curves do not cross, only `note` and `add` are set."""

    threshold: float | None = None
    low: float | None = None
    high: float | None = None
    crossing_low: float | None = None  # of the sizes that were run, without the drift beyond them
    crossing_high: float | None = None
    nu: float | None = None
    chi2_per_dof: float | None = None
    points: int | None = None
    note: str = ""
    add: list[float] = field(default_factory=list)  # strengths that the grid lacks
    sensitivity: ShotsEffect | None = None  # None where the interval is a gap of the grid


@dataclass(frozen=True, slots=True)
class _Estimate:
    """Of the logarithm of the threshold."""

    value: float
    response: Floats  # its change when each point moves by one standard error
    chi2: float
    freedom: int

    def misfit(self) -> float:
        return float(np.sqrt(max(1.0, self.chi2 / self.freedom))) if self.freedom > 0 else 1.0

    def margin(self, samples: Samples) -> float:
        """Points that share shots lie between erring alone and erring in step, so the larger counts."""
        variance = max(np.sum(self.response**2), np.sum(np.bincount(samples.group, self.response) ** 2))
        return float(ndtri(1 - TAIL) * np.sqrt(variance)) * self.misfit()


@dataclass(frozen=True, slots=True)
class _Law:
    estimate: _Estimate
    exponent: float  # 1 / nu
    slope: float  # of the log-odds in u, at the mean size


_Ends = tuple[float, float]


class _NoCrossingError(Exception):
    """The data give no threshold. The message says what they show instead."""


def fit_threshold(samples: Samples) -> Threshold:
    direction, samples = samples.direction(), samples[samples.x > 0].measured()
    try:
        below, crossing, above = _bracket(samples, direction)
    except _NoCrossingError as reason:
        return Threshold(note=str(reason))
    for window in WINDOWS:
        near = samples[_near(samples, crossing, window)]
        law = _scaling_law(near, crossing)
        if law.estimate.chi2 <= POOR_FIT * law.estimate.freedom:
            break
    fits = (
        np.log(near.x.min()) < law.estimate.value < np.log(near.x.max())
        and min(law.exponent, direction * law.slope) > 0
    )
    centre = law.estimate.value if fits else crossing
    spanning = near[_spans(near, centre)]
    add, sensitivity = [], None
    if fits and not _is_coarse(spanning, centre):
        steady, ends, note, sensitivity = _intervals(law, near, spanning)
    else:
        centre = centre if below < centre < above else crossing
        steady = ends = (below, above)
        add = _finer_grid(samples, centre)
        note = (
            f"{'The grid is too coarse' if fits else 'No scaling law fits the points'} near the crossing. "
            "The interval is the whole gap in which the curves change order, without drift with size. "
            f"Add {f'the strengths {listed(add)}' if add else 'shots'}."
        )
    threshold, low, high, crossing_low, crossing_high = np.exp(
        np.clip([centre, *ends, *steady], -700, 700)
    ).tolist()
    return Threshold(
        *(threshold, low, high, crossing_low, crossing_high),
        nu=1 / law.exponent if fits else None,
        chi2_per_dof=law.estimate.chi2 / law.estimate.freedom if law.estimate.freedom > 0 else None,
        points=len(near.x),
        note=note,
        add=add,
        sensitivity=sensitivity,
    )


def _intervals(law: _Law, near: Samples, spanning: Samples) -> tuple[_Ends, _Ends, str, ShotsEffect]:
    """That of the crossing of these sizes, that of its limit too, and what the user should know of them."""
    centre, sizes = law.estimate.value, spanning.sizes() / near.size.mean()
    slopes = law.slope * sizes**law.exponent
    crossings = limits = _interpolated(spanning, centre, slopes, None)
    steady = _spanned(spanning, crossings, _spanned(near, [law.estimate], (centre, centre)))
    note = "Two sizes cannot show drift with size, so the interval lacks it. Add a third."
    if len(sizes) > 2:
        # Moving as 1 / size, it adds slopes / size to the heights. Box-Cox keeps that apart from a constant.
        limits = _interpolated(spanning, centre, slopes, boxcox(sizes, law.exponent - 1))
        drifts = all(abs(limit.value - centre) > limit.margin(spanning) for limit in limits)
        way = "up" if limits[0].value > centre else "down"
        note = f"The crossing drifts {way} with size. Add larger sizes." * drifts
    sensitivity = _sensitivity(spanning, centre, crossings[0], limits[0])
    return steady, _spanned(spanning, limits, steady), note, sensitivity


def _sensitivity(samples: Samples, centre: float, crossing: _Estimate, limit: _Estimate) -> ShotsEffect:
    spread, by_size = samples.log_odds()[1], {}
    for size in samples.sizes().tolist():
        own = np.flatnonzero(samples.size == size)
        nearest = own[np.argmin(np.abs(np.log(samples.x[own]) - centre))]
        of_one_shot = ndtri(1 - TAIL) * spread[nearest] * np.sqrt(samples.kept[nearest])
        by_size[size] = float(abs(np.sum(limit.response[own] / spread[own])) * of_one_shot)
    margin, crossing_margin = (found.margin(samples) / found.misfit() for found in (limit, crossing))
    return ShotsEffect(margin, float(abs(limit.value - centre)), crossing_margin, by_size)


def _spanned(samples: Samples, estimates: list[_Estimate], ends: _Ends) -> _Ends:
    values = [found.value + sign * found.margin(samples) for found in estimates for sign in (-1, 1)]
    return min([*ends, *values]), max([*ends, *values])


def _scaling_law(samples: Samples, start: float) -> _Law:
    """Least squares in (log t, 1 / nu, b). The polynomial's coefficients are solved for at each step."""
    (y, spread), log_x, size = samples.log_odds(), np.log(samples.x), samples.size / samples.size.mean()
    degree = 1 if len(y) < 6 else 2 if len(y) < 12 else 3

    def polynomial(guess: Floats) -> tuple[Floats, Floats]:
        u = log_x - guess[0]
        design = np.vander((u + guess[2:].sum() * u**2) * size ** guess[1], degree + 1) / spread[:, None]
        coefficients = np.linalg.lstsq(design, y / spread)[0]
        return coefficients, design @ coefficients - y / spread

    count = 3 if len(y) >= 8 and len(set(log_x)) >= 4 else 2  # b needs points enough
    bounds = np.array([[start - 5, -4, -100], [start + 5, 4, 100]])[:, :count]
    best = scipy.optimize.least_squares(
        lambda guess: polynomial(guess)[1], [start, 0.7, 0.0][:count], bounds=bounds
    )
    estimate = _Estimate(
        best.x[0], np.linalg.pinv(best.jac)[0], float(2 * best.cost), len(y) - degree - 1 - count
    )
    return _Law(estimate, float(best.x[1]), float(polynomial(best.x)[0][-2]))


def _interpolated(samples: Samples, centre: float, slopes: Floats, drift: Floats | None) -> list[_Estimate]:
    """The crossing of curves with these slopes, or with `drift` its limit, for each way to interpolate.

    Curves that cross at centre + shift stand at a common height, less shift * slopes, at the centre.
    """
    y, spread = samples.log_odds()
    u = np.log(samples.x) - centre
    columns = np.array([-slopes, np.ones(len(slopes)), *([] if drift is None else [drift])]).T
    curves = [samples.size == size for size in samples.sizes()]
    estimates = []
    for along in (u, np.expm1(u)):
        # Powers of each curve's own, beside the columns that set its height at the centre.
        own = [curve * along**power for curve in curves for power in range(1, _degree(u[curve]) + 1)]
        design = np.column_stack([np.transpose(curves) @ columns, *own]) / spread[:, None]
        lengths = np.linalg.norm(design, axis=0).clip(min=1e-300)
        inverse = np.linalg.pinv(design / lengths) / lengths[:, None]
        solution = inverse @ (y / spread)
        chi2 = float(np.sum((design @ solution - y / spread) ** 2))
        estimates.append(_Estimate(centre + solution[0], inverse[0], chi2, len(y) - len(solution)))
    return estimates


def _degree(places: Floats) -> int:
    """Places that all but coincide count once, or their noise would set the slope between them."""
    count, last = 0, -np.inf
    for place in np.sort(places):
        if place >= last + np.ptp(places) / 16:
            count, last = count + 1, place
    return min(count - 1, 3 if count < 9 else 4)


def _spans(samples: Samples, centre: float) -> Mask:
    """The points of the curves that reach to both sides."""
    is_below = np.log(samples.x) <= centre
    return np.isin(samples.size, np.intersect1d(samples.size[is_below], samples.size[~is_below]))


def _is_coarse(samples: Samples, centre: float) -> bool:
    for size in samples.sizes():
        places = np.unique(samples.x[samples.size == size])
        is_below = np.log(places) <= centre
        if places[~is_below][0] > places[is_below][-1] * (COARSE if len(places) > 2 else STRAIGHT):
            return True
    return len(samples.sizes()) < 2


def _finer_grid(samples: Samples, centre: float) -> list[float]:
    """Strengths about the crossing, less those that every size has, or nearly."""
    wanted = [float(f"{np.exp(min(centre, 700)) * 1.12**step:.2g}") for step in range(-2, 3)]
    return [
        x for x in wanted if len(set(samples.size[np.abs(samples.x - x) < 0.03 * x])) < len(samples.sizes())
    ]


def _bracket(samples: Samples, direction: int) -> tuple[float, float, float]:
    """The logarithms of where a larger size is last clearly better, crosses, and is first clearly worse.

    They come in rising order, whichever way the noise grows.
    """
    if len(samples.sizes()) < 2:
        raise _NoCrossingError("The curves do not cross: there are no two sizes with errors.")
    places, slopes, errors = trends(samples, direction)
    better, worse = places[slopes < -SIGNIFICANT * errors], places[slopes > SIGNIFICANT * errors]
    if len(better) and (worse > better[0]).any():
        above = worse[worse > better[0]][0]
        below = better[better < above][-1]
        ends = np.isin(places, [below, above])
        found = direction * np.array([below, np.interp(0, slopes[ends], places[ends]), above])
        return float(found.min()), float(found[1]), float(found.max())
    stronger, weaker = ("higher values", "lower values")[::direction]
    if len(better) and not len(worse):
        end = f"{'up' if direction > 0 else 'down'} to {np.exp(direction * better[-1]):.3g}"
        raise _NoCrossingError(
            f"The curves do not cross: larger sizes are better {end}, and nowhere clearly worse. "
            f"Add stronger noise at {stronger}, or more shots."
        )
    if len(worse):
        finding = f"larger sizes are already worse at {np.exp(direction * worse[0]):.3g}"
        raise _NoCrossingError(
            f"The curves do not cross from below: {finding}. Add weaker noise at {weaker}, or more shots."
        )
    raise _NoCrossingError("The curves do not cross: no two sizes differ clearly. Add shots.")


def trends(samples: Samples, direction: int) -> tuple[Floats, Floats, Floats]:
    """At each strength that two curves span: the slope of the log-odds in size, and its standard error.

    A strength is given as `direction` times the logarithm of x, so the weakest noise is first.
    """
    (y, spread), log_x, size = (
        samples.log_odds(),
        direction * np.log(samples.x),
        samples.size / samples.size.max(),
    )
    curves = [np.flatnonzero(size == value) for value in np.unique(size)]
    curves = [curve[np.argsort(log_x[curve])] for curve in curves]
    found = []
    for place in np.unique(log_x):
        spanning = [curve for curve in curves if log_x[curve[0]] <= place <= log_x[curve[-1]]]
        if len(spanning) > 1:
            here = [np.array([np.interp(place, log_x[c], v[c]) for c in spanning]) for v in (size, y, spread)]
            _, slope, error = weighted_line(*here)
            found.append((place, slope, error))
    places, slopes, errors = np.reshape(found, (-1, 3)).T
    return places, slopes, errors


def _near(samples: Samples, crossing: float, window: float) -> Mask:
    log_x, size = np.log(samples.x), samples.size
    near: Mask = np.abs(log_x - crossing) <= np.log(window)
    for value in np.unique(size):
        places = np.unique(log_x[size == value])
        cut = np.searchsorted(places, crossing)
        closest = places[max(0, cut - NEAREST) : cut + NEAREST]
        # A second neighbour far from the crossing would bend the fit more than it steadies it.
        closest = closest[np.abs(closest - crossing) <= 2 * np.log(WINDOWS[0])]
        near |= (size == value) & np.isin(log_x, [*closest, *places[max(0, cut - 1) : cut + 1]])
    return near
