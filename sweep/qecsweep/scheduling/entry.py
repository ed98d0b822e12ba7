"""A row of the ledger."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from qecsweep.scheduling.tally import Tally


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
