"""A `Pool` of Ray's actors.

The launcher runs on a thread of its own. Its calls wait for Ray's head, for a minute if that is gone, and
the loop must meanwhile go on storing shards and answering signals.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, Generic

import ray
from ray.exceptions import RayError, RayTaskError

from qecsweep_actors.ray.launcher import Launcher, ray_reason
from qecsweep_actors.worker.job import Failed, Jobs, Order, Outcome, Worker
from qecsweep_actors.worker.pool import Shard

_BACKLOG_SECONDS = 60  # a new node takes about this long to arrive
_POLL_SECONDS = 0.05
_FIRST_POLL_SECONDS = 0.01  # while the whole run waits for its first worker


class RayPool(Generic[Shard]):
    def __init__(self, launcher: Launcher) -> None:
        self.seconds_left = 0.0
        self._launcher = launcher
        self._handles: dict[Worker, Any] = {}
        self._calls: dict[Any, tuple[Worker, Shard]] = {}  # those that are unanswered, oldest first
        self._errands: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._arrivals: queue.SimpleQueue[tuple[Worker, Any]] = queue.SimpleQueue()
        self._failure: Exception | None = None  # of the launcher
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_launching, daemon=True)
        self._thread.start()

    @property
    def expects_workers(self) -> bool:
        return self._launcher.expects_workers or not self._arrivals.empty() or not self._errands.empty()

    @property
    def stands_by(self) -> bool:
        return self._launcher.stands_by

    def release(self) -> None:
        self._errands.put(self._launcher.release)

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def arrivals(self) -> Iterator[Worker]:
        self.raise_failure()
        while not self._arrivals.empty():
            worker, self._handles[worker] = self._arrivals.get()
            yield worker

    def superseded(self) -> set[Worker]:
        return {worker for worker in self._handles if worker.device != self._launcher.device}

    def submit(self, worker: Worker, shard: Shard, title: str, jobs: Jobs, order: Order) -> None:
        """The dashboard lists the call under `title`."""
        handle = self._handles[worker]
        if order.cold:
            self._calls[handle.compile.remote(jobs)] = worker, shard
        self._calls[handle.sample.options(name=title).remote(jobs, order)] = worker, shard

    def outcomes(self, timeout: float) -> Iterator[tuple[Shard, Outcome]]:
        calls = list(self._calls)
        if not calls:
            time.sleep(timeout if self._handles else min(timeout, _FIRST_POLL_SECONDS))
        elif ray.wait(calls, timeout=timeout)[0]:
            for call in ray.wait(calls, num_returns=len(calls), timeout=0)[0]:
                if call in self._calls:  # an earlier outcome may have had its worker dismissed
                    yield self._calls.pop(call)[1], _outcome(call)

    def dismiss(self, worker: Worker) -> None:
        self._calls = {call: sent for call, sent in self._calls.items() if sent[0].name != worker.name}
        del self._handles[worker]
        self._errands.put(partial(self._launcher.dismiss, worker.name))

    def bar(self, slot: str, reason: str) -> None:
        self._errands.put(partial(self._launcher.bar, slot, reason))

    def close(self) -> None:
        """Waits for the thread: a call to Ray after its shutdown would start a new one."""
        self._closed.set()
        self._thread.join()

    def _keep_launching(self) -> None:
        try:
            with closing(self._launcher):
                while not self._closed.is_set():
                    while not self._errands.empty():
                        self._errands.get()()
                    for arrival in self._launcher.poll(self.seconds_left > _BACKLOG_SECONDS):
                        self._arrivals.put(arrival)
                    self._closed.wait(_POLL_SECONDS if self._handles else _FIRST_POLL_SECONDS)
        except Exception as error:
            self._failure = error


def _outcome(call: Any) -> Outcome:
    try:
        outcome: Outcome = ray.get(call)
    except RayError as error:
        return Failed(ray_reason(error), "error" if isinstance(error, RayTaskError) else "death")
    return outcome
