"""The summary: a row for each combination of the grid, derived from the ledger."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from qecsweep.columns import REVISIONS
from qecsweep.methods.direct import DIRECT
from qecsweep.methods.interface import Method
from qecsweep.points.point import Label
from qecsweep.scheduling.tally import Tally
from qecsweep.store.catalog import Catalog, Listing, read_catalog, stored_method
from qecsweep.store.failures import DamagedFileError
from qecsweep.store.folder import Folder, Location, open_folder
from qecsweep.store.ledger import SCHEMA, Ledger
from qecsweep.store.manifest import read_manifest

NAME = "summary.parquet"
_UNLISTED = Listing(Label("", {}, ""), stop=None, in_config=False)
_RATES = ("discard_rate", "error_rate", "error_rate_low", "error_rate_high")

Columns = dict[str, pa.Array]


def load_summary(location: Location) -> pd.DataFrame:
    """Up to date also during a run, and after one that was killed. Writes nothing."""
    folder = open_folder(location)
    read_manifest(folder)
    ledger = read_ledger(folder)
    return to_frame(summary_of(read_catalog(folder), ledger))


def read_ledger(folder: Folder) -> Ledger:
    """Without the lock, parts can be joined while they are read, and seem missing or repeated."""
    for _ in range(3):
        with suppress(FileNotFoundError, DamagedFileError):
            return Ledger(folder)
    return Ledger(folder)


def to_frame(summary: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = summary.to_pandas(maps_as_pydicts="strict")
    for name in summary.column_names:
        if pa.types.is_integer(summary[name].type) and summary[name].null_count:
            frame[name] = pd.array(summary[name].to_pylist(), dtype="Int64")
    return frame


def summary_of(catalog: Catalog, ledger: Ledger) -> pa.Table:
    unlisted = {
        key: replace(_UNLISTED, method=name) for key, name in ledger.methods.items() if key not in catalog
    }
    return summarize(catalog | unlisted, ledger.totals, ledger.evidence)


def summarize(catalog: Catalog, totals: Mapping[str, Tally], evidence: Mapping[str, Any]) -> pa.Table:
    ordered = sorted(catalog.items(), key=lambda item: not item[1].in_config)
    point_ids = [point_id for point_id, listing in ordered for _ in listing.labels]
    labels = [label for _, listing in ordered for label in listing.labels]
    listings = [catalog[point_id] for point_id in point_ids]
    methods = [stored_method(listing.method) for listing in listings]
    tallies = [totals.get(point_id) or Tally() for point_id in point_ids]
    found = [
        evidence.get(key) or method.no_evidence() for key, method in zip(point_ids, methods, strict=True)
    ]
    columns = {
        "point_id": pa.array(point_ids, pa.string()),
        **_label_columns(labels, listings),
        **_count_columns(tallies, methods),
        "scored_observables": pa.array([listing.scored_observables for listing in listings], pa.int64()),
        **_estimate_columns(methods, tallies, found),
        **_exp_val_columns(tallies),
        **{
            name: pa.array([getattr(listing, name) for listing in listings], pa.int64()) for name in REVISIONS
        },
        "seconds": pa.array([tally.seconds for tally in tallies], pa.float64()),
        "complete": pa.array([*map(_is_complete, listings, methods, tallies, found)], pa.bool_()),
        "in_config": pa.array([listing.in_config for listing in listings], pa.bool_()),
    }
    return pa.table(columns, metadata={"interval": interval_methods(method.name for method in methods)})


def interval_methods(methods: Iterable[str]) -> str:
    return " and ".join(stored_method(name).interval for name in sorted(set(methods) or {DIRECT.name}))


def _is_complete(listing: Listing, method: Method[Any], tally: Tally, evidence: object) -> bool:
    return listing.stop is None or method.is_complete(tally, evidence, listing.part.share(listing.stop))


def _label_columns(labels: Sequence[Label], listings: Sequence[Listing]) -> Columns:
    columns = {
        name: pa.array([getattr(label, name) for label in labels], pa.string())
        for name in ("circuit", "decoder", "noise_model")
    }
    columns["method"] = pa.array([listing.method for listing in listings], pa.string())
    # A parameter comes before a generator's fact of the same name.
    rows = [{**listing.code, **label.parameters} for label, listing in zip(labels, listings, strict=True)]
    for name in dict.fromkeys(
        name for row in (*(label.parameters for label in labels), *rows) for name in row
    ):
        columns[name] = _parameter_column([row.get(name) for row in rows])
    return columns


def _parameter_column(values: list[Any]) -> pa.Array:
    """Typed if one type holds every value exactly, and otherwise text."""
    kinds = {type(value) for value in values if value is not None}
    if len(kinds) == 1 or kinds == {int, float}:
        with suppress(pa.ArrowInvalid, OverflowError):
            return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _count_columns(tallies: Sequence[Tally], methods: Sequence[Method[Any]]) -> Columns:
    """Discards and errors from which no rate follows are null."""
    mislead = np.array([not method.counts_give_rates for method in methods], bool)
    columns = {
        name: pa.array(
            [getattr(tally.counts, name) for tally in tallies],
            SCHEMA.field(name).type,
            mask=mislead if name in ("discards", "errors") else None,
        )
        for name in ("shots", "discards", "errors", "observable_errors")
    }
    custom = [sorted(tally.counts.custom_counts.items()) for tally in tallies]
    return {**columns, "custom_counts": pa.array(custom, SCHEMA.field("custom_counts").type)}


def _estimate_columns(
    methods: Sequence[Method[Any]], tallies: Sequence[Tally], evidence: Sequence[object]
) -> Columns:
    """Each method fills its own rows. A column that only others have is null there."""
    columns: dict[str, list[Any]] = {name: [None] * len(tallies) for name in _RATES}
    for method in dict.fromkeys(methods):
        rows = [row for row, other in enumerate(methods) if other is method]
        estimates = method.estimates([tallies[row] for row in rows], [evidence[row] for row in rows])
        for name, values in estimates.items():
            column = columns.setdefault(name, [None] * len(tallies))
            for row, value in zip(rows, values, strict=True):
                column[row] = value
    if "effective_shots" in columns:  # shots that carry no weights count in full
        pairs = zip(columns["effective_shots"], tallies, strict=True)
        columns["effective_shots"] = [float(t.counts.shots if n is None else n) for n, t in pairs]
    arrays = {
        name: pa.array(values, pa.float64() if name in _RATES else None) for name, values in columns.items()
    }
    return {name: a.cast(pa.string()) if pa.types.is_null(a.type) else a for name, a in arrays.items()}


def _exp_val_columns(tallies: Sequence[Tally]) -> Columns:
    if not any(tally.counts.exp_val_sum for tally in tallies):
        return {}
    means, standard_errors = [], []
    with np.errstate(invalid="ignore", divide="ignore"):
        for tally in tallies:
            mean = np.array(tally.counts.exp_val_sum) / tally.kept
            variance = np.maximum(np.array(tally.counts.exp_val_square_sum) / tally.kept - mean**2, 0)
            means.append(mean)
            standard_errors.append(np.sqrt(variance / (tally.kept - 1)) if tally.kept > 1 else mean * np.nan)
    floats = pa.list_(pa.float64())
    return {"exp_val_mean": pa.array(means, floats), "exp_val_stderr": pa.array(standard_errors, floats)}
