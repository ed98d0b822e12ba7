import pandas as pd
import pytest
from scipy.stats import binom, binomtest

import qecsweep
from harness import in_process
from qecsweep.codes.generators import GENERATORS

COLOUR = GENERATORS["color_code:superdense_memory_z"](d=5, rounds=3).replace("{p}", "0.002")
BICYCLE = GENERATORS["bivariate_bicycle:memory_z"](code="bb72", rounds=2).replace("{p}", "0.005")
CHECKS = "".join(f"DETECTOR rec[-{bit}] rec[-{bit + 1}]\n" for bit in range(1, 5))
REPETITION = "X_ERROR({p}) 0 1 2 3 4\nM 0 1 2 3 4\n" + CHECKS + "OBSERVABLE_INCLUDE(0) rec[-1]"


def counts(circuit, decoder, shots, device="cpu"):
    return qecsweep.Sampler(circuit, decoder=decoder, seed=1, device=device).counts(shots)


def test_relay_beats_chromobius_on_the_colour_code(device):
    pytest.importorskip("chromobius")
    assert counts(COLOUR, "relay", 4000, device).errors < 0.7 * counts(COLOUR, "chromobius", 4000).errors


@pytest.mark.gpu
@pytest.mark.parametrize("decoder", ["relay", "belief_propagation"])
def test_the_gpu_and_the_cpu_give_the_same_counts(decoder):
    assert counts(BICYCLE, decoder, 3000, "gpu") == counts(BICYCLE, decoder, 3000)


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
