"""A job array's folders join into one run."""

import pandas as pd
import pytest

import qecsweep
from harness import in_process
from harness.sweeps import RANDOM_ON_PURPOSE, assert_undisturbed, write_config
from qecsweep.scheduling.part import SweepPart
from qecsweep.store.merging import MergeReport, merge_folders

pytestmark = RANDOM_ON_PURPOSE


def merged_parts(config, folder, count):
    outs = [folder / f"part {number}" for number in range(1, count + 1)]
    for number, out in enumerate(outs, 1):
        assert in_process.run(config, out, part=SweepPart(number, count)).complete.all()
    report = merge_folders(outs, folder / "all")
    table = qecsweep.load(folder / "all")
    assert report == MergeReport(added=table.shots.sum())
    assert table.complete.all()
    return table


@pytest.mark.parametrize("max_shots", [2, 10_001])
def test_parts_merge_into_the_counts_of_one_run(tmp_path, max_shots):
    config = write_config(tmp_path, max_shots)

    merged_parts(config, tmp_path, 3)

    assert_undisturbed(config, tmp_path / "all")


@pytest.mark.parametrize(
    "settings",
    [
        {"stop": {"max_errors": 100}},
        {"stop": {"relative_error": 0.07, "max_shots": 10**9}},
        {"stop": {"max_shots": 10_000}, "method": "stratified"},
    ],
)
def test_parts_of_any_rule_or_method_share_no_shot_and_meet_it_together(tmp_path, settings):
    config = {"generator": "repetition_code:memory", "grid": {"d": 3, "p": 0.05}, "seed": 1} | settings

    merged_parts(config, tmp_path, 3)

    seeds = set(pd.read_parquet(tmp_path / "all/shards").seed) - {"exact"}
    assert len(seeds) == (1 if "relative_error" in settings["stop"] else 3)


def test_a_part_resumes_and_refuses_the_folder_of_another(tmp_path):
    config, out = write_config(tmp_path, 9000), tmp_path / "out"
    in_process.run(config, out, part=SweepPart(2, 3), shard_shots=1000, most_shards=2)

    assert list(in_process.run(config, out, part=SweepPart(2, 3)).shots) == [3000, 3000]
    with pytest.raises(qecsweep.InputError, match=r"not of part 1/3\. Give each part an --out of its own"):
        in_process.run(config, out, part=SweepPart(1, 3))


@pytest.mark.parametrize(
    ("part", "message"), [("0/4", "start at 1"), ("5/4", "from 1 to N"), ("/4", "not I/N")]
)
def test_a_bad_part_is_refused(tmp_path, part, message):
    with pytest.raises(qecsweep.InputError, match=message):
        qecsweep.run(write_config(tmp_path, 10), tmp_path / "out", part=part)
