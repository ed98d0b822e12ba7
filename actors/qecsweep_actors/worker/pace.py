"""Sampling a shard in slices, so that it can end at its time limit with the shots that it has."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from qecsweep_actors.worker.job import Order, Sampled, Stratum, Work
from qecsweep_kernels.shots.counts import Counts

_GROWTH = 16
# A decoder answers known syndromes at once, so many quick shots say little about the next one.
_GROWTH_WITH_DECODER = 1


@dataclass(slots=True)
class _Timing:
    shots: int = 0
    seconds: float = 0.0
    rate: float = 0.0


class PacedWork:
    def __init__(self, work: Work, decodes: bool) -> None:
        self._work = work
        self._growth = _GROWTH_WITH_DECODER if decodes else _GROWTH
        self._timings: defaultdict[Stratum, _Timing] = defaultdict(_Timing)

    def sample(self, order: Order) -> Sampled:
        """The order's first shots: at least one, and all of them if its time allows."""
        timing, total, seconds = self._timings[order.stratum], Counts(), 0.0
        details: list[Any] = []
        while total.shots < order.shots and (seconds < order.seconds or not total.shots):
            left = order.seconds - seconds
            shots = order.shots if order.whole else self._slice(timing, order.shots - total.shots, left)
            piece = replace(order, shot_offset=order.shot_offset + total.shots, shots=shots, seconds=left)
            started = time.perf_counter()
            counts, found = self._work.run(piece)
            spent = max(time.perf_counter() - started, 1e-9)
            if counts.shots != shots or not 0 <= counts.errors <= shots - counts.discards <= shots:
                raise RuntimeError(f"{shots} shots gave the impossible {counts}")
            total, seconds = total + counts, seconds + spent
            details += found
            timing.shots, timing.seconds = timing.shots + shots, timing.seconds + spent
            # One slice may be too small to show the rate, and all together may hold a kernel's build.
            timing.rate = max(shots / spent, timing.shots / timing.seconds)
        return Sampled(total, seconds, datetime.now(UTC), tuple(details))

    def _slice(self, timing: _Timing, shots: int, seconds: float) -> int:
        if math.isinf(seconds):
            return shots
        return max(1, min(shots, self._growth * timing.shots, int(1.05 * timing.rate * seconds)))
