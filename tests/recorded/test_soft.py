"""Soft readout gives a decoder each shot's own priors."""

import itertools

import numpy as np
import pymatching
import pytest
import stim
from scipy.special import expit, logit
from scipy.stats import kstest, norm

from harness.in_process import run
from oracles.sampling import assert_binomial
from qecsweep import Decoder, InputError, Sampler
from qecsweep.config.sweep import load_sweep
from qecsweep_kernels.decoders.models.soft import REVISION
from qecsweep_kernels.estimators.scoring import soft_shots as soft_shots_module
from recorded.experiments import config_for, memory, write_folder

# The log-odds that a doubt is rounded to. The oracles get such doubts, so that they must agree exactly.
LEVELS = np.r_[np.arange(0.125, 5, 0.25), np.arange(5.25, 6, 0.5)]


def repetition(d, rounds, flip, misread):
    """Bits flip between the rounds, and a check is measured in place."""
    checks = " ".join(f"Z{q}*Z{q + 1}" for q in range(d - 1))
    data, lines = " ".join(map(str, range(d))), []
    for number in range(rounds):
        lines += [f"X_ERROR({flip}) {data}", f"MPP({misread}) {checks}"]
        lines += [f"DETECTOR rec[-{k}]" + f" rec[-{k + d - 1}]" * bool(number) for k in range(d - 1, 0, -1)]
    lines.append(f"M({misread}) {data}")
    lines += [f"DETECTOR rec[-{k + 1}] rec[-{k}] rec[-{k + d}]" for k in range(d - 1, 0, -1)]
    return stim.Circuit("\n".join([*lines, "OBSERVABLE_INCLUDE(0) rec[-1]"]))


def errors_of(circuit, flip):
    """What each flip of a qubit and then each misread does to the outputs, and the chances of the first."""
    others = stim.Circuit(str(circuit).replace("MPP(", "MPP(0*").replace("M(", "M(0*").replace("0*0.1", "0"))
    lines = [line for line in others.detector_error_model() if line.type == "error"]
    flips = np.zeros((len(lines), circuit.num_detectors + 1), bool)
    for row, line in zip(flips, lines, strict=True):
        row[[t.val if t.is_relative_detector_id() else -1 for t in line.targets_copy()]] = True
    alone = np.eye(circuit.num_measurements, dtype=bool)
    misreads = circuit.compile_m2d_converter().convert(measurements=alone, append_observables=True)
    return np.vstack([flips, misreads]), np.full(len(lines), flip)


def soft_shots(circuit, shots):
    rng, bits = np.random.default_rng(1), circuit.compile_sampler(seed=1).sample(shots)
    doubts = expit(-rng.choice(LEVELS, bits.shape))
    events = circuit.compile_m2d_converter().convert(measurements=bits, append_observables=False)
    return np.where(bits, 1 - doubts, doubts), doubts, events


def test_best_finds_the_likelier_class_that_brute_force_does(device):
    circuit = repetition(3, 2, 0.04, 0.1)
    effects, flips = errors_of(circuit, 0.04)
    chances, doubts, events = soft_shots(circuit, 150)
    every = np.array(list(itertools.product([0, 1], repeat=len(effects))))
    outputs = every @ effects % 2

    found = Decoder(circuit, "best", device=device, gaps=True).decode_measurements(chances, soft=True)

    for shot, (own, fired) in enumerate(zip(doubts, events, strict=True)):
        fits = (outputs[:, :-1] == fired).all(axis=1)
        odds = np.bincount(outputs[fits, -1], np.exp(every[fits] @ logit(np.r_[flips, own])))
        decibels = 10 * np.log10(odds[1] / odds[0])
        assert found.gaps[shot] == pytest.approx(abs(decibels), abs=0.6)
        assert abs(decibels) < 0.1 or found.predictions[shot, 0] == (decibels > 0)


