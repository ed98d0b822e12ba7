"""The workers of a run, as the driver's loop sees them.

Invariant: a shard's last outcome is reported at most once, and none after its worker was dismissed.
"""

from collections.abc import Iterator
from typing import Protocol, TypeVar

from qecsweep_actors.worker.job import Jobs, Order, Outcome, Worker

Shard = TypeVar("Shard")


class Pool(Protocol[Shard]):
    seconds_left: float  # set by the loop: 0 while nothing is sampled, and infinite if unknown

    @property
    def expects_workers(self) -> bool:
        """Whether some are starting."""

    def arrivals(self) -> Iterator[Worker]:
        """Those that have become ready. Raises DeviceError if none ever will."""

    def superseded(self) -> set[Worker]:
        """Those that give way to others, as CPU workers do once GPUs have joined."""

    def submit(self, worker: Worker, shard: Shard, title: str, jobs: Jobs, order: Order) -> None:
        """A worker takes its orders in turn. A cold one is first answered with `Compiled`."""

    def outcomes(self, timeout: float) -> Iterator[tuple[Shard, Outcome]]:
        """Waits for one, then gives all that are ready."""

    def dismiss(self, worker: Worker) -> None:
        """End it. Another takes its slot, unless that is barred."""

    def bar(self, slot: str, reason: str) -> None: ...

    def close(self) -> None: ...
