import math
import pickle
import random

import numpy as np
import pymatching
import pytest
import stim

import qecsweep
from harness.sweeps import RANDOM_ON_PURPOSE
from oracles import dense
from oracles.sampling import assert_binomial, assert_distribution, histogram
from qecsweep import Sampler
from qecsweep.config.sweep import read_sweep
from qecsweep_kernels.sampler import engine as engine_module
from qecsweep_kernels.sampler.program import compile_task

pytestmark = RANDOM_ON_PURPOSE

CIRCUIT = """
RX 0
T 0
EXP_VAL X0
X_ERROR(0.2) 1 2 3 4
MX 0
M 1 2 3 4
DETECTOR(0) rec[-1]
DETECTOR(1) rec[-2]
DETECTOR(2) rec[-3]
OBSERVABLE_INCLUDE(0) rec[-5]
OBSERVABLE_INCLUDE(1) rec[-4]
"""
REPETITION = stim.Circuit.generated(
    "repetition_code:memory", distance=3, rounds=2, before_round_data_depolarization=0.1
)


def test_counts_follow_the_formula(device):
    counts = Sampler(CIRCUIT, postselect="all", seed=1, device=device).counts(10**6)

    kept, flipped = counts.shots - counts.discards, math.sin(math.pi / 8) ** 2
    assert counts.shots == 10**6
    assert_binomial(kept, counts.shots, 0.8**3)
    assert_binomial(counts.errors, kept, 1 - (1 - flipped) * 0.8)
    assert_binomial(counts.observable_errors, kept, [flipped, 0.2])
    assert counts.exp_val_sum[0] / kept == pytest.approx(math.sqrt(0.5))


def test_measurements_follow_the_density_matrix(device):
    circuit = dense.random_circuit(random.Random(3), 3, 30)

    shots = Sampler(dense.as_text(circuit), measurements=True, seed=1, device=device).sample(100_000)

    assert_distribution(histogram(shots.measurements), dense.simulate(circuit, 3)[0], 100_000)


def test_counts_and_sample_agree_shot_for_shot_across_batches(device, monkeypatch):
    monkeypatch.setitem(engine_module._RECORD_BYTES, device, 4000)
    sampler = Sampler(CIRCUIT, postselect=[1], observables=1, seed=2, device=device)

    counts, shots = sampler.counts(1000, shot_offset=2**40), sampler.sample(1000, shot_offset=2**40)

    assert (shots.detectors.shape, shots.observables.shape) == ((1000, 3), (1000, 2))
    assert (shots.exp_vals.shape, shots.measurements) == ((1000, 1), None)
    assert not shots.detectors[~shots.discarded, 1].any()
    assert counts.discards == shots.discarded.sum()
    assert counts.errors == shots.observables[~shots.discarded, 1].sum()


def test_a_call_continues_after_the_last_one_and_counts_add():
    sampler = Sampler(CIRCUIT, seed=3)
    whole = Sampler(CIRCUIT, seed=3).sample(1000)

    first, middle, last = sampler.counts(300), sampler.sample(200), sampler.counts(5e2)

    assert (middle.detectors == whole.detectors[300:500]).all()
    assert (first + last).shots == 800
    assert (first + last).errors == np.delete(whole.observables, np.s_[300:500], 0).any(axis=1).sum()
    assert sampler.counts(0).shots == len(sampler.sample(0).discarded) == 0


def test_a_drawn_seed_replays_its_shots():
    first, second = Sampler(CIRCUIT), Sampler(CIRCUIT)

    assert first.seed != second.seed
    assert (Sampler(CIRCUIT, seed=first.seed).sample(99).detectors == first.sample(99).detectors).all()


def test_a_sampler_counts_what_a_config_with_its_seed_counts(tmp_path):
    (tmp_path / "c.stim").write_text(CIRCUIT)
    (point,) = read_sweep({"circuits": tmp_path / "c.stim", "stop": {"max_shots": 1}})

    expected = engine_module.open_engine(compile_task(point.task), 7, "cpu").counts(5000, 0)

    assert Sampler(CIRCUIT, seed=np.uint64(7), device="cpu").counts(np.int32(5000)) == expected


