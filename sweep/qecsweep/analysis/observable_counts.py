"""A row's errors by observable: as they were sampled, or as sinter's custom counts hold them."""

import re
from typing import Any

import pandas as pd

from qecsweep_kernels.circuit.limits import MAX_OBSERVABLES
from qecsweep_kernels.estimators.scoring.scorer import COMBINATION

_ERRORS, _SHOTS = "errors_of_L", "shots_by_observable"


def as_custom_counts(row: dict[str, Any]) -> dict[str, int]:
    """They name their shots, as a file may later be summed with one that lacks them."""
    counts = {f"{_ERRORS}{index}": int(count) for index, count in enumerate(row["observable_errors"])}
    return counts and {**counts, _SHOTS: row["shots"]}


def errors_by_observable(row: dict[str, Any]) -> list[int]:
    """Empty unless all of its shots were counted so."""
    if pd.isna(row["errors"]):
        return []
    if len(row["observable_errors"]):
        return list(row["observable_errors"])
    custom = dict(row["custom_counts"])
    if custom.get(_SHOTS) == row["shots"]:
        indices = [int(found[1]) for key in custom if (found := re.fullmatch(rf"{_ERRORS}(\d{{1,9}})", key))]
        width = min(max(indices, default=-1) + 1, MAX_OBSERVABLES)
        return [custom.get(f"{_ERRORS}{index}", 0) for index in range(width)]
    masks = {key[len(COMBINATION) :]: n for key, n in custom.items() if key.startswith(COMBINATION)}
    width = max(map(len, masks), default=0) if sum(masks.values()) == row["errors"] else 0
    return [sum(n for mask, n in masks.items() if mask[index : index + 1] == "E") for index in range(width)]
