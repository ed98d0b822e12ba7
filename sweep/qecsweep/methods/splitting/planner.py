"""Splitting points go round by round. To the scheduler, each level of a point is a point with a quota."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from qecsweep.methods.interface import JobPoints, Planner, Run
from qecsweep.methods.splitting.levels import NAME, Descents, Levels, seconds_left
from qecsweep.points.point import Point
from qecsweep.scheduling.entry import Finished, Stream
from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.ranges import RangeSet
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep_actors.worker.job import Worker
from qecsweep_kernels.estimators.splitting.noise import check_splittable
from qecsweep_kernels.estimators.splitting.outcome import SETS
from qecsweep_kernels.sampler.program import compile_task
from qecsweep_kernels.shots.counts import Counts

# The populations of a shard move as one batch, and a small one leaves most of a GPU idle.
_SHARD_POPULATIONS = {"cpu": (1, 16), "gpu": (16, 256)}
_SHARD_SECONDS = {"cpu": 2, "gpu": 20}


class SplittingPlanner(Planner):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._decoders: dict[str, str] = {}  # of every point
        self._running: dict[str, PointState] = {}  # the level at work, by point

    def jobs(self, point: Point | None) -> Iterator[JobPoints]:
        if point is not None:
            check_splittable(compile_task(point.task), point.decoder)
            yield JobPoints([point])

    def schedule(self, point_ids: Sequence[str], facts: Sequence[Any], decoder: str) -> bool:
        (point_id,) = point_ids
        self._decoders[point_id] = decoder
        self._begin_round(point_id)
        return point_id in self._running

    def record(self, finished: Finished) -> None:
        state, offset, sampled = finished.point, finished.shot_offset, finished.sampled
        stream = self._stream(state)
        assert stream.stratum is not None
        tally = Tally(Counts(len(sampled.details) * SETS * stream.stratum), sampled.seconds)
        if not sampled.details:  # its time counts, and its shots stay free for a run with more
            stream = stream._replace(role="abandoned")
            offset = self._ledger.ranges.get(stream, RangeSet()).lowest_free()
        self._ledger.add(finished.entry(NAME, stream, offset, tally, Descents(sampled.details)))
        if self._budget_left(state.job_id) <= 0:
            self._scheduler.set_quota(state, 0)
            self._running.pop(state.job_id, None)
        # Only whole rounds decide, so that the order in which shards finish changes nothing.
        elif state.tally.counts.shots == state.quota:
            self._begin_round(state.job_id)

    def unfinished(self) -> dict[str, float]:
        return {point_id: self._progress(point_id) for point_id in self._running}

    def _progress(self, point_id: str) -> float:
        stop = self._scheduler.stop
        spent = self._tally(point_id).progress(StopRule(stop.max_shots, max_seconds=stop.max_seconds))
        return max(spent, self._levels(point_id).precision_reached(stop))

    def _begin_round(self, point_id: str) -> None:
        last = self._running.pop(point_id, None)
        wanted = self._levels(point_id).next_round(self._tally(point_id), self._scheduler.stop)
        if wanted is None:
            return
        state = last if last and last.stratum == wanted.moves else self._open(point_id, wanted.moves)
        state.rates = last.rates if last else {}
        self._running[point_id] = state
        self._scheduler.set_quota(state, state.tally.counts.shots + wanted.populations * SETS * wanted.moves)

    def _open(self, point_id: str, moves: int) -> PointState:
        state = PointState(f"{point_id}/{moves}", quota=0, job_id=point_id, stratum=moves)
        state.taken = self._ledger.ranges.get(self._stream(state), RangeSet()).copy()
        state.decoder, state.time_limit = self._decoders[point_id], lambda _: self._budget_left(point_id)
        state.shard_size = partial(self._shard_size, state, SETS * moves)
        self._scheduler.add_point(state)
        return state

    def _shard_size(self, state: PointState, each: int, worker: Worker) -> int:
        """Whole populations, of `each` shots."""
        least, most = _SHARD_POPULATIONS[worker.device]
        sharing = max(1, len(self._scheduler.workers) / len(self._running))
        share = ((state.quota or 0) - state.tally.counts.shots) / sharing
        in_time = (state.rate(worker.device_name) or 0) * _SHARD_SECONDS[worker.device]
        return each * max(least, min(math.ceil(min(share, in_time) / each), most))

    def _stream(self, state: PointState) -> Stream:
        assert isinstance(state.stratum, int)
        return Stream(state.job_id, self._seed, state.stratum)

    def _budget_left(self, point_id: str) -> float:
        return seconds_left(self._tally(point_id), self._scheduler.stop)

    def _levels(self, point_id: str) -> Levels:
        return self._ledger.evidence.get(point_id) or Levels()
