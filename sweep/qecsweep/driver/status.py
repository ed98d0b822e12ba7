"""How a run stands, for people and for Prometheus."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from qecsweep.driver.loader import PointLoader

_STALLED_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Status:
    points: int
    points_complete: int
    points_failed: int
    workers: int
    progress: float
    shots_per_second: float
    seconds_left: float | None


class Speed(NamedTuple):
    shots_per_second: float
    busy_workers: float  # on average. The others compile, or wait.


class Speedometer:
    """By the wall clock, from the end of one shard to that of a later one."""

    def __init__(self) -> None:
        self._shots, self._seconds = 0, 0.0
        self._finished = self._shard_seconds = 0.0  # of the last shard
        self._readings: deque[tuple[float, int, float]] = deque(maxlen=10)

    def count(self, shots: int, seconds: float, now: float) -> None:
        if not self._readings:
            self._readings.append((now - seconds, self._shots, self._seconds))
        self._shots, self._seconds = self._shots + shots, self._seconds + seconds
        self._finished, self._shard_seconds = now, seconds

    def read(self, now: float) -> Speed:
        if now - self._finished > max(4 * self._shard_seconds, _STALLED_SECONDS):
            self._readings.clear()
        if not self._readings:
            return Speed(0, 0)
        if self._readings[-1][1] < self._shots:
            self._readings.append((self._finished, self._shots, self._seconds))
        then, shots, seconds = self._readings[0]
        # The rate falls only once the next shard is late.
        span = max(max(self._finished, now - max(2 * self._shard_seconds, 1)) - then, 1e-6)
        return Speed((self._shots - shots) / span, (self._seconds - seconds) / span)


def status_of(loader: PointLoader, workers: int, speed: Speed) -> Status:
    planner, totals, given_up = loader.planner, loader.ledger.totals, loader.planner.failures()
    running = {key: progress for key, progress in planner.unfinished().items() if key not in given_up}
    complete, failed = len(loader.names) - len(running) - len(given_up), len(given_up) + len(loader.unbuilt)
    left = {key: planner.seconds_left(key, done) for key, done in running.items() if planner.is_timed(key)}
    # Points that have not run are taken to be like the rest. One that has run must give an estimate.
    known = [seconds for seconds in left.values() if seconds is not None]
    seconds_left = None
    if (measured := complete + len(known)) and speed.busy_workers and len(known) == len(left):
        timed = (key for key in loader.names if key in totals and (key in left or key not in running))
        mean = (sum(totals[key].seconds for key in timed) + sum(known)) / measured
        seconds_left = (sum(known) + mean * (loader.size - measured - failed)) / speed.busy_workers
    progress = (complete + sum(running.values())) / loader.size
    return Status(loader.size, complete, failed, workers, progress, speed.shots_per_second, seconds_left)
