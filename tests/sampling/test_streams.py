"""Circuits that are too long to write out. The limit is lowered, so that Stim can still check them."""

import numpy as np
import pymatching
import pytest
import stim
from scipy.stats import fisher_exact

from harness import in_process
from matching.problems import memory_circuit
from oracles.sampling import assert_binomial
from qecsweep import Decoder, InputError, Sampler
from qecsweep.codes.generators import GENERATORS
from qecsweep.config.sweep import load_sweep
from qecsweep.points.recordings import conversion_of
from qecsweep_kernels.circuit import size
from qecsweep_kernels.circuit.model import written
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.estimators.scoring.streams import stream

MEMORY = memory_circuit(3, 0.002, rounds=150)
ERASED = """
R 0 1 2
MPP Z0*Z1 Z1*Z2
MPAD 0 0 0
REPEAT 700 {
    HERALDED_ERASE(0.03) 0 1 2
    MPP Z0*Z1 Z1*Z2
    DETECTOR rec[-5]
    DETECTOR rec[-4]
    DETECTOR rec[-3]
    DETECTOR rec[-2] rec[-10]
    DETECTOR rec[-1] rec[-9]
    MPAD 0 0 0
}
M 0
OBSERVABLE_INCLUDE(0) rec[-1]
"""


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", 14_000)


def repetition(rounds, p):
    """With perfect checks, each round fails by itself."""
    return stim.Circuit.generated(
        "repetition_code:memory", distance=3, rounds=rounds, before_round_data_depolarization=1.5 * p
    )


def odd_of(rounds, chance):
    return (1 - (1 - 2 * chance) ** rounds) / 2


def streamed(circuit, shots, device, decoder="matching"):
    counts = Sampler(circuit, decoder=decoder, seed=1, device=device).counts(shots)
    assert any("windows" in key for key in counts.custom_counts)
    return counts.errors


def assert_alike(errors, others, shots):
    assert others > 50
    assert fisher_exact([[errors, shots - errors], [others, shots - others]]).pvalue > 1e-3


@pytest.mark.parametrize("rounds", [1000, 1003])
def test_rounds_fail_as_the_formula_says(rounds, low_limit, device):
    p = 0.01
    assert_binomial(streamed(repetition(rounds, p), 3000, device), 3000, odd_of(rounds, 3 * p**2 - 2 * p**3))


def test_heralds_count_in_a_stream(low_limit, device):
    assert_binomial(streamed(ERASED, 3000, device), 3000, odd_of(700, 0.03**3 / 2))


def test_a_stream_errs_as_stim_and_pymatching_do_on_the_whole_circuit(low_limit, device):
    events, flips = MEMORY.compile_detector_sampler(seed=1).sample(10_000, separate_observables=True)
    peer = pymatching.Matching.from_detector_error_model(MEMORY.detector_error_model(decompose_errors=True))

    assert_alike(streamed(MEMORY, 10_000, device), int(np.sum(peer.decode_batch(events) != flips)), 10_000)


def test_relay_decodes_a_stream_as_it_does_the_whole_circuit(monkeypatch, device):
    colour = GENERATORS["color_code:superdense_memory_z"](d=3, rounds=90).replace("{p}", "0.001")
    decoder = {"name": "relay", "fallback": False}
    whole = Sampler(colour, decoder=decoder, seed=2, device=device).counts(700).errors
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", 12_000)

    assert_alike(streamed(colour, 700, device, decoder), whole, 700)


@pytest.mark.parametrize(
    "decoder", ["matching", {"name": "windows", "stage": "matching", "window": 2, "commit": 1}]
)
def test_batches_change_no_count(decoder, low_limit, monkeypatch, device):
    sampler = Sampler(memory_circuit(3, 0.01, rounds=150), decoder=decoder, seed=1, device=device)
    together = [sampler.counts(shots, 0).errors for shots in range(1, 13)]

    for most in 1, 1500:
        monkeypatch.setitem(stream._BITS_AT_ONCE, device, most)
        assert np.cumsum([sampler.counts(1, shot).errors for shot in range(12)]).tolist() == together


@pytest.mark.parametrize(
    "stage",
    ["matching", {"name": "relay", "fallback": False, "legs": 1, "first_iterations": 2, "iterations": 2}],
)
def test_windows_decoded_at_once_answer_as_they_do_in_turn(stage, low_limit, monkeypatch, device):
    decoder = {"name": "windows", "stage": stage, "window": 4, "commit": 2}
    sampler = Sampler(memory_circuit(3, 0.008, rounds=150), decoder=decoder, seed=1, device=device)
    at_once = [sampler.counts(3, first) for first in range(0, 30, 3)]

    ready = stream.Stream._ready
    monkeypatch.setattr(stream.Stream, "_ready", lambda *arguments: min(ready(*arguments), 1))

    assert [sampler.counts(3, first) for first in range(0, 30, 3)] == at_once
    assert stage == "matching" or 0 < sum(each.custom_counts.get("unsolved", 0) for each in at_once) < 30


def test_a_loop_that_turns_its_observable_is_streamed_in_whole_periods(monkeypatch):
    turning = GENERATORS["color_code:memory_xyz"](d=3, rounds=181).replace("{p}", "0.0015")
    decoder = {"name": "beam", "width": 32, "iterations": 1}
    whole = Sampler(turning, decoder=decoder, seed=2).counts(500).errors
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", 9000)

    assert_alike(streamed(turning, 500, "cpu", decoder), whole, 500)


