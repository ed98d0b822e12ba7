"""Points that differ only in their noise probabilities share a job and its shots."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from qecsweep.methods.interface import JobPoints, Planner, Run
from qecsweep.methods.stratified.study import Study
from qecsweep.points.point import Point
from qecsweep.scheduling.entry import Finished
from qecsweep_kernels.estimators.stratified.faults import Faults, counted_faults
from qecsweep_kernels.estimators.stratified.sharing import can_serve, sharing_key
from qecsweep_kernels.sampler.program import compile_task

MOST_SERVED = 64  # each shard adds a ledger row for each point


class StratifiedPlanner(Planner):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._studies: dict[str, Study] = {}
        # The jobs that can take more points, by what all points of one must have in common.
        self._open: defaultdict[Hashable, list[tuple[Faults, JobPoints]]] = defaultdict(list)
        # Points go on together only from the same stored ranges.
        self._stored: defaultdict[str, set[Hashable]] = defaultdict(set)
        for stream, ranges in run.ledger.ranges.items():
            if stream.seed == str(run.seed) and stream.role:
                self._stored[stream.point_id].add((stream.stratum, stream.role, ranges.edges))

    def jobs(self, point: Point | None) -> Iterator[JobPoints]:
        if point is None:
            yield from (job for alike in self._open.values() for _, job in alike)
            return
        faults = counted_faults(compile_task(point.task))
        key = sharing_key(point.task, point.decoder, faults)
        if key is None:
            yield JobPoints([point], [faults.mean])
            return
        alike = self._open[key, frozenset(self._stored[point.point_id])]
        place = next((i for i, (sampled, _) in enumerate(alike) if can_serve(sampled, faults)), len(alike))
        if place == len(alike):
            alike.append((faults, JobPoints([])))
        job = alike[place][1]
        job.points.append(point)
        job.facts.append(faults.mean)
        if len(job.points) == MOST_SERVED:
            yield alike.pop(place)[1]

    def schedule(self, point_ids: Sequence[str], facts: Sequence[float], decoder: str) -> bool:
        """The facts are the points' mean numbers of faults."""
        study = Study(dict(zip(point_ids, facts, strict=True)), decoder, self._run)
        self._studies[study.job_id] = study
        return not study.is_complete

    def record(self, finished: Finished) -> None:
        self._studies[finished.point.job_id].record(finished)

    def unfinished(self) -> dict[str, float]:
        """Points that share shots go on until the last is complete."""
        least = {study: min(study.progress.values()) for study in self._studies.values()}
        return {point_id: done for study, done in least.items() if done < 1 for point_id in study.point_ids}

    def failures(self) -> dict[str, str]:
        """A round that lacks a stream never ends, so its study stops by itself."""
        jobs = super().failures().items()
        return {point_id: reason for job_id, reason in jobs for point_id in self._studies[job_id].point_ids}
