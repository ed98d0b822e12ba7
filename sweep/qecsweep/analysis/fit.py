"""What a family of curves says: its threshold, its suppression factors, and the size that a target needs."""

import math
import warnings
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_expit, logit, ndtri

from qecsweep.analysis.families import (
    SIZE_NAMES,
    choose_axes,
    families,
    grouped,
    numeric_parameters,
    strengths,
    varying,
)
from qecsweep.analysis.selection import RateUnit, Results, selected
from qecsweep.analysis.threshold import (
    METHOD,
    NoCrossingError,
    Samples,
    Threshold,
    fit_threshold,
    weighted_line,
)
from qecsweep.statistics.intervals import LEVEL, Floats
from qecsweep_kernels.errors import InputError

_SPREAD_OF_ONE_ERROR = 1.4  # its interval runs from 0.025 to 5.6


def fit(
    results: Results,
    *,
    x: str | None = None,
    size: str | None = None,
    where: str | None = None,
    per_round: str | int | None = None,
    per_observable: str | int | None = None,
    target: float = 1e-12,
) -> list[dict[str, Any]]:
    """Fit each family of curves in a summary or a results folder. The options are those of `qecsweep fit`.

    Where the curves do not cross, `threshold`, `low` and `high` are None and `note` says why.
    """
    if not 0 < target < 1:
        raise InputError(f"target: {target} is not a rate between 0 and 1.")
    unit = RateUnit(per_round, per_observable)
    table = unit.attached(selected(results, where))
    x, size = _axes(table, x, size)
    return [
        {
            "family": family.key,
            **threshold_of(family.rows, x, size, unit),
            "x": x,
            "size": size,
            "rate": str(unit),
            "method": METHOD,
            "sampling": family.rows["method"].iloc[0],
            "target": target,
            "suppression": [
                {"x": key[x], **_suppression(samples, target)}
                for key, rows in grouped(family.rows.dropna(subset=x), [x])
                if len(set((samples := _samples(rows, x, size, unit)).size)) > 1
            ],
        }
        for family in families(unit.unsaturated(table), x, size)
    ]


def threshold_of(rows: pd.DataFrame, x: str, size: str, unit: RateUnit) -> dict[str, Any]:
    try:
        return {**asdict(fit_threshold(_samples(rows, x, size, unit))), "note": ""}
    except NoCrossingError as reason:
        return {**dict.fromkeys(field.name for field in fields(Threshold)), "note": str(reason)}


def _axes(table: pd.DataFrame, x: str | None, size: str | None) -> tuple[str, str]:
    numeric = numeric_parameters(table)
    sizes = [name for name in (*varying(table), *numeric) if name in SIZE_NAMES and name != x]
    size = size or next(iter(sizes), None)
    x = x or next((name for name in strengths(table) if name != size), None)
    x, size = choose_axes(table, x, size) if x and size else (None, None)
    if x is None or size is None:
        raise InputError(
            "A fit needs a noise strength and a code size, and the numeric parameters are: "
            f"{', '.join(numeric) or 'none'}. "
            "Name them with --x and --size. Circuit files bring a size in names such as d=5.stim."
        )
    return x, size


def _samples(rows: pd.DataFrame, x: str, size: str, unit: RateUnit) -> Samples:
    rows = rows.dropna(subset=[x, size])
    rows = rows[(rows["error_rate"] > 0) & (rows[x] > 0) & (rows[size] > 0)]
    if (rows["method"] == "stratified").any():
        rows = _resolved(rows)
        errors, kept = _equivalent_counts(rows)
        groups = rows.groupby("shot_group").indices.values() if "shot_group" in rows else ()
        sharing = [np.asarray(points) for points in groups if len(points) > 1]
    else:
        sharing = []
        errors, kept = rows["errors"].to_numpy(float), (rows["shots"] - rows["discards"]).to_numpy(float)
    return Samples(
        x=rows[x].to_numpy(float),
        size=rows[size].to_numpy(float),
        errors=errors,
        kept=kept,
        convert=lambda rate: unit.convert(rate, rows),
        sharing=sharing,
    )


def _resolved(rows: pd.DataFrame) -> pd.DataFrame:
    """A fit can weigh no point less than one with a single error, so it takes none that is less sure."""
    is_vague = _spread(rows) > _SPREAD_OF_ONE_ERROR
    if is_vague.any():
        warnings.warn(
            "Stratified points whose intervals are wider than that of a single error are left out of the "
            "fit. Add shots.",
            stacklevel=1,
        )
    return rows[~is_vague]


def _spread(rows: pd.DataFrame) -> Floats:
    """The standard error of the log-odds that each row's interval stands for."""
    low, high = (logit(_clipped(rows[f"error_rate_{end}"])) for end in ("low", "high"))
    return np.asarray((high - low) / (2 * ndtri((1 + LEVEL) / 2)))


def _clipped(rates: "pd.Series[float]") -> Floats:
    return rates.to_numpy(float).clip(1e-200, 1 - 1e-9)


def _equivalent_counts(rows: pd.DataFrame) -> tuple[Floats, Floats]:
    """The errors and kept shots that would give stratified rows' rates, with intervals as wide."""
    rate, spread = _clipped(rows["error_rate"]), _spread(rows).clip(1e-4, 1)
    wrong = 1 / (spread**2 * (1 - rate))
    return wrong - 0.5, wrong / rate - 1  # a fit adds half a shot to each side


def _suppression(samples: Samples, target: float) -> dict[str, float | int | None]:
    """The factor by which the rate falls when the size grows by 2, from a line through its logarithm."""
    log_odds, spread = samples.measured()
    log_rate = log_expit(log_odds)
    spread = spread * np.exp(log_expit(-log_odds))
    slope, intercept, error = weighted_line(samples.size, log_rate, spread)
    misfit = np.sum(((intercept + slope * samples.size - log_rate) / spread) ** 2) / max(1, len(spread) - 2)
    margin = ndtri((1 + LEVEL) / 2) * error * math.sqrt(max(1, misfit))
    factor, low, high = (math.exp(min(700, -2 * value)) for value in (slope, slope + margin, slope - margin))
    distance = None
    if low > 1:
        step = 2 if len(set(samples.size % 2)) == 1 else 1
        least = int(samples.size.min())
        distance = least + step * max(0, math.ceil(((math.log(target) - intercept) / slope - least) / step))
    return {"factor": factor, "low": low, "high": high, "distance": distance}
