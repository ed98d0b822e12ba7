"""Choosing the rows of a summary, and the rate that is read from them."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qecsweep.analysis import rates
from qecsweep.analysis.observable_counts import errors_by_observable
from qecsweep.columns import VARIED_KIND, VARIED_SCALE, parameter_columns
from qecsweep.inputs.expression import Expression
from qecsweep.inputs.values import positive_number
from qecsweep.statistics.intervals import Floats
from qecsweep.store.summary import load_summary
from qecsweep_kernels.errors import InputError, located, suggestion

Results = pd.DataFrame | str | os.PathLike[str]

# Columns that a RateUnit attaches, under names that no parameter of a grid can have.
ROUNDS, OBSERVABLES = "#rounds", "#observables"

_RATES = ("error_rate", "error_rate_low", "error_rate_high")
_NEEDED = (
    *("circuit", "decoder", "noise_model", "method", "in_config"),
    *("shots", "discards", "errors", "observable_errors", "custom_counts"),
    *("discard_rate", *_RATES),
)


def selected(results: Results, where: str | None = None, variants: bool = False) -> pd.DataFrame:
    """The rows with shots or a bound for which the condition holds.

    Rows that the last config does not cover may come from an older circuit under the same name. They are
    left out unless the condition speaks of `in_config`. Likewise a budget's variants and `budget_kind`.
    """
    with located("where"):
        condition = Expression(where) if where else None
    table = results if isinstance(results, pd.DataFrame) else load_summary(results)
    if missing := [name for name in _NEEDED if name not in table]:
        raise InputError(f"The table lacks the columns {', '.join(missing)}. Give whole rows of a summary.")
    if not (condition and "in_config" in condition.names) and not table["in_config"].all():
        warnings.warn(
            f"{(~table['in_config']).sum()} points that the last config does not cover are left out. "
            "To include them, select with the condition 'in_config or not in_config'.",
            stacklevel=3,
        )
        table = table[table["in_config"]]
    if VARIED_KIND in table and not (variants or (condition and VARIED_KIND in condition.names)):
        table = table[table[VARIED_KIND].isna()].drop(columns=[VARIED_KIND, VARIED_SCALE], errors="ignore")
    table = meeting(table, where)
    table = table[(table["shots"] > 0) | (table["error_rate_high"] - table["error_rate_low"] < 1)]
    if table.empty:
        raise InputError(f"No point {f'with {where} ' if where else ''}has any shots.")
    return table.reset_index(drop=True)


def meeting(table: pd.DataFrame, where: str | None) -> pd.DataFrame:
    if not where:
        return table
    with located("where"):
        (condition := Expression(where)).require(map(str, table.columns))
        return table[np.array([condition.holds(row) for row in records(table)], dtype=bool)]


def in_order(table: pd.DataFrame, sort: str | None) -> pd.DataFrame:
    """By names such as "p,-error_rate", where a minus puts the largest first."""
    if not sort:
        return table
    terms = [term.strip() for term in sort.split(",")]
    known = [str(name) for name in table if not table[name].map(pd.api.types.is_list_like).any()]
    names, rising = [term.removeprefix("-") for term in terms], [not term.startswith("-") for term in terms]
    for name in (name for name in names if name not in known):
        raise InputError(f"sort: There is no column {name!r} to sort by. {suggestion(name, known)}")
    return table.sort_values(names, ascending=rising, kind="stable")


def rate_columns(rows: pd.DataFrame) -> tuple[Floats, Floats, Floats]:
    """The rate and the ends of its interval. A row without a sampled error has the rate 0, and is a bound.

    The rate is NaN where nothing is known, as when no shot was kept.
    """
    rate, low, high = (rows[name].to_numpy(float, na_value=np.nan) for name in _RATES)
    return np.where(np.isnan(rate) & (high - low < 1), 0, rate), low, high


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows of Python values. A missing one is NaN, which every comparison takes."""
    filled = table.astype(object).where(table.notna(), np.nan)
    return [{str(name): value for name, value in row.items()} for row in filled.to_dict("records")]


@dataclass(frozen=True, slots=True)
class RateUnit:
    """Per kept shot, unless expressions in the parameters give the number of rounds or of observables."""

    per_round: str | int | None = None
    per_observable: str | int | None = None
    observable: str | int | None = None  # the one whose errors count, or "each"
    combine: str | None = None  # the column that tells two memories apart, if either's error counts

    def __str__(self) -> str:
        units = ["round"] * bool(self.per_round) + ["observable"] * bool(self.per_observable)
        per = f"per {' and '.join(units) or 'kept shot'}"
        of = f"of observable {self.observable} " * (self.observable not in (None, "each"))
        return of + per + f", either {self.combine}" * bool(self.combine)

    def attached(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with what `convert` needs."""
        counted = [_scored_observables(row) for row in records(table)]
        rounds = _evaluated("per-round", self.per_round, table) if self.per_round else 1
        observables = (
            _evaluated("per-observable", self.per_observable, table) if self.per_observable else counted
        )
        return table.assign(**{ROUNDS: rounds, OBSERVABLES: observables})

    def convert(self, rate: ArrayLike, rows: pd.DataFrame) -> Floats:
        return self.from_shots(rate, rows[ROUNDS].to_numpy(float), rows[OBSERVABLES].to_numpy(float))

    def restore(self, rate: ArrayLike, rows: pd.DataFrame) -> Floats:
        return self.to_shots(rate, rows[ROUNDS].to_numpy(float), rows[OBSERVABLES].to_numpy(float))

    def from_shots(self, rate: ArrayLike, rounds: ArrayLike, observables: ArrayLike) -> Floats:
        if self.per_observable:
            rate, observables = rates.per_observable(rate, observables), 1
        if self.per_round:
            return rates.per_round(rate, rounds, observables)
        return np.asarray(rate, dtype=float)

    def to_shots(self, rate: ArrayLike, rounds: ArrayLike, observables: ArrayLike) -> Floats:
        if self.per_round:
            rate = rates.per_round(rate, np.divide(1, rounds), 1 if self.per_observable else observables)
        if self.per_observable:
            rate = rates.per_observable(rate, np.divide(1, observables))
        return np.asarray(rate, dtype=float)

    def unsaturated(self, rows: pd.DataFrame) -> pd.DataFrame:
        if not self.per_round:
            return rows
        saturated = rates.is_saturated(rows["error_rate"], rows[OBSERVABLES])
        why = "their shots fail about as often as a coin toss, which leaves the rate per round open."
        if saturated.all():
            raise InputError(f"All points are saturated: {why} Leave out per-round, or add weaker noise.")
        if saturated.any():
            warnings.warn(
                f"{saturated.sum()} points are saturated: {why} "
                "They are left out; the rate per shot shows them.",
                stacklevel=3,
            )
        return rows[~saturated]


def _scored_observables(row: dict[str, Any]) -> int:
    """Where imported counts do not say, all that they have are taken to be scored."""
    scored = row.get("scored_observables", np.nan)
    return max(1, len(errors_by_observable(row)) if pd.isna(scored) else int(scored))


def _evaluated(option: str, text: str | int, table: pd.DataFrame) -> list[float]:
    with located(option):
        expression = Expression(str(text))
        expression.require([*parameter_columns(table), *expression.names.intersection(table.columns)])
        return [positive_number(expression(row)) for row in records(table)]
