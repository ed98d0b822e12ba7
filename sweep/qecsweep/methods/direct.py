"""Direct sampling: each point is one job and one stream of shots."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qecsweep.methods.interface import Bundle, Method, Planner, Run
from qecsweep.methods.outlook import Outlook, Standing
from qecsweep.points.point import Point
from qecsweep.scheduling.entry import Entry, Stream
from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.ranges import RangeSet
from qecsweep.scheduling.scheduler import Shard
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep.statistics import intervals
from qecsweep_actors.worker.job import Sampled
from qecsweep_kernels.build import build_id

_TIMED_SECONDS = 0.1  # in shorter shards, the time is mostly overhead
_TIMED_SHOTS = 10_000
_TIMED_PROGRESS = 0.05
_LONGEST_BUILD_SECONDS = 10


class Direct(Method[None]):
    name = "direct"
    interval = intervals.METHOD
    work = "qecsweep_actors.worker.work:DirectWork"
    counts_give_rates = divides_by_range = True

    def planner(self, run: Run) -> Planner:
        return DirectPlanner(run)

    def no_evidence(self) -> None:
        return None

    def is_complete(self, tally: Tally, evidence: None, stop: StopRule) -> bool:
        return tally.meets(stop)

    def estimates(self, tallies: Sequence[Tally], evidence: Sequence[None]) -> dict[str, list[Any]]:
        rows = [(tally.counts.shots, tally.kept, tally.counts.errors) for tally in tallies]
        shots, kept, errors = np.array(rows, dtype=np.int64).reshape(-1, 3).T
        low, high = intervals.exact_interval(errors, kept)
        with np.errstate(invalid="ignore"):
            return {
                "discard_rate": ((shots - kept) / shots).tolist(),
                "error_rate": (errors / kept).tolist(),
                "error_rate_low": low.tolist(),
                "error_rate_high": high.tolist(),
            }


DIRECT = Direct()


class DirectPlanner:
    def __init__(self, run: Run) -> None:
        self._scheduler, self._ledger, self._seed = run.scheduler, run.ledger, str(run.seed)
        self._first_shot = run.first_shot

    def bundles(self, point: Point | None) -> Iterator[Bundle]:
        if point is not None:
            yield Bundle([point])

    def schedule(self, point_ids: Sequence[str], facts: Sequence[Any], decoder: str) -> bool:
        (point_id,) = point_ids
        taken = self._ledger.ranges.get(Stream(point_id, self._seed), RangeSet()).copy()
        if self._first_shot:
            taken.add(0, self._first_shot)
        point = PointState(point_id, self._ledger.totals.get(point_id, Tally()), taken, decoder=decoder)
        self._scheduler.add_point(point)
        return point in self._scheduler.active

    def record(self, shard: Shard, sampled: Sampled) -> None:
        stream, tally = Stream(shard.point.point_id, self._seed), Tally(sampled.counts, sampled.seconds)
        origin = sampled.finished, shard.worker.device_name, shard.worker.name, build_id()
        self._ledger.add(Entry(DIRECT.name, stream, shard.shot_offset, tally, *origin))

    def failures(self) -> dict[str, str]:
        return self._scheduler.given_up

    def outlook(self) -> Outlook:
        scheduler, stop_of = self._scheduler, self._scheduler.stop_of
        timed = [point for point in scheduler.active if _is_timed(point, stop_of(point))]
        ended = (point for point in scheduler.points.values() if point not in scheduler.active)
        return Outlook(
            complete=len(scheduler.points) - len(scheduler.active) - len(scheduler.given_up),
            failed=len(scheduler.given_up),
            progress=[point.tally.progress(stop_of(point)) for point in scheduler.active],
            seconds_left=[point.seconds_left(stop_of(point)) for point in timed],
            seconds_spent=sum(point.tally.seconds for point in itertools.chain(timed, ended)),
        )

    def standings(self, most: int) -> list[Standing]:
        every = self._scheduler.points.values()
        points = list(every if len(every) <= most else itertools.islice(self._scheduler.active, most))
        errors, kept = [point.tally.counts.errors for point in points], [point.tally.kept for point in points]
        return [
            self._standing(*row) for row in zip(points, *intervals.exact_interval(errors, kept), strict=True)
        ]

    def _standing(self, point: PointState, low: float, high: float) -> Standing:
        tally, counts = point.tally, point.tally.counts
        return Standing(
            point.point_id,
            counts.shots,
            kept_share=tally.kept / counts.shots if counts.shots else math.nan,
            errors=counts.errors,
            error_rate=counts.errors / tally.kept if tally.kept else math.nan,
            interval=(low, high),
            progress=tally.progress(self._scheduler.stop_of(point)),
        )


def _is_timed(point: PointState, stop: StopRule) -> bool:
    """The time of a point's first few shots may be that of building a kernel, which would foretell days."""
    tally = point.tally
    if not point.rates or tally.seconds < _TIMED_SECONDS:
        return False
    is_far_on = point.timed_shots >= _TIMED_SHOTS or tally.progress(stop) >= _TIMED_PROGRESS
    return is_far_on or tally.seconds >= _LONGEST_BUILD_SECONDS
