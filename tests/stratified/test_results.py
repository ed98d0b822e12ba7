"""Stratified points in the ledger, and in what reads it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import qecsweep
from harness import in_process
from harness.simulation import tile
from oracles.rare import mixed_text
from qecsweep.analysis.selection import RateUnit
from qecsweep.cli import app
from qecsweep.store.merging import merge_folders

RATES = ["shots", "discard_rate", "error_rate", "error_rate_low", "error_rate_high"]
# Of a repetition code, only lines 3 and 5 can flip all three qubits unseen.
REPETITION = """# comments count as lines
Z_ERROR({p}) 0 1 2
X_ERROR({p}) 0 1
REPEAT 2 {
    DEPOLARIZE1({p}) 2
}
M 0 1 2
DETECTOR rec[-1] rec[-2]
DETECTOR rec[-2] rec[-3]
OBSERVABLE_INCLUDE(0) rec[-1]
"""


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def assert_same_rates(left, right):
    pd.testing.assert_frame_equal(left[RATES], right[RATES], rtol=1e-9, atol=0)


@pytest.fixture
def config(config_for, monkeypatch):
    monkeypatch.setattr("qecsweep_actors.worker.work.sets_allowed", lambda _: 100)
    return config_for(mixed_text(), [0.01, 0.02, 0.04])


def test_workers_shards_interruptions_and_top_ups_change_nothing(config, tmp_path):
    undisturbed = in_process.run(config, tmp_path / "whole")
    out = tmp_path / "parts"

    in_process.run(config | {"stop": {"max_shots": 5000}}, out, shard_shots=700)
    assert not in_process.run(config, out, workers=3, most_shards=40).complete.any()
    in_process.run(config, out, workers=2, shard_shots=3001, most_shards=25)
    sorted((out / "shards").iterdir())[2].unlink()
    resumed = in_process.run(config, out, workers=3)

    assert_same_rates(resumed, undisturbed)
    assert resumed.complete.all()
    assert list(resumed.shots) == [100_000] * 3
    shards = pd.read_parquet(out / "shards")
    assert set(shards.sampled_as) == {resumed.point_id[0]}
    for _, rows in shards[shards.role == "estimate"].groupby(["point_id", "seed", "stratum"]):
        assert tile(zip(rows.shot_offset, rows.shot_offset + rows.shots, strict=True), 0, rows.shots.sum())


def test_a_format_1_folder_opens_and_resumes(config, tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "store/format_1_stratified", tmp_path / "out")
    stored = pd.read_parquet(out / "summary.parquet")
    assert_same_rates(qecsweep.load(out), stored)

    resumed = in_process.run(config, out)

    assert list(resumed.point_id) == list(stored.point_id)
    assert (list(stored.shots), list(resumed.shots)) == ([5000] * 3, [100_000] * 3)
    assert (
        resumed.error_rate_high - resumed.error_rate_low < stored.error_rate_high - stored.error_rate_low
    ).all()


def test_a_longer_grid_samples_only_its_new_point(config, tmp_path):
    before = in_process.run(config, tmp_path / "out")

    after = in_process.run(config | {"grid": {"p": [0.01, 0.02, 0.04, 0.05]}}, tmp_path / "out")

    assert_same_rates(after[:3], before)
    assert after.shots[3] == 100_000


def test_seeds_add_in_a_merge_and_nothing_counts_twice(config, tmp_path):
    one, two, both = (tmp_path / name for name in ("one", "two", "both"))
    first = in_process.run(config, one)
    in_process.run(config | {"seed": 2}, two)

    merge_folders([one, two, shutil.copytree(one, tmp_path / "copy")], both)

    merged = qecsweep.load(both)
    assert list(merged.shots) == [200_000] * 3
    assert list(merged.error_rate) == pytest.approx(list(first.error_rate), rel=0.2)
    assert (
        merged.error_rate_high - merged.error_rate_low < first.error_rate_high - first.error_rate_low
    ).all()
    assert list(in_process.run(config | {"stop": {"max_shots": 250_000}}, both).shots) == [250_000] * 3


def test_a_time_limit_ends_a_round_early(config, tmp_path):
    table = in_process.run(config | {"stop": {"max_seconds": 0.02}}, tmp_path / "out")

    assert table.complete.all()
    assert list(table.seconds) == pytest.approx([0.02] * 3, rel=0.1)


def test_stratified_counts_never_pass_for_direct_ones(config, tmp_path):
    in_process.run(config, tmp_path / "stratified")
    in_process.run(config | {"method": "direct"}, tmp_path / "direct")
    merge_folders([tmp_path / "stratified", tmp_path / "direct"], out := tmp_path / "out")

    for table in (qecsweep.load(out), pd.read_parquet(out / "summary.parquet")):
        assert list(table.method) == ["stratified"] * 3 + ["direct"] * 3
        assert list(table.errors.isna()) == list(table.discards.isna()) == [True] * 3 + [False] * 3
        assert (table.effective_shots[:3].between(70_000, 80_100)).all()
    assert "stratified" in invoke("show", out)
    legend = qecsweep.plot(out).get_legend().get_texts()
    assert [text.get_text() for text in legend][:2] == ["stratified", "direct"]
    with pytest.raises(qecsweep.InputError, match="3 of the points are stratified"):
        invoke("export", out, "--out", tmp_path / "all.csv")
    invoke("export", out, "--out", tmp_path / "direct.csv", "--where", "method == 'direct'")
    assert len(pd.read_csv(tmp_path / "direct.csv")) == 3


def test_a_fit_reads_stratified_rates_far_below_one_in_the_shots(tmp_path):
    def repetition(d, p):
        detectors = "".join(f"DETECTOR rec[-{back}] rec[-{back + 1}]\n" for back in range(1, d))
        qubits = " ".join(map(str, range(d)))
        return f"X_ERROR({p}) {qubits}\nM {qubits}\n{detectors}OBSERVABLE_INCLUDE(0) rec[-1]"

    config = {"generator": repetition, "grid": {"d": [3, 5], "p": [1e-5]}, "postselect": "all"}
    table = in_process.run(config | {"method": "stratified", "stop": {"max_errors": 100}}, tmp_path)

    (result,) = qecsweep.fit(table)

    assert result["sampling"] == "stratified"
    assert result["suppression"][0]["factor"] == pytest.approx(1e10, rel=1e-3)


def test_a_fit_leaves_out_a_stratified_point_that_is_vaguer_than_one_error(config_for, tmp_path):
    table = in_process.run(config_for(REPETITION, [1e-3, 1e-4, 1e-5]), tmp_path / "out")
    table = table.assign(p=0.001, d=[3, 5, 7])
    table.loc[2, ["error_rate", "error_rate_low", "error_rate_high"]] = 1e-22, 1e-24, 1e-13

    with pytest.warns(UserWarning, match="wider than that of a single error"):
        (row,) = qecsweep.fit(table)[0]["suppression"]

    assert (row["low"], row["high"]) == pytest.approx((1000, 1000), rel=0.01)


@pytest.mark.usefixtures("no_enumeration")
def test_a_thresholds_interval_allows_for_points_that_share_shots(tmp_path, monkeypatch):
    def crossing_at_one_tenth(d, p):
        flips = "".join(f"OBSERVABLE_INCLUDE({back - 1}) rec[-{back}]\n" for back in range(1, 7))
        flip = 0.05 * (p / 0.1) ** ((d + 1) / 4)
        return f"X_ERROR({flip}) 0 1 2 3 4 5\nM 0 1 2 3 4 5\n{flips}" + "TICK\n" * d

    grid = {"d": [3, 5, 7], "p": [0.08 * 1.5625 ** (step / 8) for step in range(9)]}
    config = {"generator": crossing_at_one_tenth, "grid": grid, "observables": [0], "method": "stratified"}
    table = in_process.run(config | {"seed": 1, "stop": {"max_shots": 20_000}}, tmp_path)

    (result,) = qecsweep.fit(table)

    assert list(table.groupby("shot_group").size()) == [9, 9, 9]
    # Over 60 seeds the threshold has a standard deviation of 0.0027. Independent points would give 0.0015.
    assert (result["crossing_high"] - result["crossing_low"]) / 3.92 == pytest.approx(0.0027, rel=0.25)


def test_points_that_share_shots_by_way_of_a_third_are_one_group(config, tmp_path):
    in_process.run(config | {"grid": {"p": [0.01, 0.02]}}, tmp_path / "one")
    in_process.run(config | {"grid": {"p": [0.04, 0.02]}, "seed": 2}, tmp_path / "two")
    in_process.run(config | {"grid": {"p": [0.03]}}, tmp_path / "alone")

    merge_folders([tmp_path / name for name in ("one", "two", "alone")], tmp_path / "out")

    groups = qecsweep.load(tmp_path / "out").set_index("p").shot_group
    assert groups[0.01] == groups[0.02] == groups[0.04] != groups[0.03]


@pytest.mark.parametrize("method", ["direct", "stratified"])
@pytest.mark.parametrize("scored", [[0], [0, 1], [0, 1, 2]])
def test_rates_per_round_count_the_scored_observables(config_for, tmp_path, method, scored):
    text = "REPEAT 10 {\nX_ERROR({p}) 0 1 2\n}\nM 0 1 2\n"
    text += "".join(f"OBSERVABLE_INCLUDE({index}) rec[-{index + 1}]\n" for index in range(3))
    config = config_for(text, [0.04], method=method, observables=scored, postselect="none")
    unit = RateUnit(per_round=10)

    table = unit.unsaturated(unit.attached(in_process.run(config, tmp_path / "out")))

    assert unit.convert(table.error_rate, table) == pytest.approx([1 - 0.96 ** len(scored)], rel=0.03)


def test_explain_gives_the_budget_by_stratum_and_by_line(config_for, tmp_path):
    in_process.run(config_for(REPETITION, [1e-4]), tmp_path / "out")

    rows = [line.split() for line in invoke("explain", tmp_path / "out").splitlines()]

    assert " ".join(rows[1]) == "Fewest faults seen to cause an error: 3. No fewer can."
    assert next(row for row in rows if row[:1] == ["3"])[2:4] == ["enumerated", "100.0%"]
    assert [row[:3] for row in rows if row[2:3] and "(0.0001)" in row[2]] == [
        ["3", "66.7%", "X_ERROR(0.0001)"],
        ["5", "33.3%", "DEPOLARIZE1(0.0001)"],
    ]


@pytest.mark.parametrize("most_sets", [0, 1000])
def test_explain_replays_a_failing_shot_by_source_line(config_for, tmp_path, monkeypatch, most_sets):
    monkeypatch.setattr("qecsweep_actors.worker.work.sets_allowed", lambda _: most_sets)
    table = in_process.run(config_for(REPETITION, [0.01, 0.02]), out := tmp_path / "out")
    shards = pd.read_parquet(out / "shards").query(f"stratum == 3 and point_id == '{table.point_id[1]}'")
    shot = shards.failing_shots.explode().dropna().iloc[-1]

    text = invoke("explain", out, "--where", "p == 0.02", "--stratum", 3, "--shot", shot)

    assert ("flips L0" in text) == (most_sets == 0)
    places = sorted(line.strip() for line in text.splitlines() if "line" in line)
    assert places == [
        "line 3: X_ERROR 0 (100%)",
        "line 3: X_ERROR 1 (100%)",
        *(f"line 5: DEPOLARIZE1 2, case {case}, repetition {n} (25%)" for case in "XY" for n in (1, 2)),
    ]
    with pytest.raises(qecsweep.InputError, match="No shot 99999999 with 3 faults"):
        invoke("explain", out, "--where", "p == 0.02", "--stratum", 3, "--shot", 99999999)
