"""Rates other than that of any error in one circuit: of a single observable, and of two memories together."""

import warnings
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from qecsweep.analysis.families import NAME_COLUMNS, parameters, without_parameters
from qecsweep.analysis.observable_counts import errors_by_observable
from qecsweep.analysis.selection import OBSERVABLES, RateUnit, Results, rate_columns, records, selected
from qecsweep.inputs.values import whole_number
from qecsweep.statistics.intervals import Floats, exact_interval
from qecsweep_kernels.errors import InputError, located, suggestion

EACH = "each"


def chosen_rates(results: Results, where: str | None, unit: RateUnit) -> pd.DataFrame:
    """The selected rows with the rates that the unit asks for, still per shot."""
    table = selected(results, where)
    if unit.observable is not None:
        if unit.per_observable:
            raise InputError(
                "An observable's rate is measured. Leave out per-observable, which estimates it."
            )
        table = _of_observable(table, unit.observable)
    table = unit.attached(table)
    return _combined(table, unit.combine, unit) if unit.combine else table


def observable_rates(summary: pd.DataFrame) -> pd.DataFrame:
    """A row for each point and `observable`, with that one's own errors, rate and exact interval.

    Points that do not count errors by observable, as stratified ones do not, give no rows.
    """
    counts = [errors_by_observable(row) for row in records(summary)]
    rows = summary.iloc[np.repeat(np.arange(len(summary)), list(map(len, counts)))].reset_index(drop=True)
    errors = np.array([count for own in counts for count in own], np.int64)
    kept = (rows["shots"] - rows["discards"]).to_numpy(np.int64)
    low, high = exact_interval(errors, kept)
    if "observable" in rows:
        rows = rows.rename(columns={"observable": "observable_"})
    return rows.assign(
        observable=np.array([index for own in counts for index in range(len(own))], np.int64),
        errors=errors,
        error_rate=errors / np.where(kept > 0, kept, np.nan),
        error_rate_low=low,
        error_rate_high=high,
        scored_observables=1,
        custom_counts=np.full(len(rows), {}),
    )


def _of_observable(table: pd.DataFrame, choice: str | int) -> pd.DataFrame:
    rows = observable_rates(table)
    if rows.empty:
        raise InputError("No point counts errors by observable. Stratified and most imported points do not.")
    if choice != EACH:
        with located(f"observable ({EACH!r} or an index)"):
            rows = rows[rows["observable"] == whole_number(choice, 0, int(rows["observable"].max()))]
    if lacking := len(table) - int((rows["observable"] == rows["observable"].min()).sum()):
        warnings.warn(f"{lacking} points have no count of that observable, and are left out.", stacklevel=1)
    return rows.reset_index(drop=True)


def _combined(table: pd.DataFrame, name: str, unit: RateUnit) -> pd.DataFrame:
    """A row for each pair that differs only in `name`: the chance that either of the two fails."""
    if name not in (known := ["circuit", *parameters(table)]):
        raise InputError(f"combine: There is no parameter {name!r}. {suggestion(name, known)}")
    table = unit.unsaturated(table.assign(circuit=[*map(without_parameters, table["circuit"])]))
    first, second = (table.iloc[list(side)].reset_index(drop=True) for side in _pairs(table, name))
    rows = first.assign(
        **{n: _joined(first[n], second[n]) for n in {name, "circuit"}},
        errors=pd.array([None] * len(first), "Int64"),
        discard_rate=np.nan,
        custom_counts=np.full(len(first), {}),
    )
    if not unit.per_observable:
        rows[OBSERVABLES] = first[OBSERVABLES] + second[OBSERVABLES]
    # Each memory is converted by itself, as the two may be far apart; then the sum is converted back.
    ends = _either(*([unit.convert(end, side) for end in rate_columns(side)] for side in (first, second)))
    rate, low, high = (unit.restore(end, rows) for end in ends)
    is_bound = first["error_rate"].isna() & ~(second["error_rate"] > 0)
    is_bound |= second["error_rate"].isna() & ~(first["error_rate"] > 0)
    return rows.assign(error_rate=np.where(is_bound, np.nan, rate), error_rate_low=low, error_rate_high=high)


def _pairs(table: pd.DataFrame, name: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The positions of each pair's first rows, and of its second."""
    values = sorted(map(str, table[name].dropna().unique()))
    if len(values) != 2:
        raise InputError(
            f"combine: {name} has {len(values)} values, but needs two, such as X and Z. Choose with --where."
        )
    keys = [key for key in (*NAME_COLUMNS, *parameters(table)) if key != name]
    if table["circuit"].nunique() == 2 == len(table[[*{name, "circuit"}]].drop_duplicates()):
        keys = [key for key in keys if key != "circuit"]  # it only repeats the basis
    sides: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for position, row in enumerate(records(table)):
        if pd.notna(row[name]):
            own = sides[repr([row[key] for key in keys])]
            if own.setdefault(str(row[name]), position) != position:
                raise InputError("combine: Two points have the same name and parameters. Select by point_id.")
    pairs = [[own[value] for value in sorted(own)] for own in sides.values() if len(own) == 2]
    if not pairs:
        raise InputError(f"combine: No two points differ in {name} alone.")
    if unpaired := len(table) - 2 * len(pairs):
        warnings.warn(f"{unpaired} points lack a partner in {name}, and are left out.", stacklevel=1)
    first, second = zip(*pairs, strict=True)
    return first, second


def _joined(first: "pd.Series[Any]", second: "pd.Series[Any]") -> list[str]:
    return [one if one == other else f"{one} + {other}" for one, other in zip(first, second, strict=True)]


def _either(first: list[Floats], second: list[Floats]) -> tuple[Floats, Floats, Floats]:
    """From two independent rates with their intervals, whose arms add in quadrature (Zou and Donner).

    An arm from a bound with a certain part is no sampling error, so that part is added whole.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        rates, lows, highs = -np.log1p(-np.stack([first, second], axis=1).clip(max=1 - 1e-15))
    rates = np.maximum(rates, lows)
    total = rates.sum(axis=0)
    low, high = total - np.hypot(*(rates - lows)), total + np.hypot(*(highs - rates))
    is_known = np.isfinite(total)
    return (
        -np.expm1(-total),
        np.where(is_known, -np.expm1(-np.maximum(low, lows.sum(axis=0))), 0),
        np.where(is_known, -np.expm1(-high), 1),
    )
