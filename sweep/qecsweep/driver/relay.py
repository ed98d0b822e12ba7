"""A `Pool` that begins with plain processes, and moves to Ray's actors once the run proves to be long.

Ray takes longer to start than many a study takes on a GPU. Here the cards sample meanwhile.

Invariant: no actor touches a card before the last plain process has ended, so each has all of its memory.
If Ray does not start, or no actor passes its checks, the run goes on with plain processes.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Generic

from qecsweep_actors.local.pool import LocalPool
from qecsweep_actors.worker.job import Jobs, Order, Outcome, Worker
from qecsweep_actors.worker.pool import Pool, Shard

if TYPE_CHECKING:
    from qecsweep_actors.ray.pool import RayPool

LONG_SECONDS = 10.0  # of work that is left. The move costs a second or two.
LATEST_SECONDS = 20.0  # a search has little work left at any time


class RelayPool(Generic[Shard]):
    def __init__(
        self,
        plain: LocalPool[Shard],
        start_actors: Callable[[], "Future[RayPool[Shard]]"],
        give_up_actors: Callable[[Exception], None],
    ) -> None:
        """The actors must stand by until they are released."""
        self.seconds_left = 0.0
        self._plain, self._start_actors, self._give_up_actors = plain, start_actors, give_up_actors
        self._current: Pool[Shard] = plain
        self._actors: Future[RayPool[Shard]] | None = None
        self._latest = time.monotonic() + LATEST_SECONDS
        self._serving: set[Worker] = set()  # the plain ones
        self._is_moving = self._is_settled = False

    @property
    def expects_workers(self) -> bool:
        return self._is_moving or self._current.expects_workers

    def arrivals(self) -> Iterator[Worker]:
        self._current.seconds_left = self.seconds_left
        if self._is_settled:
            return self._current.arrivals()
        try:
            if self._current is self._plain:
                self._advance()
            if self._current is not self._plain:
                self._is_settled = bool(actors := [*self._current.arrivals()])
                return iter(actors)
        except Exception as error:
            self._current, self._is_settled = self._plain, True
            self._give_up_actors(error)
        self._serving.update(plain := [] if self._is_moving else [*self._plain.arrivals()])
        return iter(plain)

    def superseded(self) -> set[Worker]:
        return {worker for worker in self._serving if self._is_moving and self._plain.is_idle(worker)}

    def submit(self, worker: Worker, shard: Shard, title: str, jobs: Jobs, order: Order) -> None:
        """During the move a shard stays here, and goes back when its worker is superseded."""
        if not self._is_moving:
            self._current.submit(worker, shard, title, jobs, order)

    def outcomes(self, timeout: float) -> Iterator[tuple[Shard, Outcome]]:
        return self._current.outcomes(timeout)

    def dismiss(self, worker: Worker) -> None:
        self._serving.discard(worker)
        self._current.dismiss(worker)

    def bar(self, slot: str, reason: str) -> None:
        self._current.bar(slot, reason)

    def close(self) -> None:
        self._current.close()

    def _advance(self) -> None:
        is_long = self.seconds_left > LONG_SECONDS or time.monotonic() > self._latest
        if is_long and self._actors is None:
            self._actors = self._start_actors()
        if self._actors is None or not self._actors.done():
            return
        actors = self._actors.result()
        if not self._is_moving:  # a move is always ended, as only that gives back the shards that stayed here
            actors.raise_failure()
            self._is_moving = is_long and actors.stands_by
        if self._is_moving and not self._serving:
            self._plain.close()
            self._current, self._is_moving = actors, False
            actors.release()
