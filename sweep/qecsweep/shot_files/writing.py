"""Streaming shots to Parquet, or to Stim's 01, b8 and dets."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.arrays import record_columns
from qecsweep_kernels.sampler.engine import Engine
from qecsweep_kernels.shots.collection import Columns
from qecsweep_kernels.shots.records import on_host

ShotFormat = Literal["parquet", "01", "b8", "dets"]
NumberedRows = tuple[NDArray[np.int64], Columns]

_BATCH_BYTES = 32 << 20  # unpacked
_DETS_LETTERS = {"detectors": "D", "observables": "L", "predictions": "L", "measurements": "M"}


def numbered_batches(engine: Engine, shots: int, shot_offset: int, survivors: bool) -> Iterator[NumberedRows]:
    contents = engine.program.contents
    bits = contents.num_detectors + contents.num_observables + contents.num_measurements
    row_bytes = 16 + bits + 8 * contents.num_exp_vals
    for records in engine.record_batches(shots, shot_offset, max(1, _BATCH_BYTES // row_bytes)):
        rows = engine.xp.flatnonzero(~records.discarded | (not survivors))
        columns = record_columns(records.take(rows), contents, False, engine.xp)
        yield on_host(rows) + shot_offset, {name: on_host(array) for name, array in columns.items()}
        shot_offset += len(records.discarded)


def check_destination(out: Path, inputs: Iterable[Path]) -> None:
    is_input = out.is_file() and any(path.exists() and out.samefile(path) for path in inputs)
    if out.is_dir() or not out.parent.is_dir() or is_input:
        raise InputError(
            f"Cannot write {out}. Give --out a file, other than an input, in a folder that exists."
        )


def write_shots(path: Path, form: ShotFormat, batches: Iterable[NumberedRows], about: dict[str, Any]) -> int:
    """Returns the number of rows."""
    is_stream = path.exists() and not path.is_file()  # a pipe or a device, which must not be replaced
    with path.open("wb") if is_stream else _whole_or_not_at_all(path.resolve()) as file:
        return _write_parquet(file, batches, about) if form == "parquet" else _write_bits(file, batches, form)


@contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write_bits(file: BinaryIO, batches: Iterable[NumberedRows], form: ShotFormat) -> int:
    rows = 0
    for _, columns in batches:
        has_measurements = "measurements" in columns and columns["measurements"].shape[1]
        names = ["measurements"] if has_measurements else [name for name in _DETS_LETTERS if name in columns]
        bits = np.hstack([columns[name] for name in names])
        if form == "b8":
            file.write(np.packbits(bits, axis=1, bitorder="little").tobytes())
        elif form == "01":
            digits = bits.view(np.uint8) + np.uint8(ord("0"))
            file.write(np.pad(digits, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes())
        else:
            words = np.array(
                [f" {_DETS_LETTERS[n]}{i}" for n in names for i in range(columns[n].shape[1])], str
            )
            file.write("".join(f"shot{''.join(words[row])}\n" for row in bits).encode())
        rows += len(bits)
    return rows


def _write_parquet(file: BinaryIO, batches: Iterable[NumberedRows], about: dict[str, Any]) -> int:
    tables = (_table(*batch) for batch in batches)
    first = next(tables)
    rows = len(first)
    with pq.ParquetWriter(file, first.schema.with_metadata({"qecsweep": json.dumps(about)})) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
            rows += len(table)
    return rows


def _table(numbers: NDArray[np.int64], arrays: Columns) -> Any:
    """A discarded row has nulls for its outputs, so that nobody reads them as zeros."""
    discarded = arrays["discarded"]
    valid = pa.py_buffer(np.packbits(~discarded, bitorder="little"))
    columns = {"shot": pa.array(numbers), "discarded": pa.array(discarded)}
    for name in (name for name in _DETS_LETTERS if name in arrays and arrays[name].shape[1]):
        packed = np.packbits(arrays[name], axis=1, bitorder="little")
        buffers = [valid, pa.py_buffer(packed.tobytes())]
        columns[name] = pa.Array.from_buffers(pa.binary(packed.shape[1]), len(packed), buffers)
    for name in (name for name in ("gaps", "unsolved") if name in arrays):
        columns[name] = pa.array(arrays[name], mask=discarded)
    for index, values in enumerate(arrays["exp_vals"].T if "exp_vals" in arrays else ()):
        columns[f"exp_val_{index}"] = pa.array(values, mask=discarded)
    return pa.table(columns)
