"""The Parquet files that `qecsweep sample` writes, read a row group at a time."""

import json
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.recorded import ShotFile
from qecsweep_kernels.shots.rows import Bytes, Field, RowReader


@dataclass(frozen=True, slots=True)
class ParquetShots(ShotFile):
    def open(self, *fields: Field) -> RowReader:
        return _ColumnReader(self.path, fields)


class _ColumnReader(RowReader):
    _group: tuple[int, Bytes] | None = None  # the last that was read

    @property
    def _column(self) -> str:
        ((noun, _),) = self.fields
        return f"{noun}s".replace(" ", "_")

    @cached_property
    def _parquet(self) -> Any:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            file = pq.ParquetFile(self._file)
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None
        schema = file.schema_arrow
        if self._column not in schema.names or not pa.types.is_fixed_size_binary(
            schema.field(self._column).type
        ):
            raise InputError(
                f"{self.name} has no column {self._column!r} of packed bits, as `qecsweep sample` writes it."
            )
        about = json.loads((schema.metadata or {}).get(b"qecsweep", "{}"))
        if (bits := about.get(f"num_{self._column}", self.width)) != self.width:
            raise self._wrong_width(f"It has {bits:,} {self._column}")
        if (size := schema.field(self._column).type.byte_width) != self.row_bytes:
            raise self._wrong_width(f"A shot has {size:,} bytes")
        return file

    @cached_property
    def _starts(self) -> list[int]:
        groups = map(self._parquet.metadata.row_group, range(self._parquet.num_row_groups))
        return [0, *accumulate(group.num_rows for group in groups)]

    def read(self, rows: int, first: int) -> Bytes:
        parts, end = [np.zeros((0, self.row_bytes), np.uint8)], min(first + rows, self._starts[-1])
        while first < end:
            index = bisect_right(self._starts, first) - 1
            if self._group is None or self._group[0] != index:
                self._group = index, self._read_group(index)
            parts.append(self._group[1][first - self._starts[index] : end - self._starts[index]])
            first += len(parts[-1])
        return np.concatenate(parts)

    def _read_group(self, index: int) -> Bytes:
        import pyarrow as pa

        try:
            column = self._parquet.read_row_group(index, [self._column]).column(0).combine_chunks()
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None
        if column.null_count:
            raise InputError(f"{self.name} has discarded shots, which hold no bits. Sample with --survivors.")
        size = self.row_bytes
        packed = np.frombuffer(column.buffers()[1], np.uint8, len(column) * size, column.offset * size)
        return self._checked_padding(packed.reshape(-1, size), self._starts[index])

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.name} is no whole Parquet file: {error}")