@pytest.mark.parametrize("rule", [2, [2], np.array([2]), range(2, 3), "coords[0] == 2", "index > 1"])
def test_a_detector_can_be_post_selected_in_many_spellings(rule):
    shots = Sampler(CIRCUIT, postselect=rule, seed=4).sample(500)

    assert shots.detectors[~shots.discarded].any(axis=0).tolist() == [True, True, False]


def test_the_reference_is_the_noiseless_run_unless_another_is_given():
    text = "X 0\nM 0 1\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-2]"

    assert Sampler(text).reference.tolist() == [False, True]
    assert Sampler(text).counts(10).errors == 0
    assert Sampler(text, reference="raw").counts(10).errors == 10
    assert Sampler(text, reference=Sampler(text).reference).counts(10).errors == 0
    assert Sampler(text, reference="10", postselect="all").counts(10).discards == 10


def test_random_outputs_are_warned_of_by_name():
    with pytest.warns(UserWarning, match="Random even without noise: observable 0\\.") as caught:
        Sampler(CIRCUIT)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("model", [None, REPETITION, str(REPETITION), REPETITION.detector_error_model()])
def test_decoded_counts_are_pymatchings_on_the_same_shots(model):
    sampler = Sampler(REPETITION, decoder="pymatching", decoder_model=model, seed=5)

    counts, shots = sampler.counts(5000, 0), sampler.sample(5000, 0)

    predicted = pymatching.Matching(REPETITION.detector_error_model()).decode_batch(shots.detectors)
    assert 0 < counts.errors == (predicted != shots.observables).sum()


def test_a_bad_circuit_is_a_value_error_with_its_line():
    with pytest.raises(qecsweep.CircuitError, match="line 3: ") as caught:
        Sampler("H 0\n\nCX 0")

    assert isinstance(caught.value, ValueError)
    assert caught.value.line == pickle.loads(pickle.dumps(caught.value)).line == 3


def test_an_error_model_that_is_given_as_a_circuit_is_recognised():
    with pytest.raises(qecsweep.CircuitError, match=r"error model\. Name its file \.dem"):
        Sampler("error(0.1) D0 L0")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"postselect": [3]}, "postselect: There is no detector 3"),
        ({"postselect": "al"}, 'is not "all", "none"'),
        ({"postselect": True}, "postselect: "),
        ({"postselect": [True, False, True]}, "not a mask"),
        ({"postselect": np.array([True, False, True])}, "not a mask"),
        ({"postselect": np.array([0, 1, 1], np.uint8)}, "not a mask"),
        ({"observables": [2]}, "observables: There is no observable 2"),
        ({"reference": [0]}, "5 bits"),
        ({"precision": "half"}, "'double' or 'single'"),
        ({"seed": -1}, "seed: -1 is not"),
        ({"device": "tpu"}, "'auto', 'gpu' or 'cpu'"),
        ({"decoder": "pymatchin"}, "pymatching"),
        ({"decoder": "pymatching"}, "decoder_model"),
        ({"decoder_model": REPETITION}, "No decoder reads it"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(qecsweep.InputError, match=message):
        Sampler(CIRCUIT, **settings)


@pytest.mark.parametrize("arguments", [(-1,), (0.5,), (True,), (1, -1), (2, 2**63 - 1)])
def test_a_bad_range_of_shots_is_refused(arguments):
    sampler = Sampler(CIRCUIT)
    for call in (sampler.counts, sampler.sample):
        with pytest.raises(qecsweep.InputError, match="shot"):
            call(*arguments)


def test_a_decoder_file_serves_as_in_a_config(tmp_path):
    (tmp_path / "own.py").write_text("import sinter\nmake = lambda: sinter.BUILT_IN_DECODERS['pymatching']")
    circuit = "X_ERROR(0.3) 0\nM 0\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]"
    assert Sampler(circuit, decoder=f"{tmp_path}/own.py:make").counts(100).errors == 0
