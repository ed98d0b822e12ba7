"""`qecsweep submit` on a real Slurm."""

import json
import re
import sys
from pathlib import Path

import pandas as pd
import pytest

from harness import hosts, in_process
from harness.cluster import http_get, wait_until
from harness.slurm import running_slurm
from harness.sweeps import RANDOM_ON_PURPOSE, assert_undisturbed, write_config

pytestmark = [pytest.mark.slurm, RANDOM_ON_PURPOSE]

ENDLESS = 10**15
PATIENCE = 400


class Job:
    def __init__(self, slurm, folder, *options):
        self.slurm, self.out = slurm, folder / "my $results"
        command = [sys.executable, "-m", "qecsweep", "submit", "sweep.toml", "--slurm", "--time=20"]
        machines = ["--gpus-per-node=1", "--cpus-per-node=1", "--out", self.out.name, *options]
        self.number = slurm.run(
            *command, *machines, "--", "--device=cpu", "--shard-shots=50000", cwd=folder
        ).split()[-1]
        self._log = folder / f"slurm-{self.number}.out"

    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def state(self):
        return self.slurm.job(self.number, "JobState")

    def shards(self):
        return pd.read_parquet(self.out / "shards")

    def wait_until(self, condition):
        def holds():
            assert (state := self.state()) != "FAILED" or condition(), f"{state}\n{self.log()}"
            return (self.out / "summary.parquet").exists() and condition()

        try:
            wait_until(holds, PATIENCE)
        finally:
            print(self.log())


@pytest.fixture(scope="module")
def slurm():
    with running_slurm(3) as started:
        yield started


def test_one_node_needs_no_cluster(slurm, tmp_path):
    config = write_config(tmp_path, 100_000)

    job = Job(slurm, tmp_path)

    job.wait_until(lambda: job.state() == "COMPLETED")
    assert_undisturbed(config, job.out)


def test_a_job_outlives_a_node_and_its_time_limit_and_resumes_to_the_same_counts(slurm, tmp_path):
    write_config(tmp_path, ENDLESS)
    job = Job(slurm, tmp_path, "--nodes=3", "--requeues=1")
    job.wait_until(lambda: job.shards().worker.nunique() == 3)

    assert "Ray ended on node2, at attempt 1" in job.log()
    token_file = Path(re.search(r"its token in (\S+)", job.log())[1])
    assert token_file.stat().st_mode & 0o777 == 0o600
    token = token_file.read_text().strip()
    assert token not in job.log()
    nodes = re.search(r"Dashboard: (\S+)", job.log())[1] + "/api/v0/nodes"
    assert http_get(nodes)[0] == 401
    listed = json.loads(http_get(nodes, token)[1])["data"]["result"]["result"]
    assert [(node["resources_total"]["CPU"], node["resources_total"]["GPU"]) for node in listed] == [
        (1, 1)
    ] * 3

    # This leaves 30 to 90 s, so the warning is due at the next of Slurm's half-minute checks.
    _, minutes, seconds = map(int, slurm.job(job.number, "RunTime").split(":"))
    slurm.run("scontrol", "update", f"JobId={job.number}", f"TimeLimit={minutes + 1 + (seconds > 30)}")
    job.wait_until(lambda: job.state() == "PENDING")
    assert "goes back into the queue" in job.log()
    assert not token_file.exists()
    slurm.run("scontrol", "update", f"JobId={job.number}", "TimeLimit=20", "StartTime=now")
    job.wait_until(lambda: job.shards().worker.nunique() == 6)

    slurm.kill("node3")
    slurm.run("scontrol", "update", "NodeName=node3", "State=DOWN", "Reason=lost")
    later = pd.Timestamp.now("UTC") + pd.Timedelta(seconds=5)
    job.wait_until(lambda: job.shards().loc[lambda rows: rows.finished > later].worker.nunique() == 2)

    slurm.run("scancel", job.number)
    job.wait_until(lambda: job.state() == "CANCELLED")
    assert job.log().count("run again to resume") == 2
    stored = job.shards()
    config = write_config(tmp_path, (stored.shot_offset + stored.shots).max() + 10**6)
    again = Job(slurm, tmp_path, "--nodes=2")
    again.wait_until(lambda: again.state() == "COMPLETED")

    assert_undisturbed(config, job.out)
    assert set(stored.worker) < set(job.shards().worker)
    assert "external connectivity" not in job.log()
    wait_until(lambda: not any(slurm.processes(f"node{number}") for number in (1, 2, 3)))


def preempt(job, folder):
    """Its GraceTime is longer than any test waits, so only Slurm's first warning can end the run."""
    slurm = job.slurm
    urgent = slurm.run("sbatch", "--parsable", "-p", "urgent", "-w", "node1", "--wrap=sleep 600", cwd=folder)
    job.wait_until(lambda: job.state() == "PENDING")
    slurm.run("scancel", job.number, urgent.strip())

    assert "run again to resume" in job.log()
    stored = job.shards()
    in_process.run(config := write_config(folder, (stored.shot_offset + stored.shots).max()), job.out)
    assert_undisturbed(config, job.out)


def test_a_preempted_job_stores_its_shards_at_the_first_warning_and_is_requeued(slurm, tmp_path):
    slurm.run("scontrol", "update", "NodeName=node[2-3]", "State=DRAIN", "Reason=spared")
    write_config(tmp_path, ENDLESS)
    job = Job(slurm, tmp_path)
    job.wait_until(lambda: len(job.shards()))

    preempt(job, tmp_path)


@pytest.mark.hosts
def test_a_job_spans_hosts_whose_default_route_is_not_the_clusters(tmp_path):
    with running_slurm(3, on_hosts=True) as slurm, hosts.second_interface(1), hosts.second_interface(2):
        write_config(tmp_path, ENDLESS)
        job = Job(slurm, tmp_path, "--nodes=3")
        job.wait_until(lambda: job.shards().worker.str.split("/").str[0].nunique() == 3)

        preempt(job, tmp_path)
