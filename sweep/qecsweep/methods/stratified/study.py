"""One bundle of stratified points at work. To the scheduler, each of its lanes is a point with a quota."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from qecsweep.methods.interface import Run
from qecsweep.methods.stratified.rounds import Lane, Rounds
from qecsweep.methods.stratified.rows import EXACT_SEED, NAME, Weighing, progress, strata_of
from qecsweep.scheduling.entry import Entry, Stream
from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.ranges import RangeSet
from qecsweep.scheduling.scheduler import Shard
from qecsweep.scheduling.tally import Tally
from qecsweep_actors.worker.job import LOWEST_STRATA, Sampled
from qecsweep_kernels.build import build_id
from qecsweep_kernels.estimators.stratified.weights import FAILING_PER_SHARD, Measured, Weights
from qecsweep_kernels.shots.counts import Counts

_MANY_ERRORS = 4096  # in a stratum, that are enough for an error budget. Later rows list only a few
_FEW_FAILING = 64


class Study:
    def __init__(self, mean_faults: Mapping[str, float], decoder: str, run: Run) -> None:
        self.point_ids = list(mean_faults)
        self.job_id = self.point_ids[0]
        self.progress = dict.fromkeys(mean_faults, 0.0)  # as of the last round's end
        self._mean_faults, self._decoder = mean_faults, decoder
        self._ledger, self._scheduler = run.ledger, run.scheduler
        self._budget = (run.scheduler.stop.max_seconds or math.inf) * len(mean_faults)
        self._rounds = Rounds(mean_faults, str(run.seed), run.ledger)
        self._states: dict[Lane, PointState] = {}
        self._lanes: dict[PointState, Lane] = {}
        self._enumeration = self._state(LOWEST_STRATA, "exact")
        self._enumeration.time_limit = self._enumeration_limit
        self._measure_progress()
        if self.is_complete or all(strata_of(run.ledger, key).is_enumerated for key in mean_faults):
            self._go_on()
        else:
            self._scheduler.set_quota(self._enumeration, 1)

    @property
    def is_complete(self) -> bool:
        return min(self.progress.values()) == 1

    @property
    def seconds(self) -> float:
        return sum(self._ledger.totals.get(point_id, Tally()).seconds for point_id in self.point_ids)

    def record(self, shard: Shard, sampled: Sampled) -> None:
        if shard.point is self._enumeration:
            self._record_enumeration(shard, sampled)
        else:
            lane, measured = self._lanes[shard.point], _joined(sampled.details)
            if lane.role == "pilot":
                measured = replace(measured, failing=())
            elif measured.counts.errors * shard.shot_offset > _MANY_ERRORS * measured.counts.shots:
                measured = replace(measured, failing=measured.failing[:_FEW_FAILING])
            for point_id in self.point_ids:
                stream = self._rounds.stream(lane, point_id)
                self._add(stream, shard.shot_offset, measured, sampled.seconds, shard, sampled)
        if self._rounds.is_round_done or self.seconds >= self._budget:
            self._measure_progress()
            self._go_on()

    def _record_enumeration(self, shard: Shard, sampled: Sampled) -> None:
        """A stratum that the clock cut off comes with no weights. Its row holds the time, and marks it."""
        for point_id in self.point_ids:
            known = strata_of(self._ledger, point_id).samples["exact"]
            new = [measured for measured in sampled.details if measured.stratum not in known]
            for measured in new:
                stream = Stream(point_id, EXACT_SEED, measured.stratum, "exact")
                if not measured.weights:
                    stream = stream._replace(role="abandoned")
                    measured = replace(measured, weights=(Weights(),) * len(self.point_ids))
                attempts = self._ledger.ranges.get(stream, RangeSet()).lowest_free()
                self._add(stream, attempts, measured, sampled.seconds / len(new), shard, sampled)

    def _add(
        self, stream: Stream, offset: int, measured: Measured, seconds: float, shard: Shard, sampled: Sampled
    ) -> None:
        tally = Tally(measured.counts, seconds / len(self.point_ids))
        weights = measured.weights[self.point_ids.index(stream.point_id)]
        weighing = Weighing(self.job_id, self._mean_faults[stream.point_id], weights, measured.failing)
        origin = sampled.finished, shard.worker.device_name, shard.worker.name, build_id()
        self._ledger.add(Entry(NAME, stream, offset, tally, *origin, weighing))

    def _enumeration_limit(self, _usual: float) -> float:
        return (self._budget - self.seconds) / 2

    def _shard_limit(self, usual: float) -> float:
        if math.isinf(self._budget) or math.isinf(usual):
            return usual
        promised = sum(state.seconds_out for state in self._lanes)
        # A stratum with no shots leaves only a bound, so none may take more than its share of the time.
        share = self._budget / sum(map(bool, self._rounds.quotas.values()))
        return min(usual, share, 1.01 * self._budget - self.seconds - promised)

    def _measure_progress(self) -> None:
        for point_id in self.point_ids:
            tally, strata = self._ledger.totals.get(point_id, Tally()), strata_of(self._ledger, point_id)
            self.progress[point_id] = progress(tally, strata, self._scheduler.stop)

    def _go_on(self) -> None:
        if self.is_complete:
            for state in self._lanes:
                self._scheduler.set_quota(state, 0)
            return
        while self._rounds.is_round_done:
            self._rounds.begin_round(self._scheduler.stop.max_shots)
        for lane in self._rounds.quotas:
            state = self._states.get(lane) or self._open(lane)
            self._scheduler.set_quota(state, state.tally.counts.shots + self._rounds.missing(lane))

    def _open(self, lane: Lane) -> PointState:
        state = self._state(*lane)
        state.taken, state.time_limit = self._rounds.stored(lane).copy(), self._shard_limit
        if lane.first_shot:
            state.taken.add(0, lane.first_shot)
        self._states[lane], self._lanes[state] = state, lane
        return state

    def _state(self, stratum: int | str, role: str) -> PointState:
        name = f"{self.job_id}/{stratum}/{role}"
        state = PointState(name, quota=0, job_id=self.job_id, stratum=stratum, decoder=self._decoder)
        self._scheduler.add_point(state)
        return state


def _joined(slices: Iterable[Measured]) -> Measured:
    slices = list(slices)
    by_point = zip(*(part.weights for part in slices), strict=True)
    return Measured(
        slices[0].stratum,
        sum((part.counts for part in slices), Counts()),
        tuple(sum(weights, Weights()) for weights in by_point),
        tuple(shot for part in slices for shot in part.failing)[:FAILING_PER_SHARD],
    )
