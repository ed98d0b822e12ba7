"""A detector error model in the place of a circuit."""

from itertools import product

import numpy as np
import pymatching
import pytest
import stim

from matching.problems import memory_model
from oracles.sampling import assert_binomial
from qecsweep import InputError, Sampler
from qecsweep.config.sweep import load_sweep
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.decoders.models.as_circuit import model_circuit

MODEL = stim.DetectorErrorModel("""
error[tag](0.1) D0 D1 ^ D1 L1
error(1) D2
error(0) D0
error(0.7) L0
repeat 2 {
    error(0.2) D0 D1
    detector(1, 2) D0
    shift_detectors(3) 1
}
error(0.1) D0 D0 L0
detector D1
""")
# The chance, and the outputs D0 D1 D2 D3 L0 L1 as the bits of a number, lowest first.
ERRORS = [(0.1, 1 | 32), (1, 4), (0.7, 16), (0.2, 3), (0.2, 6), (0.1, 16)]
STOP = {"max_shots": 1}


def test_shots_follow_the_models_distribution(device):
    exact = np.zeros(64)
    for chosen in product([0, 1], repeat=len(ERRORS)):
        flips = np.bitwise_xor.reduce([bit * flip for bit, (_, flip) in zip(chosen, ERRORS, strict=True)])
        exact[flips] += np.prod([p if bit else 1 - p for bit, (p, _) in zip(chosen, ERRORS, strict=True)])

    shots = Sampler(MODEL, seed=1, device=device).sample(100_000)

    outcomes = np.hstack([shots.detectors, shots.observables]) @ 2 ** np.arange(6)
    assert_binomial(np.bincount(outcomes, minlength=64), 100_000, exact)


def test_coordinates_serve_post_selection():
    counts = Sampler(MODEL, postselect="coords == [4, 2]", seed=1).counts(50_000)
    assert_binomial(counts.discards, 50_000, 2 * 0.2 * 0.8)


def test_the_decoder_gets_the_model_itself():
    model = memory_model(3, 0.01)
    shots = Sampler(model, decoder="pymatching", seed=1).sample(2000)
    assert (shots.predictions == pymatching.Matching(model).decode_batch(shots.detectors)).all()


def test_its_circuit_is_stored_as_text_that_never_changes():
    circuit = model_circuit("error(0.2) D0 L0\nerror(0.1) D0 D1\nerror(0.2) D1\ndetector(5) D1")
    text = (
        "MPAD(0.1) 0\nMPAD(0.2) 0 0\nDETECTOR rec[-3] rec[-2]\nDETECTOR(5) rec[-3] rec[-1]\n"
        "OBSERVABLE_INCLUDE(0) rec[-2]\n"
    )
    assert (format_circuit(circuit), circuit) == (text, parse_circuit(text))


@pytest.mark.parametrize("text", ["", "detector D1", "logical_observable L0", "error(0.1)"])
def test_a_degenerate_model_has_no_errors(text):
    assert Sampler(stim.DetectorErrorModel(text)).counts(10).errors == 0


def test_a_file_a_rescaled_file_and_a_generator_give_the_same_points(tmp_path):
    text = "error({p}) D0 L0\nerror({p}) D0 D1\nerror({p}) D1"
    (tmp_path / "a.dem").write_text(text)
    (tmp_path / "b.DEM").write_text(text.format(p=0.001))
    sources = [
        {"circuits": tmp_path / "a.dem"},
        {"circuits": tmp_path / "b.DEM", "noise": {"rescale_from": 0.001}},
        {"generator": lambda p: stim.DetectorErrorModel(text.format(p=p))},
    ]
    shared = {"decoder": "matching", "grid": {"p": [0.003, 0.1]}, "stop": STOP}

    ids = {tuple(point.point_id for point in load_sweep(source | shared)) for source in sources}

    assert [len(set(each)) for each in ids] == [2]


@pytest.mark.parametrize(
    ("text", "noise", "message"),
    [
        ("error(0.1) L0", {"model": "uniform"}, "Use rescale_from"),
        ("error(0.5) L0", {"rescale_from": 0.01}, "Use a smaller p"),
        ("H 0", {"rescale_from": 0.01}, "no detector error model"),
        ("error(0.1) D999999999 L0", {"rescale_from": 0.01}, "too large to sample"),
    ],
)
def test_a_bad_model_is_refused(tmp_path, text, noise, message):
    (tmp_path / "a.dem").write_text(text)
    with pytest.raises(InputError, match=message):
        load_sweep({"circuits": tmp_path / "a.dem", "noise": noise, "grid": {"p": 0.1}, "stop": STOP})
