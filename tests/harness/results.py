"""Results folders filled with made-up counts, for tests of the store."""

from datetime import UTC, datetime

from qecsweep.points.point import Label
from qecsweep.scheduling.entry import Entry, Stream
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep.store.catalog import Listing
from qecsweep.store.writer import open_writer
from qecsweep_kernels.shots.counts import Counts


def entry(start, stop, point_id="a", seed="1", counts=None):
    """Unless counts are given, every tenth shot is an error."""
    counts = counts or Counts(stop - start, 0, stop // 10 - start // 10)
    return Entry(
        "direct", Stream(point_id, seed), start, Tally(counts, 0.5), datetime.now(UTC), "cpu", "worker", "0"
    )


def fill(folder, entries, parameters=None):
    """Writes a part for each entry."""
    with open_writer(folder) as writer:
        for added in entries:
            point_id = added.stream.point_id
            label = Label("circuit", (parameters or {}).get(point_id, {}))
            writer.list_point(point_id, Listing(label, StopRule(max_shots=1000)))
            writer.ledger.add(added)
            writer.flush()
        writer.publish()
    return folder


def steps(start, stop, size, **options):
    return [entry(first, min(first + size, stop), **options) for first in range(start, stop, size)]
