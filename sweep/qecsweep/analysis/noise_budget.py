"""Each kind of noise's share of a point's error rate, and of the 1 / Λ of points that differ in size."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from qecsweep.analysis.budget import Budgets
from qecsweep.analysis.families import (
    NAME_COLUMNS,
    checked_parameter,
    described,
    families,
    grouped,
    is_size,
    varying,
)
from qecsweep.analysis.samples import TAIL, listed
from qecsweep.analysis.selection import Results, records, selected
from qecsweep.analysis.sensitivity import Slopes, differenced_slopes, error_rate_slopes, suppression_slopes
from qecsweep.columns import VARIED_KIND, VARIED_SCALE, parameter_columns
from qecsweep.methods.registry import METHODS
from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG
from qecsweep_kernels.circuit.model import written
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.stratified.faults import counted_faults
from qecsweep_kernels.sampler.program import Program

ERROR_RATE, SUPPRESSION = "error rate", "1/Λ"
COLUMNS = (
    "of",
    "label",
    "point_id",
    "kind",
    "share",
    "share_low",
    "share_high",
    "slope",
    "slope_low",
    "slope_high",
)

Variants = dict[str, pd.DataFrame]  # by the id of the point that they vary


@dataclass(frozen=True, slots=True)
class _Subject:
    of: str
    label: str
    point_id: str | None
    slopes: Slopes
    is_partial: bool  # some of its noise has no slope


def noise_budget(folder: Results, *, where: str | None = None, size: str | None = None) -> pd.DataFrame:
    """A row for each kind of noise in each point's error rate, and in each family's 1/Λ.

    `slope` is the derivative of that quantity's logarithm in the logarithm of the kind's strength, and
    `share` is its part of the sum of those. Both have 95% intervals.
    """
    return budget_table(*budgeted_points(folder, where), size)


def budgeted_points(results: Results, where: str | None) -> tuple[pd.DataFrame, Variants, Budgets | None]:
    """The points that have a budget, their variants, and the shots of stratified ones."""
    table = selected(results, where, variants=True)
    variants: Variants = {}
    if VARIED_KIND in table:
        every, table = table, table[table[VARIED_KIND].isna()].drop(columns=[VARIED_KIND, VARIED_SCALE])
        groups = (rows for _, rows in grouped(every, [*NAME_COLUMNS, *parameter_columns(table)]))
        for rows in groups:
            own = rows[rows[VARIED_KIND].notna()]
            variants |= dict.fromkeys(rows.drop(own.index)["point_id"], own) if len(own) else {}
    replayed = [row["point_id"] for row in records(table) if METHODS[row["method"]].has_error_budget]
    table = table[table["point_id"].isin([*variants, *replayed])]
    if table.empty:
        raise InputError(
            'No point is stratified. Run with method = "stratified", or with budget = true under [noise].'
        )
    if not isinstance(results, pd.DataFrame):
        return table, variants, Budgets(results, replayed) if replayed else None
    if not variants.keys() >= {*replayed}:
        raise InputError("This budget replays stored shots. Give the results folder, not its summary.")
    return table, variants, None


def budget_table(
    table: pd.DataFrame, variants: Variants, budgets: Budgets | None, size: str | None = None
) -> pd.DataFrame:
    size = checked_parameter(table, size) if size else next(filter(is_size, varying(table)), None)
    found = {key: differenced_slopes(rows) for key, rows in variants.items()}
    partial: set[str] = set()
    if budgets:
        replayed = [key for key in table[table["error_rate"] > 0]["point_id"] if key not in variants]
        found |= {key: error_rate_slopes(budgets, key) for key in replayed}
        partial = {key for key in replayed if _has_uncounted_noise(budgets.program(key))}
        if partial:
            warnings.warn(
                "Rotations and noise of probability 1/2 or more are no faults, and have no slope here. So no "
                "share is known. Run with budget = true under [noise] to get them.",
                stacklevel=1,
            )
    slopes = {key: each for key, each in found.items() if each}
    if lacking := len(table) - len(slopes):
        warnings.warn(
            f"{lacking} points have too few errors for a budget by kind of noise. Add shots.", stacklevel=1
        )
    subjects = []
    for family in families(table, None, size):
        rows = family.rows[family.rows["point_id"].isin(slopes)]
        for key, same_size in grouped(rows, [size] if size else []):
            label = described({**family.key, **key})
            subjects += [
                _Subject(ERROR_RATE, label, each, slopes[each], each in partial)
                for each in same_size["point_id"]
            ]
        if size:
            by_size = _of_one_parity(
                {row[size]: slopes[row["point_id"]] for row in records(rows.dropna(subset=size))}
            )
            if len(by_size) > 1:
                label = described({**family.key, size: listed(sorted(by_size))})
                subjects.append(
                    _Subject(
                        SUPPRESSION,
                        label,
                        None,
                        suppression_slopes(by_size),
                        bool(partial & {*rows["point_id"]}),
                    )
                )
    return pd.DataFrame([row for subject in subjects for row in _rows(subject)], columns=[*COLUMNS])


def _has_uncounted_noise(program: Program) -> bool:
    is_coherent = any(instruction.tag == COHERENT_NOISE_TAG for instruction in written(program.task.circuit))
    return is_coherent or bool(counted_faults(program).rates.deciding)


def _of_one_parity(by_size: dict[float, Slopes]) -> dict[float, Slopes]:
    parities = ({size: slopes for size, slopes in by_size.items() if size % 2 == rest} for rest in (1, 0))
    return max(parities, key=len)


def _rows(subject: _Subject) -> list[tuple[object, ...]]:
    """Greatest first. Shares have Fieller's interval, and are NaN unless the sum is whole and above 0."""
    values, covariance, z = subject.slopes.values, subject.slopes.covariance, ndtri(1 - TAIL)
    total, margins = values.sum(), z * np.sqrt(np.diag(covariance))
    shares = np.full((3, len(values)), np.nan)
    if not subject.is_partial and total > 0 and (a := total**2 - z**2 * covariance.sum()) > 0:
        b, c = values * total - z**2 * covariance.sum(axis=1), values**2 - margins**2
        root = np.sqrt(np.maximum(b**2 - a * c, 0))
        shares = np.array([values / total, (b - root) / a, (b + root) / a])
    numbers = np.vstack([shares, values, values - margins, values + margins]).T
    head = subject.of, subject.label, subject.point_id
    return [(*head, subject.slopes.kinds[index], *numbers[index]) for index in np.argsort(-values)]
