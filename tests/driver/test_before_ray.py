"""What a run does before it needs a worker."""

import socket
from contextlib import closing, contextmanager

import pandas as pd
import pytest

import qecsweep
from harness import in_process
from harness.sweeps import RANDOM_ON_PURPOSE, write_config
from qecsweep.config.sweep import read_sweep
from qecsweep.driver import loader as loader_module
from qecsweep.driver.loader import PointLoader
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep.store.merging import ImportedCounts, import_counts, merge_folders
from qecsweep.store.writer import open_writer
from qecsweep_actors.worker.job import Job
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.counts import Counts

pytestmark = RANDOM_ON_PURPOSE


def repetition_codes(p):
    return {"generator": "repetition_code:memory", "grid": {"d": 3, "p": p}, "stop": {"max_shots": 10}}


@contextmanager
def taking(config, out):
    sweep = read_sweep(config)
    with open_writer(out) as writer, closing(PointLoader(sweep, writer, Scheduler(sweep.stop))) as loader:
        loader.find_work()
        yield loader


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "workers: 0 is not"),
        ({"shard_shots": 0.5}, "shard shots: 0.5 is not"),
        ({"device": "tpu"}, "not one of auto, gpu and cpu"),
        ({"timeout": 0}, "timeout: 0 is not"),
        ({"local": True, "address": "auto"}, "Give one of the two"),
        ({"address": "head"}, "neither HOST:PORT nor auto"),
        ({"address": "ray://head:10001"}, "ray job submit"),
    ],
)
def test_a_bad_option_is_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        qecsweep.run(write_config(tmp_path, 10), tmp_path / "out", **options)


def test_an_address_where_no_cluster_listens_is_one_message(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"

        with pytest.raises(ConnectionError, match=f"Cannot join the Ray cluster at {address}"):
            qecsweep.run(write_config(tmp_path, 10), tmp_path / "out", address=address)


def test_a_large_grid_is_built_while_it_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(loader_module, "_EAGER_SECONDS", 0)
    config = repetition_codes({"start": 0.001, "stop": 0.1, "num": 300})
    with taking(config, tmp_path) as loader:
        assert len(loader.names) == 1
        loader.build_rest()
        while not loader.exhausted:
            loader.admit_ready()
        last = read_sweep(config)[299]
        assert Job.unpacked(loader.job(last.point_id)).source == last.source


def test_a_drawn_seed_is_kept_with_the_folder(tmp_path):
    seeds = []
    for name in ("a", "a", "b"):
        with taking(repetition_codes(0.1), tmp_path / name) as loader:
            seeds.append(Job.unpacked(loader.job(next(iter(loader.names)))).seed)

    assert seeds[0] == seeds[1] != seeds[2]


@pytest.mark.parametrize("method", ["direct", "stratified"])
def test_combinations_with_one_circuit_each_keep_a_row_and_are_sampled_once(tmp_path, method):
    (tmp_path / "c.stim").write_text("M({0.3 if device == 2 else 0.1}) 0\nOBSERVABLE_INCLUDE(0) rec[-1]")
    config = {"circuits": f"{tmp_path}/c.stim", "grid": {"device": [0, 1, 2, 3]}, "method": method}
    for shots in (5000, 10_000):
        in_process.run(config | {"stop": {"max_shots": shots}, "seed": 1}, tmp_path / "out")
    merge_folders([tmp_path / "out"], tmp_path / "merged")

    for folder in ("out", "merged"):
        table = qecsweep.load(tmp_path / folder).sort_values("device")
        assert table.error_rate.tolist() == pytest.approx([0.1, 0.1, 0.3, 0.1], rel=0.1)
        assert table.point_id.nunique() == 2
        ledger = pd.read_parquet(tmp_path / folder / "shards")
        assert ledger.shots.sum() == table.drop_duplicates("point_id").shots.sum()


def test_a_point_with_imported_counts_is_not_sampled_into_the_same_folder(tmp_path):
    config = write_config(tmp_path, 10)
    point = read_sweep(config)[0]
    import_counts(tmp_path / "out", [ImportedCounts(point.point_id, point.label, "row", Counts(5), 1.0)])

    with pytest.raises(InputError, match="holds imported counts"):
        qecsweep.run(config, tmp_path / "out")
