"""Sampling a shard in chunks, so that it can end at its time limit with the shots that it has."""

import math
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from qecsweep_actors.worker.job import Order, Sampled, Work
from qecsweep_kernels.shots.counts import Counts, Disagreements, Together

_GROWTH = 16  # a chunk has at most so many times the shots of all before it
# A slow decoder answers known syndromes at once, so many quick shots say little about the next one.
_GROWTH_WITH_SLOW_DECODER = 1
_OVERSHOOT = 1.05  # so that the last chunk passes the time limit, and no tiny one follows it


@dataclass(slots=True)
class _Timing:
    growth: int
    shots: int = 0
    seconds: float = 0.0
    rate: float = 0.0

    def add(self, shots: int, seconds: float) -> None:
        self.shots, self.seconds = self.shots + shots, self.seconds + seconds
        # One chunk may be too small to show the rate, and all together may hold a kernel's build.
        self.rate = max(shots / seconds, self.shots / self.seconds)

    def chunk_size(self, shots: int, seconds: float) -> int:
        if math.isinf(seconds):
            return shots
        return max(1, min(shots, self.growth * self.shots, int(_OVERSHOOT * self.rate * seconds)))


class PacedWork:
    def __init__(self, work: Work, has_fast_decoder: bool) -> None:
        self._work, self._is_fast = work, has_fast_decoder
        self._timings: dict[Hashable, _Timing] = {}  # by stratum, and by the jobs that it ran with

    def sample(self, order: Order, others: Mapping[str, "PacedWork"] = {}) -> list[Sampled]:
        """The order's first shots: at least one, and all if its time allows. For itself, then the others."""
        is_fast = all(work._is_fast for work in (self, *others.values()))
        growth = _GROWTH if is_fast else _GROWTH_WITH_SLOW_DECODER
        timing = self._timings.setdefault((order.stratum, *others), _Timing(growth))
        jobs, done, seconds = 1 + len(others), 0, 0.0
        totals, scoring_seconds = [Counts()] * jobs, [0.0] * jobs
        details: list[Any] = []
        pairs: list[dict[int, Disagreements]] = [{} for _ in range(jobs)]
        while done < order.shots and (seconds < order.seconds or not done):
            left = order.seconds - seconds
            shots = order.shots if order.whole else timing.chunk_size(order.shots - done, left)
            shots = min(shots + -(order.shot_offset + done + shots) % self._work.group, order.shots - done)
            chunk = replace(order, shot_offset=order.shot_offset + done, shots=shots, seconds=left)
            started = time.perf_counter()
            if others:
                results = self._work.run_together([other._work for other in others.values()], chunk)
            else:
                counts, found = self._work.run(chunk)
                results = [Together(counts, 0.0)]
                details += found
            timing.add(shots, spent := max(time.perf_counter() - started, 1e-9))
            done, seconds = done + shots, seconds + spent
            for index, (counts, own, differences) in enumerate(results):
                if counts.shots != shots or not 0 <= counts.errors <= shots - counts.discards <= shots:
                    raise RuntimeError(f"{shots} shots gave the impossible {counts}")
                totals[index] += counts
                scoring_seconds[index] += own
                for other, more in differences.items():
                    pairs[index][other] = pairs[index].get(other, Disagreements()) + more
        share, now = (seconds - sum(scoring_seconds)) / jobs, datetime.now(UTC)
        return [
            Sampled(total, own + share, now, tuple(details), share * len(others), paired, self._work.group)
            for total, own, paired in zip(totals, scoring_seconds, pairs, strict=True)
        ]
