"""A table kept as a subfolder of Parquet files that never change.

Invariant: at no moment does a row lie twice where pandas would read it. Compaction therefore writes the
joined file under a name that pandas skips, deletes the parts, and renames it over the last one. That file
lists the parts it replaces, so our readers miss nothing, and the next writer can finish the job.
"""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from qecsweep.store.failures import DamagedFileError
from qecsweep.store.folder import Folder, parse_parquet

Row = dict[str, Any]

_WORTH_COMPACTING = 16
_SMALL_BYTES = 2**20
_JOINED_BYTES = 2**26


@dataclass(frozen=True, slots=True)
class Parts:
    folder: Folder
    subfolder: str
    schema: pa.Schema
    loss: str  # what going on without a part costs

    def appending(self, rows: list[Row]) -> Callable[[], None]:
        """A write that adds the rows once, however often it is called."""
        name = f"{self.subfolder}/part-{time.time_ns()}-{uuid.uuid4().hex[:8]}.parquet"
        return partial(self.folder.write_table, name, pa.Table.from_pylist(rows, self.schema))

    def names(self) -> list[str]:
        """The files that hold each row once."""
        files = self.folder.files(self.subfolder)
        visible = [name for name in files if _is_visible(name)]
        if self._joined not in files:
            return visible
        replaced = set(self._replaced())
        return [self._joined, *(name for name in visible if name not in replaced)]

    def rows(self, name: str) -> Iterator[Row]:
        for batch in self._read(name).to_batches(max_chunksize=4096):
            yield from batch.to_pylist(maps_as_pydicts="strict")

    def all_rows(self) -> Iterator[Row]:
        return (row for name in self.names() for row in self.rows(name))

    def damaged(self, name: str, reason: object) -> DamagedFileError:
        return DamagedFileError(self.folder.show(name), reason, self.loss)

    def compact(self) -> None:
        files = self.folder.files(self.subfolder)
        small = [name for name in files if _is_visible(name) and files[name].size < _SMALL_BYTES]
        while len(small) >= _WORTH_COMPACTING:
            tables: dict[str, pa.Table] = {}
            bytes_left = _JOINED_BYTES
            while small and bytes_left > 0:
                name = small.pop(0)
                tables[name] = self._read(name)
                bytes_left -= tables[name].nbytes
            joined = pa.concat_tables(tables.values()).combine_chunks()
            note = {"replaces": json.dumps(list(tables))}
            self.folder.write_table(self._joined, joined.replace_schema_metadata(note))
            self.finish_compaction()

    def finish_compaction(self) -> None:
        if self.folder.exists(self._joined):
            *others, last = self._replaced()
            for name in others:
                self.folder.delete(name)
            self.folder.replace(self._joined, last)

    @property
    def _joined(self) -> str:
        return f"{self.subfolder}/_joined.parquet"

    def _replaced(self) -> list[str]:
        names = json.loads(self._read(self._joined).schema.metadata[b"replaces"])
        return [f"{self.subfolder}/{PurePosixPath(name).name}" for name in names]

    def _read(self, name: str) -> pa.Table:
        data = self.folder.read(name)
        try:
            table = parse_parquet(data).read(use_threads=False)
            for field in self.schema:
                if field.nullable and field.name not in table.column_names:  # added since it was written
                    table = table.append_column(field, pa.nulls(len(table), field.type))
            checked = table.select(self.schema.names).cast(self.schema)
            checked.validate(full=True)
        except (pa.ArrowException, OSError, KeyError, ValueError) as error:
            raise self.damaged(name, error) from error
        return checked.replace_schema_metadata(table.schema.metadata)


def _is_visible(name: str) -> bool:
    """Whether pandas reads it."""
    return not PurePosixPath(name).name.startswith((".", "_"))
