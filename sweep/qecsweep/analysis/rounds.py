"""A memory experiment: each curve's error per round, their mean at each size, and its fall with size, Λ.

The arms of curves' intervals add in quadrature (Zou and Donner), but in full where curves share their shots.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from qecsweep.analysis import rates
from qecsweep.analysis.decay import Decay, Estimate, fit_decay
from qecsweep.analysis.families import (
    NAME_COLUMNS,
    ROUND_NAMES,
    checked_parameter,
    described,
    families,
    grouped,
    is_size,
    numeric_parameters,
    parameters,
    strengths,
    varying,
)
from qecsweep.analysis.selection import OBSERVABLES, RateUnit
from qecsweep.methods.registry import COUNTING_METHODS
from qecsweep.statistics.intervals import LEVEL, Floats
from qecsweep_kernels.errors import InputError, suggestion

AVERAGED_NAMES = ("basis", "b", "patch")


@dataclass(frozen=True, slots=True)
class Curve:
    key: dict[str, Any]  # what tells it from the others, but for its size
    size: float | None
    rows: pd.DataFrame
    decay: Decay | None
    note: str  # why it has no fit, or why that is unsure


@dataclass(frozen=True, slots=True)
class Study:
    rounds: str  # the parameters' names
    size: str | None
    curves: list[Curve]


def counts_rounds(table: pd.DataFrame) -> bool:
    """Whether the rounds are all that a curve could run along."""
    name = rounds_name(table)
    if name is None or set(strengths(table)) - {name} or not table["method"].isin(COUNTING_METHODS).all():
        return False
    sizes = [other for other in varying(table) if is_size(other)]
    return any(rows[name].nunique() > 1 for _, rows in grouped(table, sizes))


def study_of(table: pd.DataFrame, rounds: str | None, size: str | None, unit: RateUnit) -> Study:
    if unit.per_round or unit.per_observable or unit.combine:
        raise InputError(
            "A fit over rounds finds the rate per round, and averages memories with --over. "
            "Leave out per-round, per-observable and combine."
        )
    if not (rounds := rounds or rounds_name(table)):
        raise InputError("No parameter `rounds` has several values. Name the number of rounds with --rounds.")
    if not table["method"].isin(COUNTING_METHODS).all():
        raise InputError(
            "A fit over rounds needs counts of errors. Choose those with --where \"method == 'direct'\"."
        )
    sizes = [name for name in (*varying(table), *numeric_parameters(table)) if is_size(name)]
    rounds, size = checked_parameter(table, rounds), checked_parameter(table, size) if size else None
    size = size or next((name for name in sizes if name != rounds), None)
    if size == rounds:
        raise InputError(f"{size!r} cannot be both the number of rounds and the size.")
    table = table[table["shots"] > table["discards"]].dropna(subset=[rounds, *filter(None, [size])])
    if table.empty:
        raise InputError("Every shot was discarded.")
    curves = [
        Curve(family.key, key.get(size or ""), rows.sort_values(rounds), *_fitted(rows, rounds))
        for family in families(table, rounds, size)
        for key, rows in grouped(family.rows, [size] if size else [])
    ]
    return Study(rounds, size, curves)


def fit_rounds(
    table: pd.DataFrame,
    rounds: str | None,
    size: str | None,
    over: str | Sequence[str] | None,
    unit: RateUnit,
) -> list[dict[str, Any]]:
    """An entry for each family: the curves that differ only in size and in what is averaged over."""
    study, averaged = study_of(table, rounds, size, unit), _averaged(table, over)
    found: dict[tuple[tuple[str, Any], ...], list[Curve]] = {}
    for curve in study.curves:
        found.setdefault(tuple(item for item in curve.key.items() if item[0] not in averaged), []).append(
            curve
        )
    if not any(curve.rows[study.rounds].nunique() > 1 for curve in study.curves):
        raise InputError(
            f"No curve has two values of {study.rounds}, so preparation and readout cannot be told from the "
            "rounds. Run more, or convert each rate with --per-round."
        )
    return [{"family": dict(key), **_of_family(study, curves, averaged)} for key, curves in found.items()]


def _of_family(study: Study, curves: list[Curve], averaged: list[str]) -> dict[str, Any]:
    curves = sorted(curves, key=lambda curve: curve.size or 0)
    by_size: dict[float | None, list[Curve]] = {}
    for curve in curves:
        if curve.decay:
            by_size.setdefault(curve.size, []).append(curve)
    means = {
        size: mean_of([curve.decay.per_round for curve in own if curve.decay], _sharing(own))
        for size, own in by_size.items()
    }
    usable = {size: mean for size, mean in means.items() if size is not None and mean.value > 0}
    notes = [*dict.fromkeys(_notes(study, curves, averaged))]
    factor = None
    if len(usable) > 1:
        factor, bends = factor_of(usable)
        notes += ["The factor changes with size, which widens its interval. See each step's."] * bends
    elif study.size:
        notes.append(
            "A factor needs errors at two sizes. If another parameter parts them, name it in --over."
        )
    return {
        "rounds": study.rounds,
        "size": study.size,
        "over": [name for name in averaged if any(name in curve.key for curve in curves)],
        "curves": [_curve_entry(curve, averaged) for curve in curves],
        "sizes": [
            {"size": size, **_entry("error_per_round", mean), "curves": len(by_size[size])}
            for size, mean in means.items()
        ],
        "steps": [
            {"from": one, "to": other, **_entry("factor", factor_of({s: usable[s] for s in (one, other)})[0])}
            for one, other in pairwise(usable)
        ],
        **_entry("factor", factor),
        "note": " ".join(notes),
    }


def _sharing(curves: Sequence[Curve]) -> list[int]:
    """Equal for curves with a point in common, as simulations of patches with one circuit have."""
    groups, firsts = np.arange(len(curves)), dict[str, int]()
    for index, curve in enumerate(curves):
        for point_id in curve.rows.get("point_id", ()):
            groups[groups == groups[index]] = groups[firsts.setdefault(point_id, index)]
    return [*map(int, groups)]


def mean_of(estimates: Sequence[Estimate], groups: Sequence[int] | None = None) -> Estimate:
    """Estimates are independent, but for those with the same entry in `groups`."""
    values, lows, highs = _columns(estimates)
    total, count = float(values.sum()), len(values)
    down, up = (
        math.hypot(*np.bincount(groups or range(count), arms)) for arms in (values - lows, highs - values)
    )
    return Estimate(total / count, (total - down) / count, (total + up) / count)


def factor_of(by_size: dict[float, Estimate]) -> tuple[Estimate, bool]:
    """The fall from d to d + 2 along a line through the logarithms, and whether they bend away from it."""
    sizes = np.array([*by_size], float)
    with np.errstate(divide="ignore"):
        logs, lows, highs = np.log(_columns([*by_size.values()]).clip(0))
    below, above = logs - lows, highs - logs
    weights = (ndtri((1 + LEVEL) / 2) / above.clip(1e-12)) ** 2  # the lower arm may have no end
    offsets = sizes - np.average(sizes, weights=weights)
    terms = -2 * weights * offsets / (weights @ offsets**2)
    value = float(terms @ logs)
    down, up = (
        math.hypot(*(terms * np.where(terms > 0, one, other))[terms != 0])
        for one, other in ((below, above), (above, below))
    )
    misfit = weights @ (logs - np.average(logs, weights=weights) + value * offsets / 2) ** 2
    if bends := bool(len(sizes) > 2 and chdtrc(len(sizes) - 2, misfit) < 1 - LEVEL):
        steps = -2 * np.diff(logs) / np.diff(sizes)
        down, up = max(down, value - steps.min()), max(up, steps.max() - value)
    return Estimate(*(math.exp(x) if x < 700 else math.inf for x in (value, value - down, value + up))), bends


def _fitted(rows: pd.DataFrame, name: str) -> tuple[Decay | None, str]:
    rounds, errors, kept = (
        c.to_numpy(float) for c in (rows[name], rows["errors"], rows["shots"] - rows["discards"])
    )
    if rows[OBSERVABLES].nunique() > 1:
        return None, "has points with different numbers of observables"
    observables = int(rows[OBSERVABLES].iloc[0])
    if len(set(rounds)) < 2:
        return None, f"has one value of {name}"
    if len(set(rounds[rates.per_observable(rows["error_rate_high"], observables) < 0.5])) < 2:
        return None, "fails as often as a coin toss"
    decay = fit_decay(rounds, errors, kept, observables)
    return decay, "fits poorly, which widens its interval" * decay.fits_poorly


def _notes(study: Study, curves: list[Curve], averaged: list[str]) -> Iterator[str]:
    for curve in (curve for curve in curves if curve.note):
        key = {name: value for name, value in curve.key.items() if name in averaged}
        which = described({**({study.size: curve.size} if study.size else {}), **key})
        left_out = "" if curve.decay else ", and is left out"
        yield f"The curve {which + ' ' if which else ''}{curve.note}{left_out}."
    if any(
        curve.decay and curve.decay.fits_poorly and curve.rows[study.rounds].min() <= 1 for curve in curves
    ):
        yield f"A single round often behaves differently. To leave it out, add --where '{study.rounds} > 1'."


def _curve_entry(curve: Curve, averaged: list[str]) -> dict[str, Any]:
    decay = curve.decay
    return {
        "key": {name: value for name, value in curve.key.items() if name in averaged},
        "size": curve.size,
        "points": len(curve.rows),
        **_entry("error_per_round", decay.per_round if decay else None),
        **_entry("amplitude", decay.amplitude if decay else None),
        "chi2_per_dof": decay and decay.chi2_per_dof,
    }


def _entry(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    """JSON has no infinity, so an open end is None."""
    values = (estimate.value, estimate.low, estimate.high) if estimate else (math.inf,) * 3
    return {
        name + end: v if v < math.inf else None for end, v in zip(("", "_low", "_high"), values, strict=True)
    }


def _columns(estimates: Sequence[Estimate]) -> Floats:
    return np.array([(own.value, own.low, own.high) for own in estimates]).T


def rounds_name(table: pd.DataFrame) -> str | None:
    return next((name for name in ROUND_NAMES if name in varying(table)), None)


def _averaged(table: pd.DataFrame, over: str | Sequence[str] | None) -> list[str]:
    if over is None:
        # A bicycle code's second polynomial is b too.
        b_is_basis = "b" in table and set(table["b"].dropna().astype(str).str.upper()) <= {"X", "Y", "Z"}
        return [name for name in AVERAGED_NAMES if name != "b" or b_is_basis]
    names = [name.strip() for name in (over.split(",") if isinstance(over, str) else over) if name.strip()]
    known = [NAME_COLUMNS[0], *parameters(table)]
    for name in (name for name in names if name not in known):
        raise InputError(f"over: There is no parameter {name!r}. {suggestion(name, known)}")
    return names
