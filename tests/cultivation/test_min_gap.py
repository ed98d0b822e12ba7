import numpy as np
import pytest
import stim
from scipy.stats import binom

from harness import in_process
from qecsweep import InputError, Sampler
from qecsweep_kernels.estimators.scoring.scorer import BATCH_BYTES

CIRCUIT = stim.Circuit.generated(
    "surface_code:rotated_memory_x", distance=3, rounds=3, after_clifford_depolarization=0.02
)
CONFIG = {"generator": "surface_code:rotated_memory_x", "decoder": "matching", "grid": {"d": 3, "p": 0.01}}
HANDOVER = {"name": "handover", "first": "matching", "then": "correlated_matching", "below_gap": 10}


def above(histogram, cut, letters):
    return sum(count for key, count in dict(histogram).items() if key[0] in letters and int(key[1:]) >= cut)


def test_a_cut_discards_what_the_whole_histogram_has_below_it(device):
    settings = {"decoder": "matching", "postselect": [0], "seed": 1, "device": device}
    whole = Sampler(CIRCUIT, gaps=True, **settings).counts(5000)
    sampler = Sampler(CIRCUIT, gaps=True, min_gap=10, **settings)
    cut = sampler.counts(5000)
    assert cut.custom_counts == whole.custom_counts
    assert 0 < cut.errors == cut.observable_errors[0] == above(whole.custom_counts, 10, "E") < whole.errors
    assert cut.shots - cut.discards == above(whole.custom_counts, 10, "CE")
    shots = sampler.sample(5000, 0)
    assert (shots.discarded.sum(), shots.gaps[~shots.discarded].min()) == (cut.discards, 10)


@pytest.mark.parametrize("decoder", ["matching", "correlated_matching", "pymatching", HANDOVER], ids=str)
@pytest.mark.parametrize("cut", [5, 15])
def test_a_cut_alone_keeps_the_same_shots_and_gives_them_the_cut_as_their_gap(decoder, cut, device):
    settings = {"decoder": decoder, "seed": 1, "device": device}
    whole = Sampler(CIRCUIT, gaps=True, **settings).sample(2000)
    capped, kept = Sampler(CIRCUIT, min_gap=cut, **settings).sample(2000), whole.gaps >= cut
    assert 0 < kept.mean() < 1
    assert (capped.discarded != kept).all()
    assert (capped.predictions == whole.predictions)[kept].all()
    assert (capped.gaps[kept] == cut).all()


def test_a_handover_hands_on_the_same_shots_whether_or_not_gaps_are_wanted(device):
    settings = {"seed": 1, "device": device}
    first = Sampler(CIRCUIT, decoder="matching", gaps=True, **settings).counts(2000).custom_counts
    doubtful = 2000 - above(first, HANDOVER["below_gap"], "CE")
    plain, with_gaps = (Sampler(CIRCUIT, decoder=HANDOVER, gaps=g, **settings).counts(2000) for g in (0, 1))
    assert plain.errors == with_gaps.errors
    for counts in plain, with_gaps:
        assert counts.custom_counts["to correlated_matching"] == doubtful > 0


def test_max_errors_counts_errors_above_the_cut(tmp_path):
    config = CONFIG | {"min_gap": 10, "seed": 1, "stop": {"max_errors": 40}}
    (row,) = in_process.run(config, tmp_path, shard_shots=500).to_dict("records")
    assert 40 <= row["errors"] == above(row["custom_counts"], 10, "E") < above(row["custom_counts"], 0, "E")
    rows = in_process.run(config | {"min_gap": 5}, tmp_path, shard_shots=500).to_dict("records")
    assert len({row["point_id"] for row in rows}) == 2


def test_stratified_sampling_gives_the_rates_above_a_cut(tmp_path):
    checks = "".join(f"DETECTOR rec[-{k}] rec[-{k + 1}]\n" for k in range(1, 5))
    (tmp_path / "c.stim").write_text(f"M(0.05) 0 1 2 3 4\n{checks}OBSERVABLE_INCLUDE(0) rec[-1]")
    config = {"circuits": str(tmp_path / "c.stim"), "decoder": "matching", "min_gap": 20, "seed": 1}
    config |= {"method": "stratified", "stop": {"relative_error": 0.03, "max_shots": 1e6}}
    (row,) = in_process.run(config, tmp_path / "out").to_dict("records")
    flips = binom.pmf(np.arange(6), 5, 0.05)  # two or three leave a gap of 13 decibels
    kept = 1 - flips[2:4].sum()
    assert (1 - row["discard_rate"], row["error_rate"]) == pytest.approx((kept, flips[4:].sum() / kept), 0.12)
    assert row["discard_rate"] == pytest.approx(1 - kept, 0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"decoder": "none"}, "needs a decoder with gaps"),
        ({"min_gap": -1}, "min_gap"),
        ({"min_gap": 2.5}, "whole"),
    ],
)
def test_a_cut_that_cannot_be_made_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Sampler(CIRCUIT, **{"decoder": "matching", "min_gap": 10, **settings})


def test_batches_that_grow_under_post_selection_change_no_count(monkeypatch):
    sampler = Sampler(CIRCUIT, decoder="matching", postselect=range(16), min_gap=10, seed=1, device="cpu")
    whole = sampler.counts(3001, 7)
    monkeypatch.setitem(BATCH_BYTES, "cpu", 2400)
    assert sampler.counts(3001, 7) == whole
