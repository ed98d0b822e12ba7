"""Whole runs, and what they store."""

from types import SimpleNamespace

import numpy as np
import pytest

import qecsweep
from harness import in_process
from qecsweep.analysis.plot import main_plot_png
from qecsweep.analysis.sinter_export import sinter_csv
from qecsweep.config.sweep import read_sweep
from qecsweep.methods.splitting.method import SPLITTING
from qecsweep.store.display import print_summary
from qecsweep.store.merging import merge_folders
from qecsweep.store.summary import load_summary
from qecsweep_actors.worker import pacing
from qecsweep_actors.worker.job import Job, Order
from qecsweep_actors.worker.splitting_work import SplittingWork
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.scorer import Scorer
from qecsweep_kernels.estimators.stratified import deadline
from splitting.models import repetition_rate, repetition_text, side_by_side

FLIPS = repetition_text(7, "X_ERROR(0.02)")
RESULTS = ["shots", "error_rate", "error_rate_low", "error_rate_high", "splitting_populations"]


def config(folder, text=FLIPS, **settings):
    (folder / "code.stim").write_text(text)
    defaults = {"decoder": "matching", "method": "splitting", "seed": 1, "stop": {"relative_error": 0.1}}
    return {"circuits": [str(folder / "code.stim")], **defaults, **settings}


def test_a_run_gives_the_exact_rate_however_it_is_spread_and_counts_a_population_once(
    tmp_path, device, capsys
):
    settings = config(tmp_path)
    whole = in_process.run(settings, tmp_path / "whole", device)
    cut = in_process.run(settings, tmp_path / "resumed", device, workers=3, most_shards=1)
    resumed = in_process.run(settings, tmp_path / "resumed", device, shard_shots=1000, workers=5)
    merge_folders([tmp_path / "whole", tmp_path / "whole"], tmp_path / "merged")
    (row,) = whole.to_dict("records")

    assert row["error_rate_low"] < repetition_rate(7, 0.02) < row["error_rate_high"] < 1.1 * row["error_rate"]
    assert (row["method"], row["splitting_status"], row["complete"]) == ("splitting", "mixed", True)
    assert row["shots"] == 16 * 512 * (2 * row["splitting_moves"] - 64)
    assert whole["errors"].isna().all()
    assert not cut["complete"].any()
    for other in (resumed, load_summary(tmp_path / "merged")):
        assert other[RESULTS].equals(whole[RESULTS])
    print_summary(whole)
    assert "Intervals are splitting" in capsys.readouterr().out
    assert main_plot_png(whole)
    with pytest.raises(InputError, match="1 of the points are splitting"):
        sinter_csv(whole)


def test_a_starved_run_warns_and_gives_no_rate(tmp_path):
    settings = config(tmp_path, repetition_text(11, "X_ERROR(1e-15)"), stop={"max_shots": 600_000})
    with pytest.warns(UserWarning, match="code matching: Splitting has not mixed: .* never moved"):
        (row,) = qecsweep.run(settings, tmp_path / "out", device="cpu", workers=1).to_dict("records")

    assert row["splitting_status"].startswith("not mixed")
    assert np.isnan(row["error_rate"])
    assert (row["error_rate_low"], row["error_rate_high"], row["shots"]) == (0, 1, 16 * 512 * 64)


@pytest.mark.parametrize("is_lifted", [True, False])
def test_a_few_rare_faults_are_counted_or_the_rate_is_withheld(tmp_path, device, monkeypatch, is_lifted):
    if not is_lifted:
        monkeypatch.setattr(
            "qecsweep_kernels.estimators.splitting.ladder.choose_lifts", lambda *_, **__: None
        )
    text, exact = side_by_side((15, 0.01), (3, 1e-5))
    (row,) = in_process.run(config(tmp_path, text), tmp_path / "out", device).to_dict("records")

    assert row["complete"]
    if is_lifted:
        assert row["splitting_status"] == "mixed"
        assert row["error_rate"] == pytest.approx(exact, rel=0.2, abs=0)
    else:
        assert row["splitting_status"].endswith("too rare to be met cause errors, at a rate of 3e-10")
        assert np.isnan(row["error_rate"])
        assert "stratified" in SPLITTING.caution(row)


@pytest.mark.parametrize("seconds", [0.2, 10, 60, 700, 4000])
def test_max_seconds_ends_the_work_wherever_it_is_and_more_go_on(tmp_path, monkeypatch, seconds):
    """By a clock on which each decoded shot takes a millisecond, and a first population 33 s."""
    shots, score = [0], Scorer.score

    def timed(scorer, records, postselects):
        shots[0] += len(records.discarded)
        return score(scorer, records, postselects)

    monkeypatch.setattr(Scorer, "score", timed)
    for module in (deadline, pacing):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: shots[0] / 1000))
    short = config(tmp_path, stop={"max_seconds": seconds, "relative_error": 1e-3})
    cut = in_process.run(short, tmp_path / "cut", shard_seconds=None)

    assert cut["complete"].all()
    assert cut["seconds"].item() == pytest.approx(shots[0] / 1000, abs=0.01)
    assert cut["seconds"].item() <= 1.02 * seconds
    assert in_process.run(short, tmp_path / "cut", shard_seconds=None).equals(cut)
    if seconds < 1000:
        resumed, whole = (in_process.run(config(tmp_path), tmp_path / name) for name in ("cut", "whole"))
        assert resumed[RESULTS].equals(whole[RESULTS])


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (FLIPS, {"decoder": "none"}, "needs a decoder"),
        (FLIPS, {"postselect": [0]}, "post-selects"),
        (FLIPS, {"gaps": True}, "gaps: "),
        (FLIPS, {"stop": {"max_kept": 5}}, "stop.max_kept: "),
        (FLIPS, {"stop": {"max_shots": 5}}, "at least 524,288 shots, not 5"),
        ("EXP_VAL Z0\n" + FLIPS, {}, "no EXP_VAL"),
        ("I 0\nR_X(0.01) 0\n" + FLIPS, {}, "Clifford circuit.* line 2"),
        ("X_ERROR(0.6) 0\n" + FLIPS, {}, "less than half of the time"),
        (repetition_text(3, "Z_ERROR(0.1)"), {}, "needs noise"),
    ],
    ids=lambda value: "",
)
def test_what_it_cannot_do_is_refused_before_any_shot(tmp_path, text, settings, message):
    with pytest.raises(InputError, match=message):
        in_process.run(config(tmp_path, text, **settings), tmp_path / "out", most_shards=0)


def test_noise_that_causes_no_error_is_refused(tmp_path):
    text = "X_ERROR(0.1) 0\nM 0 1\nDETECTOR rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-1]"
    point = read_sweep(config(tmp_path, text))[0]
    with pytest.raises(InputError, match="too few errors to start from"):
        SplittingWork(Job(point.source, point.decoder, 0, ""), "cpu", None).run(Order(0, 1))
