"""Carries the scheduler's decisions to the workers, and their answers to the ledger."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import assert_never

from qecsweep.driver.loader import PointLoader
from qecsweep.driver.progress import Progress
from qecsweep.driver.signals import Interruption
from qecsweep.driver.status import Speedometer, status_of
from qecsweep.scheduling.entry import Finished
from qecsweep.scheduling.shard import Shard
from qecsweep_actors.ray.metrics import Metrics
from qecsweep_actors.worker.job import Compiled, Failed, Outcome, Rejected, Worker
from qecsweep_actors.worker.pool import Pool
from qecsweep_kernels.shots.counts import Counts

_POLL_SECONDS = 0.05
_SUMMARY_SHARE = 0.02  # of the time. It is made anew from all points, and loses nothing by being late.


class _Chore:
    """Runs every so often, and for at most its share of the time."""

    def __init__(
        self,
        action: Callable[[], object],
        seconds: Callable[[], float],
        can_run: Callable[[], bool] = lambda: True,
        share: float = 0.1,
    ) -> None:
        self._action, self._seconds, self._can_run, self._share = action, seconds, can_run, share
        self._due = 0.0

    def __call__(self) -> None:
        started = time.monotonic()
        if started >= self._due and self._can_run():
            self._action()
            self._due = started + max(self._seconds(), min((time.monotonic() - started) / self._share, 60))


class DriverLoop:
    def __init__(self, loader: PointLoader, pool: Pool[Shard], progress: Progress, metrics: Metrics) -> None:
        self._scheduler, self._loader, self._writer = loader.scheduler, loader, loader.writer
        self._pool, self._progress, self._metrics = pool, progress, metrics
        self._speedometer = Speedometer()
        self._started = time.monotonic()

    def run(self, interruption: Interruption) -> None:
        summarize = partial(self._writer.flush_soon, with_summary=True)
        chores = [
            _Chore(interruption.listen, lambda: 0.5),  # again, as Ray's start and end may replace a handler
            _Chore(self._police, lambda: 0.5),
            _Chore(self._give_way, lambda: _POLL_SECONDS),
            _Chore(self._report, lambda: 1),
            _Chore(self._writer.flush_soon, self._flush_seconds, self._can_write),
            _Chore(summarize, self._flush_seconds, self._can_write, _SUMMARY_SHARE),
        ]
        while interruption.signal_number is None and not (self._scheduler.done and self._loader.exhausted):
            self._loader.admit_ready()
            for worker in self._pool.arrivals():
                self._scheduler.add_worker(worker)
            for shard in self._scheduler.assign(time.monotonic()):
                jobs = {point.job_id: self._loader.job(point.job_id) for point in shard.points}
                self._pool.submit(shard.worker, shard, self._name(shard), jobs, shard.order)
            for shard, outcome in self._pool.outcomes(_POLL_SECONDS):
                self._receive(shard, outcome)
            for chore in chores:
                chore()
        self._metrics.export()

    def _can_write(self) -> bool:
        return not self._writer.outbox.is_sending

    def _flush_seconds(self) -> float:
        """A kill costs at most this much work. It grows, so that a run of days leaves few files."""
        return min(max(2, (time.monotonic() - self._started) / 100), 30)

    def _receive(self, shard: Shard, outcome: Outcome) -> None:
        scheduler, now = self._scheduler, time.monotonic()
        running = [point for point in shard.points if point in scheduler.active]
        self._loader.build_rest()  # at the latest; sooner, it may take a core from the workers' start
        match outcome:
            case Compiled():
                scheduler.compiled(shard, outcome, now)
                for job_id, found in outcome.warnings.items():
                    for message in self._loader.sweep.watch.unsaid(found) if found else ():
                        warnings.warn(f"{self._loader.names[job_id]}: {message}", stacklevel=1)
            case list():
                self._store(scheduler.finish(shard, outcome, now), now)
            case Rejected() | Failed(may_lack_memory=True) if len(shard.points) > 1:
                scheduler.separate(shard, now)
            case Rejected(may_lack_memory=True):
                scheduler.keep_for_larger(shard, outcome.reason, now)
            case Rejected():
                scheduler.reject(shard, outcome.reason, now)
            case Failed(may_lack_memory=True) if scheduler.has_larger_worker(shard.worker):
                scheduler.keep_for_larger(shard, outcome.reason, now)
            case Failed():
                self._retry(shard, outcome)
            case _:
                assert_never(outcome)
        for point in (point for point in running if point.point_id in scheduler.given_up):
            self._say_given_up(point.job_id)

    def _name(self, shard: Shard) -> str:
        """Ray keeps statistics for each name, so small points share one."""
        names = (self._loader.names[point.job_id] for point in shard.points)
        return "several small points" if shard.order.apart else " and ".join(names)

    def _say_given_up(self, job_id: str) -> None:
        self._progress.say(f"Gave up on {self._loader.names[job_id]}; the other points go on.")

    def _store(self, results: list[Finished], now: float) -> None:
        shots = sum(finished.sampled.counts.shots for finished in results)
        self._speedometer.count(shots, sum(finished.sampled.seconds for finished in results), now)
        for finished in results:
            self._loader.planner.record(finished)
            counts = finished.sampled.counts
            shown = counts if self._loader.method.counts_give_rates else Counts(counts.shots)
            self._metrics.count_shard(self._loader.names[finished.point.job_id], shown)

    def _retry(self, shard: Shard, failure: Failed) -> None:
        self._progress.say(f"Lost the worker {shard.worker.name} on {self._name(shard)}: {failure.reason}")
        self._scheduler.fail(shard, failure)
        self._pool.dismiss(shard.worker)
        for point in shard.points:
            self._metrics.count_retry(self._loader.names[point.job_id])

    def _police(self) -> None:
        """End workers that hang or are retired, and points that fit no worker."""
        for shard, outcome in self._pool.outcomes(0):  # the driver itself may have been held up
            self._receive(shard, outcome)
        for shard, failure in self._scheduler.overdue(time.monotonic()):
            self._receive(shard, failure)
        retired = self._scheduler.retries.retired
        for slot, reason in retired.items():
            self._pool.bar(slot, f"it is retired after failing again and again, last with {reason}")
        for worker in self._scheduler.workers:
            if worker.slot in retired:
                self._dismiss(worker)
        if not self._pool.expects_workers:
            for point in self._scheduler.refuse_too_large():
                self._say_given_up(point.job_id)

    def _give_way(self) -> None:
        for worker in self._pool.superseded():
            self._dismiss(worker)

    def _dismiss(self, worker: Worker) -> None:
        self._scheduler.remove_worker(worker)
        self._pool.dismiss(worker)

    def _report(self) -> None:
        speed = self._speedometer.read(time.monotonic())
        status = status_of(self._loader, len(self._scheduler.workers), speed)
        left = math.inf if status.seconds_left is None else status.seconds_left
        self._pool.seconds_left = left if speed.shots_per_second else 0.0
        self._progress.show(status)
        gauges = asdict(status)
        del gauges["seconds_left"]
        self._metrics.export(**gauges)
