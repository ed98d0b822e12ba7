"""A run on GPUs begins with plain processes, and moves to Ray if it is long. Here cores stand in for them."""

import subprocess
import sys

import pandas as pd
import pytest

from harness.sweeps import RANDOM_ON_PURPOSE, assert_undisturbed, write_config

pytestmark = RANDOM_ON_PURPOSE

PRELUDE = """
import sys, psutil, qecsweep
from qecsweep.driver import relay, workers
"""
# Each shot is slow until Ray has taken over or failed, so the run cannot end before that.
MOVING = """
from dataclasses import replace
from qecsweep_actors.local.pool import LocalPool

workers.Workers._relays, relay.LATEST_SECONDS = True, 0
plain, submit, launch, is_slow = set(), LocalPool.submit, workers.Workers._launch, True

def submit_slowly(pool, worker, shard, title, jobs, order):
    plain.add(int(worker.name.rpartition("/")[2]))
    __import__("time").sleep(0.05 * is_slow)
    submit(pool, worker, shard, title, jobs, replace(order, seconds=0) if is_slow else order)

def launch_watched(*given):
    cluster, actors = launch(*given)
    prepare = actors._launcher._prepare
    actors._launcher._prepare = lambda actor: print(sum(map(psutil.pid_exists, plain))) or prepare(actor)
    return cluster, actors

LocalPool.submit, workers.Workers._launch = submit_slowly, launch_watched
"""
FAILING = """
from qecsweep_kernels.errors import DeviceError

def fail(*_):
    global is_slow
    is_slow = False
    raise DeviceError("It has failed. Run again to resume.")
"""
AFTER_THE_MOVE = """
def launch_failing(*given):
    cluster, actors = launch(*given)
    actors._launcher._prepare = fail
    return cluster, actors

workers.Workers._launch = launch_failing
"""


def run(folder, script, then=""):
    config = write_config(folder, 10**6)
    code = f"{PRELUDE}{script}\nqecsweep.run({str(config)!r}, 'out', workers=2)\n{then}"
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_undisturbed(config, folder / "out")
    return done, set(pd.read_parquet(folder / "out/shards").worker.str.contains("/local/"))


@pytest.mark.ray
def test_a_long_run_moves_to_actors_once_the_plain_processes_have_ended(tmp_path):
    done, were_plain = run(tmp_path, MOVING)

    assert were_plain == {True, False}
    assert done.stdout.split() == ["0", "0"]
    assert done.stderr.count("Dashboard: http://127.0.0.1") == 1
    assert "Lost the worker" not in done.stderr


@pytest.mark.parametrize(
    "fault",
    ["workers.start_private = fail", pytest.param(AFTER_THE_MOVE, marks=pytest.mark.ray)],
    ids=["Ray", "actors"],
)
def test_a_run_goes_on_with_plain_processes_if_no_actor_can_take_over(tmp_path, fault):
    done, were_plain = run(tmp_path, MOVING + FAILING + fault, "assert not psutil.Process().children()")

    assert were_plain == {True}
    assert done.stderr.count("or decoder workers. It has failed.\n") == 1


def test_a_short_run_never_starts_ray(tmp_path):
    script = "workers.Workers._relays, relay.LONG_SECONDS, relay.LATEST_SECONDS = True, 1e999, 1e999"

    assert run(tmp_path, script, "assert 'ray' not in sys.modules")[1] == {True}


def test_a_card_that_proves_unusable_gives_way_to_the_cores(tmp_path):
    script = "import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''; workers.gpus_present = lambda: 1"
    run(tmp_path, script)

    assert all(name.startswith("CPU") for name in pd.read_parquet(tmp_path / "out/shards").device)
