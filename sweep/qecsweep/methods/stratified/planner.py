"""Points that differ only in their noise probabilities share a job and its shots."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from qecsweep.methods.interface import Bundle, Run
from qecsweep.methods.outlook import Outlook, Standing
from qecsweep.methods.stratified.rows import strata_of
from qecsweep.methods.stratified.study import Study
from qecsweep.points.point import Point
from qecsweep.scheduling.scheduler import Shard
from qecsweep.scheduling.tally import Tally
from qecsweep.statistics.weighted import estimate
from qecsweep_actors.worker.job import Sampled
from qecsweep_kernels.estimators.stratified.faults import Faults, counted_faults
from qecsweep_kernels.estimators.stratified.sharing import can_serve, kinship
from qecsweep_kernels.sampler.program import compile_task

MOST_SERVED = 64  # each shard adds a ledger row for each point


class StratifiedPlanner:
    def __init__(self, run: Run) -> None:
        self._run, self._scheduler, self._ledger = run, run.scheduler, run.ledger
        self._studies: dict[str, Study] = {}
        self._open: defaultdict[Hashable, list[tuple[Faults, Bundle]]] = defaultdict(list)
        # Points go on together only from the same stored ranges.
        self._stored: defaultdict[str, set[Hashable]] = defaultdict(set)
        for stream, ranges in run.ledger.ranges.items():
            if stream.seed == str(run.seed) and stream.role:
                self._stored[stream.point_id].add((stream.stratum, stream.role, ranges.edges))

    def bundles(self, point: Point | None) -> Iterator[Bundle]:
        if point is None:
            yield from (bundle for kin in self._open.values() for _, bundle in kin)
            return
        faults = counted_faults(compile_task(point.task))
        key = kinship(point.task, point.decoder, faults)
        if key is None:
            yield Bundle([point], [faults.mean])
            return
        kin = self._open[key, frozenset(self._stored[point.point_id])]
        place = next((i for i, (sampled, _) in enumerate(kin) if can_serve(sampled, faults)), len(kin))
        if place == len(kin):
            kin.append((faults, Bundle([])))
        bundle = kin[place][1]
        bundle.points.append(point)
        bundle.facts.append(faults.mean)
        if len(bundle.points) == MOST_SERVED:
            yield kin.pop(place)[1]

    def schedule(self, point_ids: Sequence[str], facts: Sequence[float], decoder: str) -> bool:
        """The facts are the points' mean numbers of faults."""
        study = Study(dict(zip(point_ids, facts, strict=True)), decoder, self._run)
        self._studies[study.job_id] = study
        return not study.is_complete

    def record(self, shard: Shard, sampled: Sampled) -> None:
        self._studies[shard.order.job_id].record(shard, sampled)

    def failures(self) -> dict[str, str]:
        """A round that lacks a lane never ends, so its study stops by itself."""
        lanes = self._scheduler.given_up.items()
        return {point_id: reason for lane, reason in lanes for point_id in self._study(lane).point_ids}

    def outlook(self) -> Outlook:
        failed, running = self.failures(), self._running()
        complete = sum(len(s.point_ids) for s in self._studies.values() if s.is_complete)
        outlook = Outlook(complete, len(failed), [], [], sum(s.seconds for s in self._studies.values()))
        for study in running:
            progress, points = min(study.progress.values()), len(study.point_ids)
            outlook.progress.extend([progress] * points)
            if seconds := study.seconds:
                outlook.seconds_left.extend(
                    [seconds / points * (1 / progress - 1) if progress else None] * points
                )
        return outlook

    def standings(self, most: int) -> list[Standing]:
        every = list(self._studies.values())
        shown = every if sum(len(study.point_ids) for study in every) <= most else self._running()
        points = (item for study in shown for item in study.progress.items())
        return [self._standing(*point) for point in itertools.islice(points, most)]

    def _standing(self, point_id: str, progress: float) -> Standing:
        rates = estimate(strata_of(self._ledger, point_id))
        return Standing(
            point_id,
            self._ledger.totals.get(point_id, Tally()).counts.shots,
            kept_share=1 - rates.discard_rate,
            errors=None,
            error_rate=rates.error_rate,
            interval=(rates.error_rate_low, rates.error_rate_high),
            progress=progress,
        )

    def _running(self) -> list[Study]:
        failed = self.failures()
        return [s for s in self._studies.values() if not s.is_complete and s.job_id not in failed]

    def _study(self, lane_id: str) -> Study:
        return self._studies[self._scheduler.points[lane_id].job_id]
