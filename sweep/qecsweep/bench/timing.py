"""Timing a sampler. Every contestant is timed by this one loop."""

import time
from collections.abc import Callable
from dataclasses import dataclass

# Takes a number of shots and the number of the first, and gives how many were discarded.
Sample = Callable[[int, int], int]


@dataclass(frozen=True, slots=True)
class Workload:
    text: str
    postselect: bool  # every detector, or none
    records: bool  # make every shot's records, not only counts
    seconds: float


@dataclass(frozen=True, slots=True)
class Timing:
    shots: int
    discards: int
    seconds: float

    @property
    def rate(self) -> float:
        return self.shots / self.seconds


def timed(sample: Sample, seconds: float) -> Timing:
    """Calls grow to about a tenth of the time. The first, with its cold caches, counts like the rest."""
    start = now = time.perf_counter()
    shots = discards = 0
    size = 1
    while now - start < seconds:
        before = now
        discards += sample(size, shots)
        shots += size
        now = time.perf_counter()
        size = max(1, min(8 * size, round(size * seconds / 10 / (now - before))))
    return Timing(shots, discards, now - start)
