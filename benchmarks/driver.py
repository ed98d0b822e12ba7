"""Measures the real driver and real actors on a private Ray.

    python benchmarks/driver.py [CIRCUIT]    shards per second, and one actor beside several on each device
    python benchmarks/driver.py --ledger DIR    the sustained rate of a run that has ended
    python benchmarks/driver.py --small    the wall time of a small sweep with --local

Rates come from the ledger's timestamps, so they leave out start-up and include every gap between shards.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import qecsweep
from qecsweep_actors.ray.cluster import Request, join_private, start_private
from qecsweep_actors.ray.launcher import Launcher
from qecsweep_kernels.hardware.devices import gpus_to_use

SHARING = 4


def last_workers(shards: pd.DataFrame) -> pd.DataFrame:
    """The shards of Ray's actors, if the run has moved to them from plain processes."""
    is_plain = shards.worker.str.contains("/local/")
    return shards if is_plain.all() else shards[~is_plain]


def sustained(shards: pd.DataFrame) -> tuple[float, float, float]:
    """Shots and shards per second, and the share of the time that workers sampled, once all had begun."""
    end = (shards.finished - shards.finished.min()).dt.total_seconds()
    start = end - shards.seconds
    begun, ended = start.groupby(shards.worker).min().max(), end.max()
    inside = ((end - begun) / shards.seconds).clip(0, 1)
    window = ended - begun
    busy = (inside * shards.seconds).sum() / (window * shards.worker.nunique())
    return (inside * shards.shots).sum() / window, inside.sum() / window, busy


def report(title: str, folder: Path) -> None:
    shards = last_workers(pd.read_parquet(folder / "shards"))
    shots, per_second, busy = sustained(shards)
    print(
        f"{title}: {shots:.3g} shots/s, {per_second:.0f} shards/s, "
        f"{shards.worker.nunique()} workers busy {busy:.1%} of the time, on {shards.device.iloc[0]}"
    )


def measure(circuit: str | None, seconds: float) -> None:
    source = {"circuits": circuit} if circuit else {"generator": "distillation:15_to_1", "grid": {"p": 0.001}}
    cases = {
        "one actor": (1, None, {"max_seconds": seconds}),
        f"{SHARING} actors": (SHARING, None, {"max_seconds": SHARING * seconds}),
        f"{SHARING} actors, one-shot shards": (SHARING, 1, {"max_shots": 2000}),
    }
    # One Ray serves all cases, and each is told that Ray's share of a card.
    shared = Request(workers=SHARING)
    with (
        closing(start_private(shared, gpus_to_use("auto"))) as private,
        tempfile.TemporaryDirectory() as scratch,
    ):
        cluster = join_private(shared, private)

        def launcher(_: object, request: Request, *rest: object) -> Launcher:
            return Launcher(cluster, request, print)

        for title, (workers, shard_shots, stop) in cases.items():
            config, out = {**source, "postselect": "all", "stop": stop}, Path(scratch, title)
            with (
                patch("qecsweep_actors.ray.launcher.Launcher", launcher),
                patch("qecsweep.driver.execution._plot"),
            ):
                qecsweep.run(config, out, workers=workers, shard_shots=shard_shots)
            report(title, out)


def time_small_sweep() -> None:
    """The demo at 1e6 shots a point, from the command to its exit."""
    command = [sys.executable, "-m", "qecsweep", "run", "--local", "--device=cpu", "--set=stop.max_shots=1e6"]
    for _ in range(3):
        with tempfile.TemporaryDirectory() as scratch:
            start = time.perf_counter()
            subprocess.run(command, cwd=scratch, check=True, capture_output=True)
            print(f"A small sweep: {time.perf_counter() - start:.2f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("circuit", nargs="?", type=os.path.abspath)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--ledger", type=Path)
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    if arguments.ledger:
        report(str(arguments.ledger), arguments.ledger)
    elif arguments.small:
        time_small_sweep()
    else:
        measure(arguments.circuit, arguments.seconds)
