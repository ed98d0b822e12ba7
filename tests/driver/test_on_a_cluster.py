"""Runs beside a Ray that the caller started."""

import json
import math
import os
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import ray
from prometheus_client.parser import text_string_to_metric_families
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.util import state
from scipy.stats import binomtest

import qecsweep
from harness.background import running
from harness.cluster import http_get, loopback_cluster, wait_until
from harness.sweeps import RANDOM_ON_PURPOSE, assert_undisturbed, write_config
from qecsweep_actors.ray import metrics, pool
from recorded.experiments import config_for, memory, write_folder

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("cluster"), RANDOM_ON_PURPOSE]

CLUSTER_CONFIGS = Path(__file__).parents[2] / "configs/cluster"


@pytest.fixture(scope="module")
def cluster():
    fast_metrics = {"metrics_report_interval_ms": 500}
    with loopback_cluster(num_cpus=3, include_dashboard=True, _system_config=fast_metrics) as started:
        yield started


def test_actors_share_the_files_of_a_recording(tmp_path):
    failures = write_folder(tmp_path / "run", memory(), 1000)
    table = qecsweep.run(config_for(tmp_path / "run"), tmp_path / "out", workers=2, shard_shots=100)
    assert (table.shots[0], table.errors[0]) == (1000, failures.sum())


def test_counts_follow_the_formula_and_depend_on_neither_workers_nor_shards(tmp_path):
    config = write_config(tmp_path, 200_000)

    table = qecsweep.run(config, tmp_path / "one", workers=1)
    qecsweep.run(config, tmp_path / "three", workers=3, shard_shots=777)

    assert ray.is_initialized()
    assert_undisturbed(config, tmp_path / "one")
    assert_undisturbed(config, tmp_path / "three")
    assert set(pd.read_parquet(tmp_path / "three/shards").shots) == {777, 200_000 % 777}
    assert (tmp_path / "one/plot.png").read_bytes().startswith(b"\x89PNG")
    for row in table.itertuples():
        flipped = math.sin(math.pi / 8) ** 2
        assert binomtest(row.discards, row.shots, row.p).pvalue > 1e-6
        assert (
            binomtest(row.errors, row.shots - row.discards, flipped + row.p * (1 - 2 * flipped)).pvalue > 1e-6
        )


def scrape():
    token = Path(os.environ["RAY_AUTH_TOKEN_PATH"]).read_text()
    _, text = http_get(metrics.metrics_address(), token)
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return [sample for sample in samples if sample.labels.get("sweep") == 'a "b" \\xe9']


def test_a_run_shows_in_the_dashboard_in_prometheus_and_to_the_autoscaler(
    cluster, orders, tmp_path, said, monkeypatch
):
    monkeypatch.setattr(metrics, "NAMED_POINTS", 2)
    monkeypatch.setattr(pool, "_BACKLOG_SECONDS", 0)
    config = write_config(tmp_path, 100_000, p=(0.1, 0.2, 0.3, 0.4)).rename(tmp_path / 'a "b" é.toml')
    dashboard = f"http://{cluster.webui_url}"
    charted = set(re.findall(r"ray_qecsweep_\w+", (CLUSTER_CONFIGS / "grafana.json").read_text()))

    def total(name):
        return sum(sample.value for sample in scrape() if sample.name == f"ray_qecsweep_{name}_total")

    orders.give("die")
    with running(orders, config, tmp_path / "out"):
        wait_until(lambda: charted <= {sample.name for sample in scrape()})
        wait_until(
            lambda: (
                {"t p=0.1", "t p=0.4"} <= {task.name for task in state.list_tasks(dashboard, limit=10_000)}
            )
        )
        alive = state.list_actors(dashboard, filters=[("state", "=", "ALIVE")])
        demand = wait_until(
            lambda: get_cluster_status(cluster.address).resource_demands.ray_task_actor_demand
        )

    table = qecsweep.load(tmp_path / "out")
    wait_until(lambda: total("shots") == 400_000)
    assert (total("discards"), total("errors"), total("retries")) == (
        table.discards.sum(),
        table.errors.sum(),
        1,
    )
    assert len({sample.labels["point"] for sample in scrape() if "point" in sample.labels}) == 3
    assert len(charted) == 10
    assert alive
    assert all(actor.name.startswith("qecsweep-") for actor in alive)
    assert demand[0].bundles_by_count[0].bundle == {"CPU": 1}
    assert f"Dashboard: {dashboard}" in said()


def test_the_job_submit_example_runs(cluster, tmp_path):
    (tmp_path / "study").mkdir()
    config, out = write_config(tmp_path / "study", 10_000), tmp_path / "my results"
    (tmp_path / "study/.gitignore").write_text("*.stim\n")

    submitted = subprocess.run(
        [CLUSTER_CONFIGS / "submit.sh", config, out, "--workers", "1"],
        env={**os.environ, "RAY_API_SERVER_ADDRESS": f"http://{cluster.webui_url}"},
        capture_output=True,
        text=True,
        timeout=180,
    )

    assert submitted.returncode == 0, submitted.stdout + submitted.stderr
    assert_undisturbed(config, out)
    assert json.loads((out / "manifest.json").read_text())["seed"] == "7"


def test_a_run_says_what_it_waits_for_and_moves_to_a_gpu_that_joins(cluster, orders, tmp_path, said):
    config, out = write_config(tmp_path, 300_000), tmp_path / "out"

    with running(orders, config, out, workers=4):
        wait_until(lambda: "Waiting for 1 more CPU(s) to join the cluster, which has 3 usable" in said())
        wait_until(lambda: orders.stands(f"sampled on {cluster.head_node.node_id}"))
        node = cluster.add_node(num_cpus=0, num_gpus=1)
        wait_until(lambda: orders.stands(f"sampled on {node.node_id}"))
    cluster.remove_node(node)

    assert "/gpu0/" in pd.read_parquet(out / "shards").sort_values("finished").worker.iloc[-1]
    assert_undisturbed(config, out)
