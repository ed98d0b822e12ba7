import re

import pandas as pd
import pytest
from scipy.stats import binom, binomtest

import qecsweep
from belief.problems import PAPERS
from harness import in_process
from qecsweep.codes.generators import GENERATORS

COLOUR = GENERATORS["color_code:superdense_memory_z"](d=5, rounds=3).replace("{p}", "0.002")
BICYCLE = GENERATORS["bivariate_bicycle:memory_z"](code="bb72", rounds=2).replace("{p}", "0.005")
LOSSY = re.sub(r"DEPOLARIZE2\S+(.*)", r"\g<0>\nLOSS(0.003)\1", BICYCLE.replace("0.005", "0.001"))
CHECKS = "".join(f"DETECTOR rec[-{bit}] rec[-{bit + 1}]\n" for bit in range(1, 5))
REPETITION = "X_ERROR({p}) 0 1 2 3 4\nM 0 1 2 3 4\n" + CHECKS + "OBSERVABLE_INCLUDE(0) rec[-1]"


def counts(circuit, decoder, shots, device="cpu"):
    return qecsweep.Sampler(circuit, decoder=decoder, seed=1, device=device).counts(shots)


def test_relay_beats_chromobius_on_the_colour_code(device):
    pytest.importorskip("chromobius")
    assert counts(COLOUR, "relay", 4000, device).errors < 0.7 * counts(COLOUR, "chromobius", 4000).errors


def test_the_second_basis_saves_errors_and_beats_the_papers_method(device):
    papers = {"name": "relay", **PAPERS, "prior_noise": 0}
    one, two = ({**papers, "one_basis": True}, {**papers, "two_passes": True})
    errors = [counts(BICYCLE, decoder, 2000, device).errors for decoder in (one, two, papers, "relay")]
    assert errors[1] < 0.85 * errors[0]
    assert errors[3] <= errors[2]


def test_shots_too_crowded_for_the_whole_model_are_searched_in_one_basis(monkeypatch, device):
    unsearched = counts(BICYCLE, {"name": "relay", "legs": 2, "fallback": False}, 1000, device)
    monkeypatch.setattr("qecsweep_kernels.decoders.beam.stages._LIT_PER_DOUBLING", 0)
    searched = counts(BICYCLE, {"name": "relay", "legs": 2}, 1000, device)

    assert searched.custom_counts["to beam 256 in one basis"] == searched.custom_counts["to beam 64"] > 20
    assert "unsolved" not in searched.custom_counts
    assert searched.errors < unsearched.errors


@pytest.mark.gpu
@pytest.mark.parametrize("decoder", ["relay", "belief_propagation", "best"])
@pytest.mark.parametrize("circuit", [BICYCLE, COLOUR, LOSSY], ids=["bicycle", "colour", "lossy"])
@pytest.mark.parametrize("gaps", [False, True])
def test_the_gpu_and_the_cpu_give_the_same_counts(decoder, circuit, gaps):
    entry = {"name": decoder, "gaps": gaps}
    assert counts(circuit, entry, 600, "gpu") == counts(circuit, entry, 600)


@pytest.mark.parametrize("decoder", ["relay", "belief_propagation", "best"])
@pytest.mark.filterwarnings("error")
def test_heralds_of_loss_save_most_errors(decoder, device):
    def errors(herald):
        sampler = qecsweep.Sampler(
            LOSSY, decoder=decoder, leakage={"loss_herald": herald}, seed=1, device=device
        )
        return sampler.counts(300).errors

    assert errors(1) < 0.5 * errors(0)


@pytest.mark.parametrize("decoder", ["relay", "belief_propagation"])
def test_a_repetition_code_fails_when_most_of_its_bits_flip(decoder, device):
    errors = counts(REPETITION.replace("{p}", "0.2"), decoder, 50_000, device).errors
    assert binomtest(errors, 50_000, binom.sf(2, 5, 0.2)).pvalue > 1e-6


@pytest.mark.parametrize("decoder", ["relay", "belief_propagation"])
def test_stratified_sampling_reaches_a_rare_rate(decoder, device, tmp_path):
    (tmp_path / "code.stim").write_text(REPETITION)
    config = {"circuits": str(tmp_path / "code.stim"), "grid": {"p": 1e-5}, "decoder": decoder, "seed": 1}
    in_process.run(config | {"method": "stratified", "stop": {"max_shots": 20_000}}, tmp_path / "out", device)
    (rate,) = pd.read_parquet(tmp_path / "out/summary.parquet")["error_rate"]
    assert rate == pytest.approx(binom.sf(2, 5, 1e-5), rel=0.1, abs=0)
