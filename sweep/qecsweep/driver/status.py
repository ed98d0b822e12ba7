"""How a run stands, for people and for Prometheus."""

from collections import deque
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Standing:
    """One point's line of the progress table."""

    point_id: str
    shots: int
    kept_share: float
    errors: int | None
    error_rate: float
    interval: tuple[float, float]
    progress: float


@dataclass(frozen=True, slots=True)
class Outlook:
    complete: int
    failed: int
    progress: list[float]  # of each point that is neither
    seconds_left: list[float | None]  # of one worker, for each of those that has run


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


def status_of(outlook: Outlook, workers: int, points: int, unbuilt: int, shots_per_second: float) -> Status:
    complete, failed = outlook.complete, outlook.failed + unbuilt
    progress = (complete + sum(outlook.progress)) / points
    # Points without an estimate are taken to be like the rest, unless they have run and still give none.
    known = [seconds for seconds in outlook.seconds_left if seconds is not None]
    seconds_left = None
    if known and workers and len(known) == len(outlook.seconds_left):
        seconds_left = sum(known) / len(known) * (points - complete - failed) / workers
    return Status(points, complete, failed, workers, progress, shots_per_second, seconds_left)
