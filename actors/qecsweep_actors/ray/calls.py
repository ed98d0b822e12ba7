"""The shards that are out with actors.

Invariant: a call's outcome is reported at most once, and never after its worker was forgotten.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Generic

import ray
from ray.exceptions import RayError, RayTaskError

from qecsweep_actors.ray.launcher import ray_reason
from qecsweep_actors.worker.job import Failed, Outcome
from qecsweep_actors.worker.pool import Shard


class Calls(Generic[Shard]):
    def __init__(self) -> None:
        self._open: dict[Any, tuple[str, Shard]] = {}
        self._by_worker: defaultdict[str, set[Any]] = defaultdict(set)

    def add(self, call: Any, worker: str, shard: Shard) -> None:
        self._open[call] = worker, shard
        self._by_worker[worker].add(call)

    def forget(self, worker: str) -> None:
        for call in self._by_worker.pop(worker, ()):
            del self._open[call]

    def outcomes(self, timeout: float) -> Iterator[tuple[Shard, Outcome]]:
        """Waits for one, then gives all that are ready, oldest first: a wait costs the same for many."""
        calls = list(self._open)
        if not calls:
            time.sleep(timeout)
        elif ray.wait(calls, timeout=timeout)[0]:
            for call in ray.wait(calls, num_returns=len(calls), timeout=0)[0]:
                if call in self._open:
                    worker, shard = self._open.pop(call)
                    self._by_worker[worker].remove(call)
                    yield shard, _outcome(call)


def _outcome(call: Any) -> Outcome:
    try:
        outcome: Outcome = ray.get(call)
    except RayError as error:
        return Failed(ray_reason(error), "error" if isinstance(error, RayTaskError) else "death")
    return outcome