def test_a_sweep_streams_each_listed_decoder(low_limit, tmp_path):
    config = {"generator": "repetition_code:memory", "decoder": ["matching", "correlated_matching"]}
    config |= {"grid": {"d": 3, "p": 0.003, "rounds": 2000}, "stop": {"max_shots": 200}, "seed": 1}

    assert all(20 < errors < 110 for errors in in_process.run(config, tmp_path).errors)
    with pytest.raises(Exception, match="direct sampling"):
        in_process.run(config | {"method": "stratified", "stop": {"max_shots": 10}}, tmp_path / "rare")


def around_a_memory(before="", within="", after="", p=0.01):
    """Its 600 rounds have two records each."""
    checks = "MPP Z0*Z1 Z1*Z2"
    body = f"X_ERROR({p}) 0 1 2; {within}; {checks}; DETECTOR rec[-1] rec[-3]; DETECTOR rec[-2] rec[-4]"
    end = f"M 0; OBSERVABLE_INCLUDE(0) rec[-1]; {after}"
    return f"{before}; {checks}; REPEAT 600 {{; {body}; }}; {end}".replace(";", "\n")


@pytest.mark.parametrize("earlier", [0, 1200])
def test_a_record_from_before_the_loop_is_read_after_it(earlier, monkeypatch):
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", 6000)
    text = around_a_memory(f"MPAD {'0 ' * earlier}; M(0.3) 5", after="OBSERVABLE_INCLUDE(0) rec[-1204]")
    memory = odd_of(600, 3 * 0.01**2 - 2 * 0.01**3)

    assert_binomial(streamed(text, 1000, "cpu"), 1000, 0.3 + 0.4 * memory)


RING = " ".join(f"{qubit} {qubit + 1}" for qubit in range(58, 9, -1))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"before": "X_ERROR(0.2) 5", "after": "M 5; DETECTOR rec[-1]"}, "flips a detector after it"),
        ({"within": "X_ERROR(1e-9) 5", "after": "M 5; DETECTOR rec[-1]"}, "flips a detector after it"),
        ({"before": "M(0.2) 5", "after": "DETECTOR rec[-1204]"}, "flips a detector after it"),
        # A fault takes 45 passes to reach the observable, which is more than any copy has.
        (
            {"within": f"X_ERROR(0.01) 10; SWAP {RING}", "after": "M 55; OBSERVABLE_INCLUDE(0) rec[-1]"},
            "repeat",
        ),
        ({"after": "OBSERVABLE_INCLUDE(0) rec[-600]"}, "reads an older one"),
        ({"before": "MPAD" + " 0" * 60, "within": "CX rec[-60] 5"}, "reads an older one"),
        ({"p": 0}, "nothing to decode"),
    ],
)
def test_a_loop_that_no_short_copy_stands_for_is_refused(parts, message, monkeypatch):
    monkeypatch.setattr(size, "MAX_UNROLLED_SIZE", 6000)
    with pytest.raises(InputError, match=message):
        Sampler(around_a_memory(**parts), decoder="matching")


def long_point(rounds=10**9, **config):
    grid = {"d": 3, "p": 1e-4, "rounds": rounds}
    base = {"generator": "surface_code:rotated_memory_z", "decoder": "matching", "stop": {"max_shots": 1e6}}
    (point,) = load_sweep(base | {"grid": grid} | config)
    return point


def test_crosstalk_is_added_to_a_long_loop_as_to_a_short_one():
    noise = [{"model": "uniform"}, {"model": "crosstalk", "theta": 0.01, "twirl": True}]
    long, short = (long_point(rounds, noise=noise) for rounds in (10**9, 9))

    assert long.source.is_streamed
    assert [*written(long.task.circuit)] == [*written(short.task.circuit)]


ERASURE = [{"model": "uniform"}, {"model": "erasure", "erasure_fraction": 0.5}]
LONG = repetition(10**9, 0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Sampler(LONG), "a decoder of ours"),
        (lambda: Sampler(LONG, decoder="matching", gaps=True), "no gaps"),
        (lambda: Sampler(LONG, decoder="matching", postselect="all"), "fewer rounds"),
        (lambda: Sampler(LONG, decoder="matching").sample(1), "for counts by direct sampling"),
        (lambda: Sampler(repetition(5, 0.01), decoder="matching", decoder_model=LONG), "fewer rounds"),
        (lambda: Decoder(LONG), "Decoding recorded shots needs"),
        (lambda: conversion_of(parse_circuit(str(LONG))), "Converting measurements needs"),
        (lambda: long_point(method="splitting"), "splitting method needs"),
        (lambda: Sampler(LONG, decoder="matching", soft_readout=True), "fewer rounds"),
        (lambda: Sampler(repetition(10**9 + 2, 0.01), decoder="matching"), "1,000,000,000 passes"),
        (lambda: Sampler(f"T 9\n{LONG}", decoder="matching"), "Only a Clifford circuit"),
    ],
)
def test_what_a_stream_cannot_do_is_refused_at_once(call, message):
    with pytest.raises(InputError, match=message):
        call()
