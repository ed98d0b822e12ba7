"""The summary: a row for each point, derived from the ledger."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from qecsweep.analysis.intervals import METHOD, exact_interval
from qecsweep.config.point import Label
from qecsweep.store.catalog import Catalog, Listing, read_catalog
from qecsweep.store.errors import DamagedFileError
from qecsweep.store.folder import Folder, Location, open_folder
from qecsweep.store.ledger import SCHEMA, Ledger
from qecsweep.store.manifest import read_manifest
from qecsweep.store.tally import Tally

NAME = "summary.parquet"
_UNLISTED = Listing(Label("", {}, ""), stop=None, in_config=False)

Columns = dict[str, pa.Array]


def load_summary(location: Location) -> pd.DataFrame:
    """Up to date also during a run, and after one that was killed. Writes nothing."""
    folder = open_folder(location)
    read_manifest(folder)
    ledger = read_ledger(folder)
    return to_frame(summarize(read_catalog(folder), ledger.totals))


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


def summarize(catalog: Catalog, totals: Mapping[str, Tally]) -> pa.Table:
    point_ids = sorted({**catalog, **totals}, key=lambda key: not catalog.get(key, _UNLISTED).in_config)
    listings = [catalog.get(point_id, _UNLISTED) for point_id in point_ids]
    tallies = [totals.get(point_id, Tally()) for point_id in point_ids]
    complete = [
        listing.stop is None or tally.meets(listing.stop)
        for listing, tally in zip(listings, tallies, strict=True)
    ]
    columns = {
        "point_id": pa.array(point_ids, pa.string()),
        **_label_columns(listings),
        **_count_columns(tallies),
        **_rate_columns(tallies),
        **_exp_val_columns(tallies),
        "seconds": pa.array([tally.seconds for tally in tallies], pa.float64()),
        "complete": pa.array(complete, pa.bool_()),
        "in_config": pa.array([listing.in_config for listing in listings], pa.bool_()),
    }
    return pa.table(columns, metadata={"interval": METHOD})


def _label_columns(listings: Sequence[Listing]) -> Columns:
    labels = [listing.label for listing in listings]
    columns = {
        name: pa.array([getattr(label, name) for label in labels], pa.string())
        for name in ("circuit", "decoder", "noise_model")
    }
    columns["method"] = pa.array([listing.method for listing in listings], pa.string())
    for name in dict.fromkeys(name for label in labels for name in label.parameters):
        columns[name] = _parameter_column([label.parameters.get(name) for label in labels])
    return columns


def _parameter_column(values: list[Any]) -> pa.Array:
    """Typed if one type holds every value exactly, and otherwise text."""
    kinds = {type(value) for value in values if value is not None}
    if len(kinds) == 1 or kinds == {int, float}:
        with suppress(pa.ArrowInvalid, OverflowError):
            return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _count_columns(tallies: Sequence[Tally]) -> Columns:
    columns = {
        name: pa.array([getattr(tally.counts, name) for tally in tallies], SCHEMA.field(name).type)
        for name in ("shots", "discards", "errors", "observable_errors")
    }
    custom = [sorted(tally.counts.custom_counts.items()) for tally in tallies]
    return {**columns, "custom_counts": pa.array(custom, SCHEMA.field("custom_counts").type)}


def _rate_columns(tallies: Sequence[Tally]) -> Columns:
    rows = [(tally.counts.shots, tally.kept, tally.counts.errors) for tally in tallies]
    shots, kept, errors = np.array(rows, dtype=np.int64).reshape(-1, 3).T
    low, high = exact_interval(errors, kept)
    with np.errstate(invalid="ignore"):
        return {
            "discard_rate": pa.array((shots - kept) / shots),
            "error_rate": pa.array(errors / kept),
            "error_rate_low": pa.array(low),
            "error_rate_high": pa.array(high),
        }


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
