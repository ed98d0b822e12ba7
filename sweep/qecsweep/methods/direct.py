"""Direct sampling: each point is one job and one stream of shots, which its partners share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qecsweep.methods.interface import JobPoints, Method, Planner, Run
from qecsweep.points.point import Point
from qecsweep.scheduling.entry import RECORDED, Finished, Stream
from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.ranges import RangeSet
from qecsweep.scheduling.sharing import Partnerships
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep.statistics import intervals

_TIMED_SECONDS = 0.1  # in shorter shards, the time is mostly overhead
_TIMED_SHOTS = 10_000
_TIMED_PROGRESS = 0.05
_LONGEST_BUILD_SECONDS = 10


class DirectPlanner(Planner):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._partnerships = Partnerships()
        self._streams: dict[str, Stream] = {}

    def jobs(self, point: Point | None) -> Iterator[JobPoints]:
        if point is not None:
            # Without records the sampler is faster still, and would lose by waiting for any decoder.
            is_fast = point.decoder.abilities.is_fast and point.decoder.needs_records
            yield JobPoints(
                [point], [point.source_id, is_fast, point.most_shots, point.source.recorded_shots]
            )

    def schedule(self, point_ids: Sequence[str], facts: Sequence[Any], decoder: str) -> bool:
        (point_id,), (source_id, is_fast, most_shots, recorded), run = point_ids, facts, self._run
        stream = self._streams[point_id] = Stream(point_id, RECORDED if recorded else self._seed)
        taken = self._ledger.ranges.get(stream, RangeSet()).copy()
        point = PointState(point_id, self._tally(point_id), taken, decoder=decoder, has_fast_decoder=is_fast)
        first_shot = run.first_shot
        if most_shots:
            stop = run.stop.within(most_shots)
            point.stop, first_shot = run.part.share(stop), run.part.shots(stop.max_shots or 0).start
        if first_shot:
            taken.add(0, first_shot)
        self._partnerships.join(point, source_id)
        self._scheduler.add_point(point)
        return point in self._scheduler.active

    def record(self, finished: Finished) -> None:
        stream, sampled = self._streams[finished.point.point_id], finished.sampled
        tally = Tally(sampled.counts, sampled.seconds)
        self._ledger.add(finished.entry(DIRECT.name, stream, finished.shot_offset, tally))

    def unfinished(self) -> dict[str, float]:
        stop_of = self._scheduler.stop_of
        return {point.point_id: point.tally.progress(stop_of(point)) for point in self._scheduler.active}

    def is_timed(self, point_id: str) -> bool:
        """The time of the first few shots may be that of building a kernel, which would foretell days."""
        point = self._scheduler.points[point_id]
        if not point.rates or point.tally.seconds < _TIMED_SECONDS:
            return False
        progress = point.tally.progress(self._scheduler.stop_of(point))
        is_far_on = point.timed_shots >= _TIMED_SHOTS or progress >= _TIMED_PROGRESS
        return is_far_on or point.tally.seconds >= _LONGEST_BUILD_SECONDS

    def seconds_left(self, point_id: str, progress: float) -> float | None:
        point = self._scheduler.points[point_id]
        return point.seconds_left(self._scheduler.stop_of(point))


class Direct(Method[None]):
    name = "direct"
    interval = intervals.METHOD
    work = "qecsweep_actors.worker.work:DirectWork"
    planner = DirectPlanner
    counts_give_rates = divides_by_range = True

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
