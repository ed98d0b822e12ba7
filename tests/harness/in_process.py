"""The driver's own parts and a worker's, in one process."""

from contextlib import closing
from dataclasses import replace

from qecsweep.config.sweep import read_sweep
from qecsweep.driver.loader import PointLoader
from qecsweep.scheduling.part import WHOLE
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep.store.writer import open_writer
from qecsweep_actors.worker.job import Worker
from qecsweep_actors.worker.job_runner import JobRunner


def drive(scheduler, planner, job_of, device="cpu", workers=1, most_shards=None, shard_seconds=1e-3):
    """Shards finish in the opposite order to that in which they went out. None is a real clock."""
    for number in range(workers):
        scheduler.add_worker(Worker(f"worker {number}", f"slot {number}", "cpu", "cpu"))
    runner, done = JobRunner(device), 0
    while not scheduler.done:
        shards = list(scheduler.assign(0))
        assert shards, "the sweep does not end"
        for shard in reversed(shards):
            if (done := done + 1) - 1 == most_shards:
                return
            results = runner.sample(
                {point.job_id: job_of(point.job_id) for point in shard.points}, shard.order
            )
            assert isinstance(results, list), results
            if shard_seconds:
                results = [replace(sampled, seconds=shard_seconds, seconds_saved=0) for sampled in results]
            for finished in scheduler.finish(shard, results, 0):
                planner.record(finished)


def run(config, out, device="cpu", shard_shots=None, part=WHOLE, **options):
    sweep = read_sweep(config)
    scheduler = Scheduler(part.share(sweep.stop), shard_shots)
    with open_writer(out) as writer, closing(PointLoader(sweep, writer, scheduler, part)) as loader:
        while not loader.exhausted:
            loader.find_work()
        drive(scheduler, loader.planner, loader.job, device, **options)
        return writer.publish()
