"""Adding counts from elsewhere to a folder, never a shot twice.

A row cannot be split, so one that overlaps another in part is left out whole. The choice looks at ranges
alone, never at their counts, and so biases no rate.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from qecsweep.inputs.values import MAX_COUNT
from qecsweep.methods.direct import DIRECT
from qecsweep.points.point import Label
from qecsweep.scheduling.entry import Entry, Stream
from qecsweep.scheduling.part import WHOLE
from qecsweep.scheduling.tally import Tally
from qecsweep.store.catalog import Listing, read_catalog
from qecsweep.store.definitions import stored_definitions
from qecsweep.store.folder import Folder, Location, open_folder
from qecsweep.store.ledger import IMPORTED, Ledger
from qecsweep.store.manifest import read_manifest
from qecsweep.store.provenance import copy_runs
from qecsweep.store.summary import read_ledger
from qecsweep.store.writer import Writer, open_writer
from qecsweep_kernels.build import build_id
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.counts import Counts


@dataclass(frozen=True, slots=True)
class ImportedCounts:
    """Counts that another tool sampled. Those with one `point_id` and `key` are the same shots."""

    point_id: str
    label: Label
    key: str
    counts: Counts
    seconds: float
    facts: Mapping[str, Any] = field(default_factory=dict)  # fields of its `Listing`
    is_total: bool = False  # of a run so far, so that it may hold the shots of any other row of its point


@dataclass(slots=True)
class MergeReport:
    """Numbers of shots."""

    added: int = 0
    repeated: int = 0
    overlapping: int = 0

    def __str__(self) -> str:
        sentences = [f"Added {self.added:,} shots."]
        if self.repeated:
            sentences.append(f"Skipped {self.repeated:,} that were already there.")
        if self.overlapping:
            sentences.append(f"Left out {self.overlapping:,} that may overlap stored ones.")
        return " ".join(sentences)


def merge_folders(sources: Sequence[Location], out: Location) -> MergeReport:
    folders = [open_folder(source) for source in sources]
    entries: list[Entry] = []
    for folder in folders:
        read_manifest(folder)
        entries.extend(read_ledger(folder).entries())
    with open_writer(out) as writer:
        _check_totals(entries, writer.ledger)
        for folder in folders:
            copy_runs(folder, writer.folder)
            _copy_points(folder, writer)
        return _store(entries, writer)


def import_counts(location: Location, rows: Iterable[ImportedCounts]) -> MergeReport:
    rows = list(rows)
    origin = datetime.now(UTC), IMPORTED, "", build_id()
    with open_writer(location) as writer:
        # A total takes the key of what its point has already, and so is seen to overlap that.
        keys, entries = {stream.point_id: stream.seed for stream in writer.ledger.ranges}, []
        for row in (row for row in rows if row.counts.shots):
            stream = Stream(row.point_id, keys.setdefault(row.point_id, row.key) if row.is_total else row.key)
            entries.append(Entry(DIRECT.name, stream, 0, Tally(row.counts, row.seconds), *origin))
        _check_totals(entries, writer.ledger)
        for row in rows:
            known = writer.catalog.get(row.point_id)
            if known is None or (known.stop is None and row.facts):
                writer.list_point(row.point_id, replace(known or Listing(row.label, stop=None), **row.facts))
        return _store(entries, writer)


def _check_totals(entries: list[Entry], ledger: Ledger) -> None:
    totals = {point_id: tally.counts for point_id, tally in ledger.totals.items()}
    for entry in {(entry.stream, entry.shot_offset): entry for entry in entries}.values():
        if not ledger.ranges[entry.stream].overlaps(entry.shot_offset, entry.shots):
            point_id = entry.stream.point_id
            total = totals[point_id] = totals.get(point_id, Counts()) + entry.tally.counts
            if max([total.shots, *total.custom_counts.values()]) > MAX_COUNT:
                raise InputError(f"The counts of {point_id!r} add up to more than {MAX_COUNT}. Check them.")


def _copy_points(source: Folder, writer: Writer) -> None:
    catalog = read_catalog(source)
    undefined = catalog.keys() - writer.catalog.keys()
    for row in stored_definitions(source, undefined):
        undefined.remove(row["point_id"])
        writer.define_point(row)
    for point_id, listing in catalog.items():
        known = writer.catalog.get(point_id)
        if known is None or (listing.in_config and not known.in_config):
            known = listing
        elif listing.in_config:
            same = (label for label in listing.labels if label.circuit == known.label.circuit)
            known = replace(
                known, twins=(*known.twins, *(label for label in same if label not in known.labels))
            )
        # Parts are to meet the whole stop rule together.
        part = WHOLE if known is listing or known.part != listing.part else known.part
        if (merged := replace(known, part=part)) != writer.catalog.get(point_id):
            writer.list_point(point_id, merged)


def _store(entries: list[Entry], writer: Writer) -> MergeReport:
    streams = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.device == IMPORTED):
        streams[entry.stream].append(entry)
    report = MergeReport()
    for offered in streams.values():
        _add_stream(offered, writer.ledger, report)
    writer.publish()
    writer.compact()
    return report


def _add_stream(offered: list[Entry], ledger: Ledger, report: MergeReport) -> None:
    stream, imported = offered[0].stream, offered[0].device == IMPORTED
    if ledger.is_imported.get(stream.point_id, imported) != imported:
        # An export has lost its seeds and offsets, so it may hold the very shots that were sampled.
        report.overlapping += sum(entry.shots for entry in offered)
        return
    stored = ledger.ranges[stream]
    new = [entry for entry in offered if not stored.overlaps(entry.shot_offset, entry.shots)]
    chosen = _most_shots_without_overlap(new)
    for entry in chosen:
        ledger.add(entry)
    if not offered[0].tally.counts.shots:
        return
    added = sum(entry.shots for entry in chosen)
    covered = sum(entry.shots for entry in offered if stored.covers(entry.shot_offset, entry.shots))
    report.added += added
    report.repeated += covered - added
    report.overlapping += sum(entry.shots for entry in offered) - covered


def _most_shots_without_overlap(entries: list[Entry]) -> list[Entry]:
    """Weighted interval scheduling."""
    entries = sorted(entries, key=lambda entry: entry.shot_offset + entry.shots)
    ends = [entry.shot_offset + entry.shots for entry in entries]
    earlier = [bisect_right(ends, entry.shot_offset) for entry in entries]
    best = [0]  # best[n]: the most shots that the first n entries can give
    for entry, fitting in zip(entries, earlier, strict=True):
        best.append(max(best[-1], best[fitting] + entry.shots))
    chosen, count = [], len(entries)
    while count:
        if best[count] > best[count - 1]:
            chosen.append(entries[count - 1])
            count = earlier[count - 1]
        else:
            count -= 1
    return chosen[::-1]
