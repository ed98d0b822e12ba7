"""Sweeps on three hosts, whose network fails. The first has Ray's head and the driver."""

import os
import secrets
import subprocess
import sys
from contextlib import ExitStack

import pandas as pd
import pytest

from harness import hosts, in_process
from harness.cluster import wait_until
from harness.sweeps import RANDOM_ON_PURPOSE, assert_undisturbed, write_config
from qecsweep_actors.ray.keeper import kill_session

pytestmark = [pytest.mark.hosts, RANDOM_ON_PURPOSE]

HEAD = f"{hosts.address(1)}:6379"
PATIENCE = 400


class Run:
    """It has no end, so that it outlasts whatever a test does to it."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self.out = folder, stack, folder / "out"
        self._nodes = {}
        self._environment = {
            **os.environ,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "PYTHONUNBUFFERED": "1",
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",
        }

    def start(self, *options):
        head = ["--head", "--node-ip-address", hosts.address(1), "--include-dashboard=false", "--num-cpus=0"]
        self._start_node(1, *head)
        for host in hosts.HOSTS[1:]:
            self.join(host)
        config = write_config(self._folder, 10**15)
        command = [sys.executable, "-m", "qecsweep", "run", config, "--out", self.out, "--address", HEAD]
        self._driver = self._start(1, "driver", *command, "--shard-shots=50000", *options)
        self.wait_for_shards(2, 3)

    def join(self, host):
        """In place of the node that it had, if any."""
        if host in self._nodes:
            kill_session(self._nodes[host].pid)
        self._start_node(host, "--address", HEAD, "--num-cpus=1")

    def log(self, name="driver"):
        return (self._folder / f"{name}.log").read_text()

    def wait_until(self, condition):
        def holds():
            assert self._driver.poll() is None, self.log()
            return condition()

        wait_until(holds, PATIENCE)

    def shards(self):
        return pd.read_parquet(self.out / "shards")

    def wait_for_shards(self, *numbers):
        """That these hosts have sampled from now on."""
        since, wanted = pd.Timestamp.now("UTC"), {f"host{number}" for number in numbers}

        def seen():
            rows = self.shards()
            return {worker.partition("/")[0] for worker in rows.worker[rows.finished > since]}

        self.wait_until(lambda: (self.out / "summary.parquet").exists() and wanted <= seen())

    def assert_counts_of_a_calm_run(self):
        self._driver.terminate()
        assert self._driver.wait(PATIENCE) == 143, self.log()
        assert "Gave up" not in self.log()
        stored = self.shards()
        config = write_config(self._folder, (stored.shot_offset + stored.shots).max())
        in_process.run(config, self.out)  # fills the holes that the end left
        assert_undisturbed(config, self.out)

    def _start_node(self, host, *options):
        command = ["ray", "start", "--block", "--object-store-memory=100000000", *options]
        self._nodes[host] = self._start(host, f"host{host}", *command)
        wait_until(lambda: "Ray runtime started" in self.log(f"host{host}"), PATIENCE)

    def _start(self, host, name, *command):
        with (self._folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                hosts.on_host(host, *command),
                env=self._environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._stack.callback(process.wait)
        self._stack.callback(kill_session, process.pid)
        return process


@pytest.fixture
def run(tmp_path):
    hosts.skip_without_hosts()
    with ExitStack() as stack:
        yield Run(tmp_path, stack)


def test_a_host_is_cut_off_for_good(run):
    run.start()

    with hosts.cut_off(3):
        run.wait_until(lambda: "Lost the worker host3" in run.log())
        run.wait_for_shards(2)
        run.assert_counts_of_a_calm_run()


def test_a_link_returns_while_its_shards_run_elsewhere(run):
    run.start("--timeout=3")

    with hosts.cut_off(3):
        run.wait_until(lambda: "Lost the worker host3" in run.log())

    run.wait_for_shards(2, 3)
    run.assert_counts_of_a_calm_run()


def test_one_link_is_lossy_and_the_other_slow(run):
    run.start()

    with hosts.lossy(2) as of_lossy, hosts.slowed(3) as of_slow:
        run.wait_until(lambda: of_lossy()[0] > 100 and of_slow()[1] > 100)
        run.wait_for_shards(2, 3)
        run.assert_counts_of_a_calm_run()


def test_the_driver_is_cut_off_from_all_workers_until_ray_gives_them_up(run):
    run.start()

    with hosts.cut_off(1):
        run.wait_until(lambda: "Waiting for 1 more CPU(s) to join" in run.log())
    run.join(2)

    run.wait_for_shards(2)
    run.assert_counts_of_a_calm_run()


def test_hosts_have_a_second_interface_with_the_default_route(run):
    with hosts.second_interface(1), hosts.second_interface(2):
        run.start()
        run.assert_counts_of_a_calm_run()
