"""Whatever befalls the workers, a finished sweep equals an undisturbed one."""

import pandas as pd
import pytest
import ray
from typer.testing import CliRunner

import qecsweep
from harness import in_process
from harness.background import running
from harness.cluster import loopback_cluster, wait_until
from harness.sweeps import RANDOM_ON_PURPOSE, assert_undisturbed, write_config
from qecsweep.cli import app
from qecsweep.config.sweep import read_sweep
from qecsweep_kernels.errors import DeviceError

pytestmark = [pytest.mark.ray, RANDOM_ON_PURPOSE]


@pytest.fixture(scope="module")
def cluster():
    notices_dead_nodes_soon = {"health_check_period_ms": 300, "health_check_initial_delay_ms": 1000}
    with loopback_cluster(
        num_cpus=0, include_dashboard=False, _system_config=notices_dead_nodes_soon
    ) as started:
        started.add_node(num_cpus=0, num_gpus=2)
        yield started


@pytest.fixture
def node(cluster):
    (only,) = cluster.worker_nodes
    return only


@pytest.fixture
def sweep(tmp_path):
    return write_config(tmp_path, 300_000), tmp_path / "out"


def gpus_that_sampled(out):
    return {worker.split("/")[2] for worker in pd.read_parquet(out / "shards").worker}


@pytest.mark.parametrize(
    ("order", "reason"), [("die", "ActorDiedError"), ("raise", "MemoryError: Out of"), ("hang", "no answer")]
)
def test_an_actor_fails(order, reason, node, orders, sweep, said):
    with running(orders, *sweep, timeout=2 if order == "hang" else 30):
        wait_until(lambda: (sweep[1] / "summary.parquet").exists() and qecsweep.load(sweep[1]).shots.all())
        orders.give(order)
        wait_until(lambda: reason in said())

    assert_undisturbed(*sweep)


def test_a_stratified_sweep_outlives_its_actors(node, orders, tmp_path, said):
    config, out = write_config(tmp_path, 4000, extra='method = "stratified"'), tmp_path / "out"
    orders.give("die")

    qecsweep.run(config, out, shard_shots=1000)

    assert "ActorDiedError" in said()
    columns = ["shots", "discard_rate", "error_rate", "error_rate_high", "complete"]
    pd.testing.assert_frame_equal(
        qecsweep.load(out)[columns], in_process.run(config, tmp_path / "calm")[columns]
    )


def test_a_worker_that_keeps_failing_is_retired(node, orders, sweep, said):
    orders.give("broken")
    with running(orders, *sweep):
        wait_until(lambda: "retired after failing again and again, last with MemoryError" in said())

    assert gpus_that_sampled(sweep[1]) == {"gpu1"}
    assert_undisturbed(*sweep)


def test_a_point_that_keeps_failing_is_reported_while_the_others_finish(node, orders, sweep):
    config, out = sweep
    orders.give(read_sweep(config)[0].point_id)

    result = CliRunner().invoke(app, ["run", str(config), "--out", str(out)])

    assert result.exit_code == 1
    assert "1 of 2 points failed" in result.stderr
    assert "t p=0.01: MemoryError: Out of memory allocating 8 bytes" in result.stderr
    assert list(qecsweep.load(out).shots) == [0, 300_000]


def test_a_gpu_that_miscounts_gets_no_shard(node, orders, sweep, said):
    orders.give("miscount")
    with running(orders, *sweep):
        wait_until(lambda: "miscounts a test circuit" in said())

    assert gpus_that_sampled(sweep[1]) == {"gpu1"}
    assert_undisturbed(*sweep)


def test_workers_of_another_version_are_refused(node, orders, sweep):
    orders.give("outdated")

    with pytest.raises(
        DeviceError, match=r"it has qecsweep 0.2.0\+other, but the driver has 0.2.0\+[0-9a-f]{8}"
    ):
        qecsweep.run(*sweep)
    assert qecsweep.load(sweep[1]).shots.sum() == 0


def test_nodes_join_leave_and_all_vanish(cluster, node, orders, sweep, said):
    def wait_for_shard_on(some_node):
        wait_until(lambda: orders.stands(f"sampled on {some_node.node_id}"))

    with running(orders, *sweep):
        wait_for_shard_on(node)
        joined = cluster.add_node(num_cpus=0, num_gpus=1)
        wait_for_shard_on(joined)
        cluster.remove_node(node, allow_graceful=False)
        wait_until(lambda: said().count("Lost the worker") >= 1)
        cluster.remove_node(joined)
        wait_until(lambda: "Waiting for 1 more GPU(s) to join the cluster" in said())
        wait_until(lambda: "PENDING_CREATION" in {a["State"] for a in ray._private.state.actors().values()})
        wait_for_shard_on(cluster.add_node(num_cpus=0, num_gpus=2))

    assert_undisturbed(*sweep)
