"""The ledger: a row for each range of shots.

Invariant: it holds each range of each stream once. Everything else in a folder is derived from it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Any

import pyarrow as pa

from qecsweep.methods.registry import METHODS
from qecsweep.scheduling.entry import Entry, Stream
from qecsweep.scheduling.ranges import RangeSet
from qecsweep.scheduling.tally import Tally
from qecsweep.store.catalog import stored_method
from qecsweep.store.folder import Folder
from qecsweep.store.parts import Parts, Row
from qecsweep_kernels.shots.counts import Counts

IMPORTED = "imported"  # the `device` of counts that another tool sampled
_COUNTS = [field.name for field in fields(Counts)]  # each is a column

SCHEMA = pa.schema(
    [
        pa.field("point_id", pa.string(), nullable=False),
        pa.field("seed", pa.string(), nullable=False),  # as a number, pandas would round it
        pa.field("stratum", pa.int64()),  # null for direct sampling
        pa.field("shot_offset", pa.int64(), nullable=False),
        pa.field("shots", pa.int64(), nullable=False),
        pa.field("discards", pa.int64(), nullable=False),
        pa.field("errors", pa.int64(), nullable=False),
        pa.field("observable_errors", pa.list_(pa.int64()), nullable=False),
        pa.field("custom_counts", pa.map_(pa.string(), pa.int64()), nullable=False),
        pa.field("exp_val_sum", pa.list_(pa.float64()), nullable=False),
        pa.field("exp_val_square_sum", pa.list_(pa.float64()), nullable=False),
        pa.field("seconds", pa.float64(), nullable=False),
        pa.field("finished", pa.timestamp("us", "UTC"), nullable=False),
        pa.field("device", pa.string(), nullable=False),
        pa.field("worker", pa.string(), nullable=False),
        pa.field("version", pa.string(), nullable=False),
        # Any column from here on is nullable, so that parts written before it was added still open.
        pa.field("role", pa.string()),
        *(field for method in METHODS.values() for field in method.ledger_fields()),
        pa.field("method", pa.string()),
    ]
)


class Ledger:
    """Keeps totals and ranges in memory, and of the rows only what their method asks for."""

    def __init__(self, folder: Folder) -> None:
        self.parts = Parts(folder, "shards", SCHEMA, "the next run samples any missing shots again")
        self.totals: defaultdict[str, Tally] = defaultdict(Tally)
        self.ranges: defaultdict[Stream, RangeSet] = defaultdict(RangeSet)
        self.is_imported: dict[str, bool] = {}
        self.methods: dict[str, str] = {}
        self.evidence: dict[str, Any] = {}
        self._unwritten: list[Entry] = []
        for name in self.parts.names():
            for entry in map(_entry, self.parts.rows(name)):
                if entry.shots < 1 or self.ranges[entry.stream].overlaps(entry.shot_offset, entry.shots):
                    raise self.parts.damaged(name, "it repeats shots that another part holds")
                self._count(entry)

    def entries(self) -> Iterator[Entry]:
        return map(_entry, self.parts.all_rows())

    def add(self, entry: Entry) -> None:
        self._count(entry)
        self._unwritten.append(entry)

    def take_unwritten(self) -> list[Row]:
        entries, self._unwritten = self._unwritten, []
        return [_row(entry) for entry in entries]

    def _count(self, entry: Entry) -> None:
        self.ranges[entry.stream].add(entry.shot_offset, entry.shots)
        point_id, method = entry.stream.point_id, METHODS[entry.method]
        self.totals[point_id] += entry.tally
        self.is_imported[point_id] = entry.device == IMPORTED
        if point_id not in self.methods:
            self.methods[point_id], self.evidence[point_id] = method.name, method.no_evidence()
        method.add_evidence(self.evidence[point_id], entry)


def _row(entry: Entry) -> Row:
    counts = entry.tally.counts
    return {
        **entry.stream._asdict(),
        "shot_offset": entry.shot_offset,
        **{name: getattr(counts, name) for name in _COUNTS},
        "seconds": entry.tally.seconds,
        "finished": entry.finished,
        "device": entry.device,
        "worker": entry.worker,
        "version": entry.version,
        "method": entry.method,
        **(asdict(entry.details) if entry.details else {}),
    }


def _entry(row: Row) -> Entry:
    counts: dict[str, Any] = {name: tuple(v) if isinstance(v := row[name], list) else v for name in _COUNTS}
    stream = Stream(row["point_id"], row["seed"], row["stratum"], row["role"])
    # Before the column existed there were two methods, and only the rows of one had a role.
    method = stored_method(row["method"] or ("stratified" if row["role"] else "direct"))
    tally = Tally(Counts(**counts), row["seconds"])
    origin = row["finished"], row["device"], row["worker"], row["version"]
    return Entry(method.name, stream, row["shot_offset"], tally, *origin, method.details(row))
