"""Measures the driver with many real Ray actors on several nodes of one machine, and with large grids.

    python benchmarks/scaling.py --actors 256 --points 1 1000 10000 100000

The actors are light: they sleep for as long as their shots would take. All else is a whole run, from reading
the config to the plot. Starting an actor takes a second or two of one core, so 256 need a large machine.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import ray

import qecsweep
from driver import sustained
from qecsweep_actors.worker.job import Compiled, Prepared, Sampled
from qecsweep_kernels.build import build_id
from qecsweep_kernels.shots.counts import Counts

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from harness.cluster import loopback_cluster

SHOTS_PER_SECOND = 1e9
# Hundreds of workers on one machine would spend its cores on reports, and give up waiting to start.
FRUGAL_RAY = {
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_worker_register_timeout_seconds": "900",
    "RAY_worker_niceness": "0",
}
CIRCUIT = "X_ERROR({p}) 0 1\nM 0 1\nDETECTOR rec[-1] rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-1]"


class LightActor:
    def __init__(self, *_):
        pass

    def describe(self):
        node = ray.get_runtime_context().get_node_id()
        return {"version": build_id(), "node": node, "host": "light", "pid": str(os.getpid()), "gpu": ""}

    def prepare(self):
        return Prepared("light", 0)

    def compile(self, *_):
        return Compiled(0)

    def sample(self, jobs, order):
        shots = max(1, int(min(order.shots, order.seconds * SHOTS_PER_SECOND)))
        time.sleep(len(jobs) * (seconds := shots / SHOTS_PER_SECOND))
        return [Sampled(Counts(shots, 0, shots // 1000), seconds, datetime.now(UTC))] * len(jobs)


def measure(points: int, actors: int, seconds: float) -> None:
    """All points together are `seconds` of work for each actor."""
    shots = int(SHOTS_PER_SECOND * seconds * actors / points)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "a.stim").write_text(CIRCUIT)
        strengths = {"start": 0.001, "stop": 0.1, "num": points} if points > 1 else 0.001
        config = {"circuits": f"{scratch}/a.stim", "grid": {"p": strengths}, "stop": {"max_shots": shots}}
        started, cpu = pd.Timestamp.now("UTC"), time.process_time()
        table = qecsweep.run(config, f"{scratch}/out", workers=actors)
        wall, cpu = (pd.Timestamp.now("UTC") - started).total_seconds(), time.process_time() - cpu
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        shards = pd.read_parquet(f"{scratch}/out/shards", columns=["finished", "seconds", "shots", "worker"])
    assert list(table.shots) == [shots] * points
    _, per_second, busy = sustained(shards)
    print(
        f"{points:,} points, {shards.worker.nunique()} actors: {wall:.1f} s, first shard after "
        f"{(shards.finished.min() - started).total_seconds():.1f} s; driver {cpu:.1f} CPU s, "
        f"peak {memory:.0f} MiB; once all had begun, {per_second:.0f} shards/s and {busy:.1%} busy",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--actors", type=int, default=256)
    parser.add_argument("--nodes", type=int, default=4)
    parser.add_argument("--points", type=int, nargs="+", default=[1000])
    parser.add_argument("--seconds", type=float, default=30, help="of work for each actor")
    given = parser.parse_args()
    os.environ.update(FRUGAL_RAY)
    with (
        loopback_cluster(num_cpus=0, include_dashboard=False) as cluster,
        patch("qecsweep_actors.ray.launcher.SamplingActor", LightActor),
    ):
        for _ in range(given.nodes):
            cluster.add_node(num_cpus=-(-given.actors // given.nodes), object_store_memory=2**27)
        for count in sorted(given.points):  # the peak of memory only rises
            measure(count, given.actors, given.seconds)
