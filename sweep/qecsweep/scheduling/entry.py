"""A row of the ledger, and the finished shard that it comes of."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.tally import Tally
from qecsweep_actors.worker.job import Sampled, Worker
from qecsweep_kernels.build import build_id

RECORDED = "recorded"  # in place of a seed, so that no run under another counts a recorded shot again


class Stream(NamedTuple):
    """A sequence of shots. Those of different streams are independent."""

    point_id: str
    seed: str
    stratum: int | None = None
    role: str | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    method: str
    stream: Stream
    shot_offset: int
    tally: Tally
    finished: datetime
    device: str
    worker: str
    version: str
    details: Any = None  # a dataclass of the method's own columns

    @property
    def shots(self) -> int:
        """The length of its range. A row of details alone has no shots, but can be stored only once."""
        return self.tally.counts.shots or int(self.details is not None)


@dataclass(frozen=True, slots=True)
class Finished:
    """What one point got of a shard."""

    point: PointState
    shot_offset: int
    worker: Worker
    sampled: Sampled
    served: tuple[str, ...] = ()  # the ids of all points of the shard, in order

    def entry(
        self, method: str, stream: Stream, shot_offset: int, tally: Tally, details: Any = None
    ) -> Entry:
        origin = self.sampled.finished, self.worker.device_name, self.worker.name, build_id()
        return Entry(method, stream, shot_offset, tally, *origin, details)
