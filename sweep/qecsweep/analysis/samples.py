"""A summary's rows as the counts that a fit weighs.

Invariant: a row that rests on no sampled error has no errors here, so a fit can use it only as a bound.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, gammaincinv, logit

from qecsweep.analysis import rates
from qecsweep.analysis.selection import OBSERVABLES, ROUNDS, RateUnit, rate_columns
from qecsweep.methods.registry import COUNTING_METHODS
from qecsweep.statistics.intervals import LEVEL, Floats

TAIL = (1 - LEVEL) / 2
MOST_ERRORS = 1e8  # no law that is fitted here holds to better than 1e-4
PINNED = 1.1  # bounds within this factor of each other, as from enumeration, are as good as a measurement
LEAST_RATE = 1e-200

Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Samples:
    """Each array has an entry per point. Counts are per kept shot, and `unit` is that of the fit."""

    x: Floats
    size: Floats
    errors: Floats
    kept: Floats
    floor: Floats  # of a point without errors: the rate that is certain, beyond which none was seen
    group: NDArray[np.intp]  # equal for points that were estimated from the same shots
    rounds: Floats
    observables: Floats
    unit: RateUnit

    @staticmethod
    def counted(rows: Sequence[tuple[float, float, int, int]]) -> "Samples":
        """Of independent points, each given as x, size, errors and kept shots."""
        x, size, errors, kept = np.array(rows, float).reshape(-1, 4).T
        ones = np.ones(len(rows))
        return Samples(x, size, errors, kept, 0 * ones, np.arange(len(rows)), ones, ones, RateUnit())

    def __getitem__(self, chosen: Mask) -> "Samples":
        arrays = {name: getattr(self, name)[chosen] for name in self.__slots__ if name != "unit"}
        return replace(self, **arrays)

    def sizes(self) -> Floats:
        return np.unique(self.size)

    def measured(self) -> "Samples":
        return self[self.errors > 0]

    def direction(self) -> int:
        """1 if the noise grows with x, and -1 if the curves clearly fall, as with a coherence time."""
        samples = self[(self.x > 0) & (self.kept > 0)]
        (y, spread), log_x = samples.log_odds(), np.log(samples.x)
        curves = [samples.size == size for size in samples.sizes()]
        lines = [weighted_line(log_x[own], y[own], spread[own]) for own in curves if np.ptp(log_x[own])]
        return -1 if sum(slope / error for _, slope, error in lines) < -3 * len(lines) ** 0.5 else 1

    def to_unit(self, per_shot: ArrayLike) -> Floats:
        return self.unit.from_shots(per_shot, self.rounds, self.observables)

    def to_shots(self, rate: ArrayLike) -> Floats:
        return self.unit.to_shots(rate, self.rounds, self.observables)

    def has_rivals(self) -> bool:
        """Whether two points at one place have clearly different rates, and so cannot lie on one curve."""
        y, spread = self.log_odds()
        ends = pd.DataFrame({"low": y - 3 * spread, "high": y + 3 * spread}).groupby([self.x, self.size])
        return bool((ends["low"].max() > ends["high"].min()).any())

    def rate_of_each_observable(self) -> Floats:
        return rates.per_observable(self.errors / self.kept, self.observables)

    def log_odds(self) -> tuple[Floats, Floats]:
        """Of an error in the unit of the fit, and their standard errors."""
        wrong, right = self.errors + 0.5, self.kept - self.errors + 0.5
        step = 0.01 * np.sqrt(1 / wrong + 1 / right)
        below, middle, above = (
            logit(inside(self.to_unit(expit(np.log(wrong / right) + shift)))) for shift in (-step, 0, step)
        )
        return middle, np.maximum((above - below) / 0.02, MOST_ERRORS**-0.5)


def inside(rate: ArrayLike) -> Floats:
    """Kept off 0 and 1, so that its logarithm and log-odds are finite."""
    return np.asarray(rate, dtype=float).clip(LEAST_RATE, 1 - 1e-12)


def samples_of(rows: pd.DataFrame, x: str, size: str, unit: RateUnit) -> Samples:
    rows = rows.dropna(subset=[x, size])
    _, low, high = rate_columns(rows)
    rows = rows[(rows[size] > 0).to_numpy(bool) & (high > 0) & (high - low < 1)]
    errors, shots, discards = (
        rows[name].to_numpy(float, na_value=np.nan) for name in ("errors", "shots", "discards")
    )
    is_counted = rows["method"].isin(COUNTING_METHODS).to_numpy() & np.isfinite(errors)
    counts = np.array([errors, shots - discards, np.zeros(len(rows))])
    counts[:, ~is_counted] = _equivalent_counts(*rate_columns(rows[~is_counted]))
    errors, kept, floor = counts
    scale = MOST_ERRORS / np.maximum(errors, MOST_ERRORS)
    return Samples(
        x=rows[x].to_numpy(float),
        size=rows[size].to_numpy(float),
        errors=errors * scale,
        kept=np.maximum(kept, errors) * scale,
        floor=floor,
        group=_groups(rows),
        rounds=rows[ROUNDS].to_numpy(float),
        observables=rows[OBSERVABLES].to_numpy(float),
        unit=unit,
    )


def of_one_parity(samples: Samples, size: str) -> tuple[Samples, str]:
    """An even distance corrects no more faults than the odd one below it, so no one curve runs through both.

    The parity with more sizes is kept. The text says what was left out.
    """
    odd, even = (samples[samples.size % 2 == rest] for rest in (1, 0))
    if len(odd.size) + len(even.size) < len(samples.size) or not (len(odd.size) and len(even.size)):
        return samples, ""
    chosen = max(odd, even, key=lambda part: (len(part.measured().sizes()), len(part.sizes())))
    left_out = listed(np.setdiff1d(samples.size, chosen.size))
    return chosen, (
        f"Odd and even sizes follow different curves, so the fit leaves out {size} = {left_out}. "
        f"Choose the parity with --where '{size} % 2 == {int(chosen is even):d}'."
    )


def weighted_line(x: Floats, y: Floats, spread: Floats) -> tuple[float, float, float]:
    """The weighted mean of x, the slope, and the slope's standard error."""
    weights = spread**-2.0
    middle = np.average(x, weights=weights)
    leverage = max(np.sum(weights * (x - middle) ** 2), 1e-300)
    slope = np.sum(weights * (x - middle) * (y - np.average(y, weights=weights))) / leverage
    return float(middle), float(slope), float(leverage**-0.5)


