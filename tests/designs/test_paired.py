from contextlib import closing

import numpy as np
import pytest

from harness import in_process
from qecsweep import InputError, Sampler, compare, load
from qecsweep.codes.generators import GENERATORS
from qecsweep.config.sweep import read_sweep
from qecsweep.driver.loader import PointLoader
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep.store.merging import merge_folders
from qecsweep.store.writer import open_writer

DECODERS = ["pymatching", "pymatching-correlated", "none"]
CONFIG = {
    "generator": "surface_code:rotated_memory_z",
    "decoder": DECODERS,
    "paired": True,
    "grid": {"d": 3, "p": 0.02},
    "seed": 5,
}


def failures(decoder, shots):
    text = GENERATORS[CONFIG["generator"]](d=3).replace("{p}", "0.02")
    sampled = Sampler(text, decoder=decoder, seed=5, device="cpu").sample(shots)
    return (sampled.observables ^ (sampled.predictions if decoder != "none" else False)).any(axis=1)


@pytest.mark.parametrize(("workers", "shard_shots"), [(1, None), (3, None), (2, 150)])
def test_paired_decoders_stop_together_with_the_disagreements_of_their_shots(tmp_path, workers, shard_shots):
    config = CONFIG | {"stop": {"max_errors": 300}}
    in_process.run(config, tmp_path, workers=workers, shard_shots=shard_shots)
    summary = load(tmp_path)

    (shots,) = set(summary["shots"])
    assert summary["complete"].all()
    assert 300 <= summary["errors"].min() < 400
    wrong = dict(zip(summary["point_id"], (failures(name, shots) for name in DECODERS), strict=True))
    for row in summary.itertuples():
        assert len(row.paired) == 2
        for pair in row.paired:
            own, other = wrong[row.point_id], wrong[pair["partner"]]
            expected = [shots, *map(np.sum, (own & other, own & ~other, other & ~own))]
            assert [pair[name] for name in ("shots", "both", "only_own", "only_other")] == expected


def test_pairs_survive_a_top_up_and_a_merge_and_sharpen_the_ratio(tmp_path, device):
    for shots in (1000, 4000):
        in_process.run(CONFIG | {"stop": {"max_shots": shots}}, tmp_path / "a", device=device)
    merge_folders([tmp_path / "a"], tmp_path / "b")
    summary = load(tmp_path / "b")

    paired, apart = (compare(table).iloc[1] for table in (summary, summary.drop(columns="paired")))

    assert (paired.paired_shots, apart.paired_shots) == (4000, 0)
    assert apart.ratio_low < paired.ratio_low < paired.ratio == pytest.approx(apart.ratio)
    assert paired.ratio < paired.ratio_high < apart.ratio_high


def test_a_finished_decoder_goes_on_with_a_better_one_that_is_added(tmp_path):
    stop = {"stop": {"max_errors": 100}}
    in_process.run(CONFIG | stop | {"decoder": "none", "paired": False}, tmp_path)

    summary = in_process.run(CONFIG | stop | {"decoder": ["none", "pymatching"]}, tmp_path)

    assert summary["shots"].nunique() == 1
    assert summary["errors"].min() >= 100


def test_no_shard_goes_out_before_a_points_partners_are_known(tmp_path, monkeypatch):
    monkeypatch.setattr("qecsweep.driver.loader._EAGER_SECONDS", 0)
    sweep = read_sweep(CONFIG | {"grid": {"d": 3, "p": [0.01, 0.02]}, "stop": {"max_shots": 10}})
    with (
        open_writer(tmp_path) as writer,
        closing(PointLoader(sweep, writer, Scheduler(sweep.stop))) as loader,
    ):
        loader.find_work()
        assert len(loader.scheduler.active) == len(DECODERS)


def test_decoders_that_keep_other_shots_are_not_paired(tmp_path):
    config = CONFIG | {
        "generator": "toric_code:memory_z",
        "postselect_observables": [0],
        "stop": {"max_shots": 500},
    }
    assert not compare(in_process.run(config, tmp_path))["paired_shots"].any()


def test_one_decoder_cannot_be_paired(tmp_path):
    with pytest.raises(InputError, match="paired: It needs a list"):
        in_process.run(CONFIG | {"decoder": "none", "stop": {"max_shots": 1}}, tmp_path)
