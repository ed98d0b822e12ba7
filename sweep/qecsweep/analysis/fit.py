"""What a family of curves says: its threshold, its suppression factors, and the size that a target needs."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from qecsweep.analysis.families import (
    Family,
    choose_axes,
    families,
    is_size,
    numeric_parameters,
    strengths,
    varying,
)
from qecsweep.analysis.observables import chosen_rates
from qecsweep.analysis.pseudo_threshold import pseudo_thresholds
from qecsweep.analysis.qubits import QubitCount, qubit_counts
from qecsweep.analysis.rounds import counts_rounds, fit_rounds
from qecsweep.analysis.samples import Samples, of_one_parity, samples_of
from qecsweep.analysis.selection import RateUnit, Results
from qecsweep.analysis.suppression import fit_suppression
from qecsweep.analysis.threshold import METHOD, Threshold, fit_threshold
from qecsweep_kernels.errors import InputError

DEFAULT_TARGET = 1e-12
_RIVALS = (
    "Points with one name and the same parameters have different rates, so no curve is fitted through them. "
    "Choose among them with --where, by point_id or decoder_revision."
)


def fit(
    results: Results,
    *,
    x: str | None = None,
    size: str | None = None,
    where: str | None = None,
    per_round: str | int | None = None,
    per_observable: str | int | None = None,
    observable: str | int | None = None,
    combine: str | None = None,
    target: float = DEFAULT_TARGET,
    qubits: str | None = None,
    rounds: str | None = None,
    over: str | Sequence[str] | None = None,
) -> list[dict[str, Any]]:
    """Fit each family of curves in a summary or a results folder. The options are those of `qecsweep fit`.

    Where the curves do not cross, `threshold`, `low` and `high` are None. `note` says why, or else what
    the interval leaves out.

    With `rounds`, or where the rounds vary and there is no noise strength, it fits the error per round
    and its fall with size, `factor`, averaged over the parameters in `over`.
    """
    unit = RateUnit(per_round, per_observable, observable, combine)
    table = chosen_rates(results, where, unit)
    if x and (rounds or over is not None):
        raise InputError("A fit runs either over a noise strength or over rounds. Give x or rounds.")
    if rounds or over is not None or (not x and counts_rounds(table)):
        return fit_rounds(table, rounds, size, over, unit)
    x, size = fit_axes(table, x, size)
    return [
        {
            "family": family.key,
            **threshold_of(family.rows, x, size, unit),
            "pseudo_thresholds": pseudo_thresholds(samples_of(family.rows, x, size, unit))
            if x == "p"
            else [],
            "x": x,
            "size": size,
            "rate": str(unit),
            "method": METHOD,
            "sampling": family.rows["method"].iloc[0],
            "target": target,
            **tables,
        }
        for family, tables in extrapolations(results, table, x, size, unit, target, qubits)
    ]


def threshold_of(rows: pd.DataFrame, x: str, size: str, unit: RateUnit) -> dict[str, Any]:
    samples, left_out = _comparable(rows, x, size, unit)
    result = asdict(Threshold(note=_RIVALS) if samples.has_rivals() else fit_threshold(samples))
    del result["sensitivity"]
    return {**result, "note": " ".join(filter(None, [result["note"], left_out]))}


def extrapolations(
    results: Results,
    table: pd.DataFrame,
    x: str,
    size: str,
    unit: RateUnit,
    target: float,
    qubits: str | None,
) -> Iterator[tuple[Family, dict[str, list[dict[str, Any]]]]]:
    """Each family, with its lists `suppression` and `footprint`."""
    if not 0 < target < 1:
        raise InputError(f"target: {target} is not a rate between 0 and 1.")
    found = families(unit.unsaturated(table), x, size)
    counts = qubit_counts(results, [family.rows for family in found], size, qubits)
    for family, count in zip(found, counts, strict=True):
        yield family, _by_strength(_comparable(family.rows, x, size, unit)[0], target, count)


def fit_axes(table: pd.DataFrame, x: str | None, size: str | None) -> tuple[str, str]:
    numeric = numeric_parameters(table)
    sizes = [name for name in (*varying(table), *numeric) if is_size(name) and name != x]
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


def _comparable(rows: pd.DataFrame, x: str, size: str, unit: RateUnit) -> tuple[Samples, str]:
    """Parity matters in a distance, but not in another size, such as a number of qubits."""
    samples = samples_of(rows, x, size, unit)
    return of_one_parity(samples, size) if is_size(size) else (samples, "")


def _by_strength(samples: Samples, target: float, count: QubitCount) -> dict[str, list[dict[str, Any]]]:
    suppression, footprint = [], []
    for x in np.unique(samples.x).tolist():
        here = samples[samples.x == x]
        if len(here.sizes()) > 1 and not here.has_rivals():
            factor, needed = fit_suppression(here, target)
            if factor:
                suppression.append({"x": x, **asdict(factor), "distance": needed.distance})
            sizes = {"": needed.distance, "_low": needed.distance_low, "_high": needed.distance_high}
            qubits = {f"qubits{end}": size and count(size) for end, size in sizes.items()}
            footprint.append({"x": x, **asdict(needed), **qubits})
    return {"suppression": suppression, "footprint": footprint}