def listed(numbers: Sequence[float] | Floats) -> str:
    return ", ".join(f"{number:g}" for number in numbers)


def _groups(rows: pd.DataFrame) -> NDArray[np.intp]:
    """Rows share shots if they are one point, or of one `shot_group`."""
    groups = np.arange(len(rows))
    for name in (name for name in ("point_id", "shot_group") if name in rows):
        shared = pd.factorize(rows[name])[0]
        groups = np.where(shared < 0, groups, shared + groups.max(initial=0) + 1)
    return groups


def _equivalent_counts(rate: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """The errors, kept shots and floor that would give these estimates, with intervals as wide."""
    counts, widths = _widths_of_counts()
    width = logit(inside(high)) - logit(inside(low))
    is_vague = (rate > 0) & (width > 1.01 * widths[-1])
    if is_vague.any():
        warnings.warn(
            "Points whose intervals are wider than that of a single error enter the fit only as bounds. "
            "Add shots.",
            stacklevel=1,
        )
    is_pinned = ~(rate > 0) & (high <= PINNED * low)
    is_measured = ((rate > 0) & ~is_vague) | is_pinned
    rate = inside(np.where(is_pinned, (low + high) / 2, rate))
    errors = np.exp(np.interp(np.log(np.maximum(width, widths[0])), np.log(widths), np.log(counts))) / (
        1 - rate
    )
    return (
        np.where(is_measured, errors, 0),
        np.where(is_measured, errors / rate, np.log(TAIL) / np.log1p(-inside(high - low))),
        np.where(is_measured, 0, low),
    )


@cache
def _widths_of_counts() -> tuple[Floats, Floats]:
    """Counts, falling, and the logarithm of the ratio of the ends of each one's exact interval."""
    counts = np.geomspace(MOST_ERRORS, 1, 200)
    return counts, np.log(gammaincinv(counts + 1, 1 - TAIL) / gammaincinv(counts, TAIL))