def test_matching_is_pymatching_rebuilt_for_each_shot(device):
    circuit = repetition(5, 4, 0.03, 0.1)
    effects, flips = errors_of(circuit, 0.03)
    chances, doubts, events = soft_shots(circuit, 200)

    found = Decoder(circuit, gaps=True, device=device).decode_measurements(chances, soft=True)

    checks, observable = effects[:, :-1].T.astype(np.uint8), effects[:, -1:].T.astype(np.uint8)
    expected = [
        pymatching.Matching(checks, -logit(np.r_[flips, own]), faults_matrix=observable).decode(fired)
        for own, fired in zip(doubts, events, strict=True)
    ]
    is_clear = found.gaps > 0
    assert is_clear.mean() > 0.9
    assert np.array_equal(found.predictions[is_clear], np.array(expected)[is_clear])
    assert (found.predictions != Decoder(circuit).decode(events).predictions).any()


def test_doubts_of_measurements_with_one_effect_are_joined():
    circuit = """
        X_ERROR(0.3) 0 1
        M 0 1 2 3
        DETECTOR rec[-4] rec[-3]
        DETECTOR rec[-3] rec[-2] rec[-1]
        OBSERVABLE_INCLUDE(0) rec[-4]
    """
    # One misread is a less likely cause than both flips, but one of two misreads is likelier.
    found = Decoder(circuit).decode_measurements([[0, 0, 0.9, 0.1], [0, 0, 0.9, 0.0]], soft=True)
    assert found.predictions.tolist() == [[False], [True]]


def test_the_samplers_signals_are_two_gaussians_that_overlap_by_p(device):
    circuit = "X 1\nM(0.1) 0\nM(0.02) !1 1\nM 1\nDETECTOR rec[-4] rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-3]"
    sampler = Sampler(circuit, soft_readout=True, measurements=True, seed=1, device=device)

    shots = sampler.sample(20_000)

    for column, (p, sign) in enumerate([(0.1, -1), (0.02, -1), (0.02, 1)]):
        distance = norm.isf(p)
        signals = logit(shots.soft_measurements[:, column]) / (2 * distance)
        assert kstest(signals, norm(sign * distance).cdf).pvalue > 1e-4
    assert (shots.soft_measurements[:, 3] == 1).all()
    assert np.array_equal(shots.measurements, shots.soft_measurements > 0.5)
    outputs = (
        stim.Circuit(circuit)
        .compile_m2d_converter()
        .convert(measurements=shots.measurements, append_observables=True)
    )
    assert np.array_equal(outputs, np.hstack([shots.detectors, shots.observables]))
    assert_binomial(int(shots.detectors.sum()), 20_000, 0.1 * 0.98 + 0.9 * 0.02)
    assert np.array_equal(sampler.sample(7, 123).soft_measurements, shots.soft_measurements[123:130])


def test_a_change_of_the_draws_or_the_levels_raises_the_revision():
    counts = Sampler(
        repetition(3, 2, 0.04, 0.1), soft_readout=True, decoder="matching", seed=1, device="cpu"
    ).counts(5000)
    assert (REVISION, counts.errors) == (1, 189)


def test_misreads_come_before_post_selection():
    circuit = "M(0.2) 0\nDISCARD rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]"
    counts = Sampler(circuit, soft_readout=True, seed=1, device="cpu").counts(10_000)
    assert_binomial(counts.discards, 10_000, 0.2)
    assert counts.errors == 0


def test_a_sweep_shows_the_gain(tmp_path, device):
    repetition(5, 4, 0.02, 0.1).to_file(tmp_path / "c.stim")
    config = {"circuits": str(tmp_path / "c.stim"), "decoder": "matching", "soft_readout": "soft", "seed": 1}

    table = run(
        config | {"grid": {"soft": [False, True]}, "stop": {"max_shots": 10_000}}, tmp_path / "out", device
    )

    hard, soft = table.errors
    assert 20 < soft < 0.7 * hard


