"""Sorting a summary's rows into curves, and curves into families that differ only in size."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pandas.api.types import is_bool_dtype, is_float_dtype, is_numeric_dtype

from qecsweep.analysis.selection import OBSERVABLES, ROUNDS, records
from qecsweep.columns import parameter_columns
from qecsweep.inputs.file_names import parameters_in_name
from qecsweep_kernels.errors import InputError, suggestion

SIZE_NAMES = ("d", "distance", "d2", "L", "d1")
ROUND_NAMES = ("rounds", "r")
NAME_COLUMNS = ("circuit", "decoder", "noise_model", "method")
CODE_FACTS = ("n", "k", "rounds")  # that generators give, beside d
CODE_NAMES = ("code", "hx", "hz", "h1", "h2", "a", "b")  # generators' parameters that say which code it is


@dataclass(frozen=True, slots=True)
class Family:
    key: dict[str, Any]  # what tells it from the other families
    rows: pd.DataFrame

    def __str__(self) -> str:
        return described(self.key)


def described(values: dict[str, Any]) -> str:
    def term(name: str, value: Any) -> str:
        if name in ("circuit", "decoder", "method"):
            return str(value)
        if name == "noise_model":
            return str(value).partition(":")[0]
        return f"{name} = {value:g}" if isinstance(value, float) else f"{name} = {value}"

    return ", ".join(term(name, value) for name, value in values.items() if value != "")


def parameters(table: pd.DataFrame) -> list[str]:
    return [name for name in parameter_columns(table) if name not in (ROUNDS, OBSERVABLES)]


def is_size(name: str) -> bool:
    """Also as the last part of a name, as nested metadata gives code_d."""
    return name in SIZE_NAMES or name.endswith(("_d", "_distance"))


def numeric_parameters(table: pd.DataFrame) -> list[str]:
    return [
        name for name in parameters(table) if is_numeric_dtype(table[name]) and not is_bool_dtype(table[name])
    ]


def varying(table: pd.DataFrame) -> list[str]:
    """The numeric parameters with several values: p first, then other strengths, then whole numbers."""
    names = [name for name in numeric_parameters(table) if table[name].nunique() > 1]
    return sorted(names, key=lambda name: (name != "p", not is_float_dtype(table[name])))


def strengths(table: pd.DataFrame) -> list[str]:
    """The parameters that look like noise strengths, with those that vary in front."""
    names = dict.fromkeys([*varying(table), *numeric_parameters(table)])
    return [name for name in names if name == "p" or (is_float_dtype(table[name]) and not is_size(name))]


def checked_parameter(table: pd.DataFrame, name: str) -> str:
    if name not in (known := numeric_parameters(table)):
        raise InputError(f"There is no numeric parameter {name!r}. {suggestion(name, known)}")
    return name


def choose_axes(table: pd.DataFrame, x: str | None, size: str | None) -> tuple[str | None, str | None]:
    """The noise parameter and the size parameter, by default from their names and types."""
    candidates = [name for name in varying(table) if not _only_describes(table, name)]
    x, size = (name and checked_parameter(table, name) for name in (x, size))
    if x and x == size:
        raise InputError(f"{x!r} cannot be both the noise strength and the size.")
    usual = [name for name in (*SIZE_NAMES, *filter(is_size, candidates)) if name in candidates and name != x]
    preferred = [name for name in (*strengths(table), *usual, *candidates) if name in candidates]
    x = x or next((name for name in preferred if name != size), None)
    return x, size or next((name for name in usual if name != x), None)


def _only_describes(table: pd.DataFrame, name: str) -> bool:
    """Whether it is a fact of codes that their names tell apart, as n is of a list of generators."""
    if name not in CODE_FACTS:
        return False
    names = ["circuit", *(text for text in CODE_NAMES if text in table and table[text].dtype.kind == "O")]
    named = table.assign(circuit=[*map(without_parameters, table["circuit"])])
    return _count(named, [*names, name]) == _count(named, names)


def families(table: pd.DataFrame, x: str | None, size: str | None) -> list[Family]:
    """Split by all but x, the size, and what merely follows them, as rounds = 3 * d does."""
    table = table.assign(circuit=[*map(without_parameters, table["circuit"])])
    table = table.assign(decoder=_decoders_by_revision(table))
    if twins := table.duplicated([*NAME_COLUMNS, *parameters(table)], keep=False).sum():
        warnings.warn(
            f"{twins} points have the name and parameters of another, but a different circuit or settings. "
            "They are drawn as one curve, and fitted if they agree. To keep them apart, select by point_id.",
            stacklevel=1,
        )
    numeric = numeric_parameters(table)
    keys: list[str] = []
    texts = [name for name in parameters(table) if name not in numeric]
    for name in (*NAME_COLUMNS, *sorted(texts, key=CODE_NAMES.__contains__)):
        if name in CODE_NAMES and any(axis and _names_sizes(table, name, axis, keys) for axis in (size, x)):
            continue
        if _count(table, [*keys, name]) > _count(table, keys):
            keys.append(name)
    free = [name for name in numeric if name not in (x, size)]
    return [
        part for group in grouped(table, keys, sort=False) for part in _split(Family(*group), free, x, size)
    ]


def _decoders_by_revision(table: pd.DataFrame) -> "pd.Series[str]":
    """A decoder of which the table has several revisions is several decoders."""
    if (revisions := table.get("decoder_revision")) is None:
        return table["decoder"]
    names = table["decoder"]
    texts = revisions.map(lambda revision: "of 0.1" if pd.isna(revision) else f"revision {revision:g}")
    return names.mask(texts.groupby(names).transform("nunique") > 1, names + " " + texts)


def without_parameters(circuit: str) -> str:
    """A file name such as d=5,p=0.001 only repeats its parameters. Its folder, if given, does not."""
    folder, _, name = circuit.rpartition("/")
    return folder if parameters_in_name(name) else circuit


def _split(family: Family, names: list[str], x: str | None, size: str | None) -> Iterator[Family]:
    """By the parameter with the fewest values first, as others may follow the size only within its groups."""
    rows = family.rows
    counts = {name: rows[name].nunique(dropna=False) for name in names}
    for name in sorted((n for n in names if counts[n] > 1), key=lambda n: (counts[n], not is_size(n))):
        follows_size = size and _follows(rows, name, size, [])
        follows_x = x and _follows(rows, name, x, [size] if size else [])
        # Codes of two sizes may have one k, and rows from before a generator gave it have none.
        known = rows.dropna(subset=name)
        is_fact = name in CODE_FACTS and any(axis and _decides(known, axis, name) for axis in (size, x))
        if not (follows_size or follows_x or is_fact):
            others = [other for other in names if other != name]
            for key, part in grouped(rows, [name]):
                yield from _split(Family({**family.key, **key}, part), others, x, size)
            return
    yield family


def grouped(
    table: pd.DataFrame, keys: Sequence[str], sort: bool = True
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each group, with those of its keys' values that are not missing."""
    if not keys:
        yield {}, table
        return
    for _, rows in table.groupby(list(keys), dropna=False, sort=sort):
        (values,) = records(rows[list(keys)].head(1))
        yield {name: value for name, value in values.items() if pd.notna(value)}, rows


def _follows(table: pd.DataFrame, name: str, leader: str, within: list[str]) -> bool:
    together = _count(table, [*within, leader, name])
    return together == _count(table, [*within, leader]) == _count(table, [*within, name])


def _decides(table: pd.DataFrame, leader: str, name: str) -> bool:
    return _count(table, [leader, name]) == _count(table, [leader])


def _names_sizes(table: pd.DataFrame, name: str, axis: str, within: list[str]) -> bool:
    """Whether it has one value at each size, as code = ["bb72", "bb90"] has."""
    is_sized = is_size(axis) or axis == "n"
    return is_sized and _count(table, [*within, axis, name]) == _count(table, [*within, axis])


def _count(table: pd.DataFrame, columns: list[str]) -> int:
    return len(table[columns].drop_duplicates()) if columns else 1
