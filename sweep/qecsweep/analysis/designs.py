"""Which columns of a summary tell designs apart, and which are the conditions of their comparison."""

from collections.abc import Sequence

import pandas as pd

from qecsweep.analysis.families import (
    NAME_COLUMNS,
    ROUND_NAMES,
    is_size,
    numeric_parameters,
    parameters,
    strengths,
)
from qecsweep.columns import RECORDED, SOURCE
from qecsweep_kernels.errors import InputError, suggestion

Names = str | Sequence[str] | None


def named_columns(table: pd.DataFrame, names: Names, option: str) -> list[str]:
    listed = [name.strip() for name in names.split(",")] if isinstance(names, str) else list(names or ())
    known = [*NAME_COLUMNS, *parameters(table)]
    for name in (name for name in listed if name not in known):
        raise InputError(f"{option}: There is no parameter {name!r}. {suggestion(name, known)}")
    return list(dict.fromkeys(listed))


def designs_and_conditions(
    table: pd.DataFrame, by: list[str], over: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """By default, designs differ in all but noise strengths and sizes, or else in size, or else in anything.

    A column that the others decide, as a code decides its distance, is neither. But p always counts.
    """
    numeric, noise = numeric_parameters(table), strengths(table)
    names = [*NAME_COLUMNS, *sorted(parameters(table), key=numeric.__contains__)]
    keys = [*by, *over]
    for name in (name for name in names if name not in keys and table[name].nunique(dropna=False) > 1):
        if name == "p" or _count(table, [*keys, name]) > _count(table, keys):
            keys.append(name)
    free = [name for name in keys if name not in over]
    not_noise = [name for name in free if name not in noise]
    designs = [name for name in not_noise if not is_size(name) and name not in ROUND_NAMES]
    if SOURCE in designs and len(designs) > 1 and table[SOURCE].eq(RECORDED).any():
        designs.remove(SOURCE)  # or a simulation would win against the experiment's designs
    by = by or designs or not_noise or free
    return by, [name for name in free if name not in by]


def _count(table: pd.DataFrame, columns: list[str]) -> int:
    return len(table[columns].drop_duplicates()) if columns else 1