@pytest.fixture
def recording(tmp_path, monkeypatch):
    """Gives the errors of soft and of hard decoding."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(soft_shots_module._DOUBTS_AT_ONCE, "cpu", 10_000)
    circuit = repetition(5, 4, 0.02, 0.1)
    sampler = Sampler(circuit, soft_readout=True, measurements=True, decoder="matching", seed=1, device="cpu")
    shots = sampler.sample(5000)
    circuit.to_file("circuit.stim")
    np.save("soft.npy", shots.soft_measurements)
    np.rint(255 * shots.soft_measurements).astype(np.uint8).tofile("soft.u8")
    hard = pymatching.Matching(circuit.detector_error_model()).decode_batch(shots.detectors)
    return [(predictions != shots.observables).sum() for predictions in (shots.predictions, hard)]


def soft_config(name, **keys):
    return config_for(".", recorded={"measurements": None, "sweep": None, "soft_measurements": name}, **keys)


def test_recorded_floats_and_bytes_decode_as_the_samplers_shots(recording, cli, device):
    soft, hard = recording
    both = soft_config("soft.npy", soft_readout="soft", grid={"soft": [True, False]})

    assert run(both, "out", "cpu", shard_shots=777).errors.tolist() == [soft, hard]
    assert run(soft_config("soft.u8"), "bytes", device).errors[0] == pytest.approx(soft, rel=0.15)
    learned = run(soft_config("soft.npy", decoder_model="learned"), "learned", device)
    assert learned.errors[0] == pytest.approx(soft, rel=0.25)
    arguments = "--in", "soft.npy", "--measurements", "--soft", "--device", "cpu"
    assert f"errors: {soft}\n" in cli("decode", "circuit.stim", *arguments)[1]


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.nan, "Shot 2 has the value nan"), (1.5, "Shot 2 has the value 1.5"), (1, "The type is int64")],
)
def test_what_is_no_probability_is_refused(tmp_path, monkeypatch, values, message):
    monkeypatch.chdir(tmp_path)
    repetition(3, 1, 0.1, 0.1).to_file("circuit.stim")
    np.save("soft.npy", np.array([[0] * 5, [0] * 5, [values] * 5]))
    with pytest.raises(InputError, match=message):
        load_sweep(soft_config("soft.npy"))


@pytest.mark.parametrize(
    ("circuit", "decoder", "message"),
    [
        ("X_ERROR(0.1) 0\nM 0", "matching", r"has no M\(p\)"),
        ("M(0.1) 0", "pymatching", "takes no priors"),
        ("M(0.1) 0\nCX rec[-1] 0", "matching", "line 2: .* and not CX"),
        ("M(0.1) 0\nIF rec[-1] {\nX 0\n}", "none", "line 2: .* and not IF"),
    ],
)
def test_what_soft_readout_cannot_serve_is_refused(circuit, decoder, message):
    with pytest.raises(InputError, match=message):
        Sampler(
            f"{circuit}\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]", decoder=decoder, soft_readout=True
        )


@pytest.mark.parametrize("is_recorded", [False, True])
def test_combinations_are_counted_under_soft_readout_and_of_recorded_shots(tmp_path, is_recorded):
    write_folder(tmp_path / "a", memory(p=0.1), 500)
    repetition(3, 2, 0.1, 0.1).to_file(tmp_path / "c.stim")
    sampled = {"circuits": str(tmp_path / "c.stim"), "soft_readout": True, "stop": {"max_shots": 500}}
    config = config_for(tmp_path / "a") if is_recorded else sampled

    table = run(config | {"decoder": "matching", "combinations": True, "seed": 1}, tmp_path / "out")

    assert table.custom_counts[0]["obs_mistake_mask=E"] == table.errors[0] > 0


def test_a_models_errors_do_not_depend_on_the_models_beside_it(tmp_path):
    repetition(3, 3, 0.02, 0.1).to_file(tmp_path / "c.stim")
    model = str(repetition(3, 3, 0.02, 0.1)).replace("MPP(", "X_ERROR({q}) 9\nCX 9 0\nMPP(")
    (tmp_path / "m.stim").write_text(model.replace(" Z1*Z2\n", " Z1*Z2\nCX 9 0\nR 9\n"))
    config = {"circuits": str(tmp_path / "c.stim"), "decoder_model": str(tmp_path / "m.stim"), "seed": 1}
    config |= {"decoder": "matching", "soft_readout": True, "stop": {"max_shots": 20_000}}

    alone = run(config | {"grid": {"q": 1e-4}}, tmp_path / "alone")
    beside = run(config | {"grid": {"q": [0.45, 1e-4]}}, tmp_path / "beside")

    assert beside.errors[1] == alone.errors[0]
