"""The stratified points of one job at work. To the scheduler, each of its streams is a point with a quota."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from qecsweep.methods.interface import Run
from qecsweep.methods.stratified.rounds import Rounds, StreamKey
from qecsweep.methods.stratified.rows import EXACT_SEED, NAME, Weighing, progress, strata_of
from qecsweep.scheduling.entry import Finished, Stream
from qecsweep.scheduling.point_state import OVERTIME, PointState
from qecsweep.scheduling.ranges import RangeSet
from qecsweep.scheduling.tally import Tally
from qecsweep_actors.worker.job import LOWEST_STRATA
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
        self._states: dict[StreamKey, PointState] = {}
        self._keys: dict[PointState, StreamKey] = {}
        self._enumeration = self._state(LOWEST_STRATA, "exact")
        self._enumeration.time_limit = self._enumeration_limit
        self._measure_progress()
        if self.is_complete or all(strata_of(run.ledger, point).is_enumerated for point in mean_faults):
            self._go_on()
        else:
            self._scheduler.set_quota(self._enumeration, 1)

    @property
    def is_complete(self) -> bool:
        return min(self.progress.values()) == 1

    @property
    def seconds(self) -> float:
        return sum(self._ledger.totals.get(point_id, Tally()).seconds for point_id in self.point_ids)

    def record(self, finished: Finished) -> None:
        if finished.point is self._enumeration:
            self._record_enumeration(finished)
        else:
            key, measured = self._keys[finished.point], _joined(finished.sampled.details)
            if key.role == "pilot":
                measured = replace(measured, failing=())
            elif measured.counts.errors * finished.shot_offset > _MANY_ERRORS * measured.counts.shots:
                measured = replace(measured, failing=measured.failing[:_FEW_FAILING])
            for point_id in self.point_ids:
                stream = self._rounds.stream(key, point_id)
                self._add(stream, finished.shot_offset, measured, finished.sampled.seconds, finished)
        if self._rounds.is_round_done or self.seconds >= self._budget:
            self._measure_progress()
            self._go_on()

    def _record_enumeration(self, finished: Finished) -> None:
        """A stratum that the clock cut off comes with no weights. Its row holds the time, and marks it."""
        for point_id in self.point_ids:
            known = strata_of(self._ledger, point_id).samples["exact"]
            new = [measured for measured in finished.sampled.details if measured.stratum not in known]
            for measured in new:
                stream = Stream(point_id, EXACT_SEED, measured.stratum, "exact")
                if not measured.weights:
                    stream = stream._replace(role="abandoned")
                    measured = replace(measured, weights=(Weights(),) * len(self.point_ids))
                attempts = self._ledger.ranges.get(stream, RangeSet()).lowest_free()
                self._add(stream, attempts, measured, finished.sampled.seconds / len(new), finished)

    def _add(
        self, stream: Stream, offset: int, measured: Measured, seconds: float, finished: Finished
    ) -> None:
        tally = Tally(measured.counts, seconds / len(self.point_ids))
        weights = measured.weights[self.point_ids.index(stream.point_id)]
        weighing = Weighing(self.job_id, self._mean_faults[stream.point_id], weights, measured.failing)
        self._ledger.add(finished.entry(NAME, stream, offset, tally, weighing))

    def _enumeration_limit(self, _usual: float) -> float:
        """Half of the time is left for the strata that must be sampled."""
        return (self._budget - self.seconds) / 2

    def _shard_limit(self, usual: float) -> float:
        if math.isinf(self._budget) or math.isinf(usual):
            return usual
        promised = sum(state.seconds_out for state in self._keys)
        # A stratum with no shots leaves only a bound, so none may take more than its share of the time.
        share = self._budget / sum(map(bool, self._rounds.quotas.values()))
        return min(usual, share, OVERTIME * self._budget - self.seconds - promised)

    def _measure_progress(self) -> None:
        for point_id in self.point_ids:
            tally, strata = self._ledger.totals.get(point_id, Tally()), strata_of(self._ledger, point_id)
            self.progress[point_id] = progress(tally, strata, self._scheduler.stop)

    def _go_on(self) -> None:
        if self.is_complete:
            for state in self._keys:
                self._scheduler.set_quota(state, 0)
            return
        while self._rounds.is_round_done:
            self._rounds.begin_round(self._scheduler.stop.max_shots)
        for key in self._rounds.quotas:
            state = self._states.get(key) or self._open(key)
            self._scheduler.set_quota(state, state.tally.counts.shots + self._rounds.missing(key))

    def _open(self, key: StreamKey) -> PointState:
        state = self._state(*key)
        state.taken, state.time_limit = self._rounds.stored(key).copy(), self._shard_limit
        if key.first_shot:
            state.taken.add(0, key.first_shot)
        self._states[key], self._keys[state] = state, key
        return state

    def _state(self, stratum: int | str, role: str) -> PointState:
        name = f"{self.job_id}/{stratum}/{role}"
        state = PointState(name, quota=0, job_id=self.job_id, stratum=stratum, decoder=self._decoder)
        self._scheduler.add_point(state)
        return state


def _joined(chunks: Sequence[Measured]) -> Measured:
    by_point = zip(*(chunk.weights for chunk in chunks), strict=True)
    return Measured(
        chunks[0].stratum,
        sum((chunk.counts for chunk in chunks), Counts()),
        tuple(sum(weights, Weights()) for weights in by_point),
        tuple(shot for chunk in chunks for shot in chunk.failing)[:FAILING_PER_SHARD],
    )
