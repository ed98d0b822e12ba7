"""How a run stands, for people and for Prometheus."""

from collections import deque
from dataclasses import dataclass

from qecsweep.driver.scheduler import Scheduler


@dataclass(frozen=True, slots=True)
class Status:
    points: int
    points_complete: int
    points_failed: int
    workers: int
    progress: float
    shots_per_second: float
    seconds_left: float | None


class Speedometer:
    """Shots per second of wall time, over the last few seconds in which shards finished."""

    def __init__(self) -> None:
        self._shots = 0
        self._readings: deque[tuple[float, int]] = deque(maxlen=10)

    def count(self, shots: int) -> None:
        self._shots += shots

    def read(self, now: float) -> float:
        if not self._shots:
            self._readings.clear()
        if not self._readings or self._readings[-1][1] < self._shots:
            self._readings.append((now, self._shots))
        then, shots_then = self._readings[0]
        return (self._shots - shots_then) / (now - then) if now > then else 0.0


def status_of(scheduler: Scheduler, points: int, unbuilt: int, shots_per_second: float) -> Status:
    stop, workers = scheduler.stop, len(scheduler.workers)
    complete = len(scheduler.points) - len(scheduler.active) - len(scheduler.given_up)
    failed = len(scheduler.given_up) + unbuilt
    progress = (complete + sum(point.tally.progress(stop) for point in scheduler.active)) / points
    known = [seconds for point in scheduler.active if (seconds := point.seconds_left(stop)) is not None]
    # Points without an estimate are taken to be like the rest, unless they have run and still give none.
    stuck = any(point.rates and not point.tally.progress(stop) for point in scheduler.active)
    seconds_left = None
    if known and workers and not stuck:
        seconds_left = sum(known) / len(known) * (points - complete - failed) / workers
    return Status(points, complete, failed, workers, progress, shots_per_second, seconds_left)
