"""Each stratum's fractions, sampled and enumerated, against a dense simulator and against each other."""

import random

import numpy as np
import pytest
import stim
from scipy.stats import poisson

from oracles.dense import random_circuit
from oracles.rare import at_strength, exact_rates, mixed_text, scored_text
from oracles.sampling import assert_binomial
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.spec import DecoderSpec, decoder_spec
from qecsweep_kernels.decoders.stages.interface import Target
from qecsweep_kernels.estimators.scoring.counter import open_scorer
from qecsweep_kernels.estimators.stratified.enumeration import enumerate_strata
from qecsweep_kernels.estimators.stratified.faults import counted_faults
from qecsweep_kernels.estimators.stratified.sampler import StrataSampler
from qecsweep_kernels.estimators.stratified.sharing import can_serve, sharing_key
from qecsweep_kernels.sampler.backend import backend_type
from qecsweep_kernels.sampler.program import compile_task


def task_of(text, postselect=(0, 1)):
    return Task(parse_circuit(text), postselect, reference="raw")


def sampler_of(texts, device="cpu", postselect=(0, 1), decoder=None):
    programs = [compile_task(task_of(text, postselect)) for text in texts]
    scorer = decoder and open_scorer(programs[0], decoder, Target(device, backend_type(device).xp))
    return StrataSampler(programs, 1, device, scorer)


def surface_code(p, flips=None):
    noise = {"after_clifford_depolarization": p, "before_measure_flip_probability": flips or p}
    return str(stim.Circuit.generated("surface_code:rotated_memory_z", distance=3, rounds=2, **noise))


def assert_close_in_mean(weights, shots, exact):
    for total, squares, expected in (
        (weights.errors, weights.errors_squared, exact.errors),
        (weights.correct, weights.correct_squared, exact.correct),
        (weights.discards, shots * weights.heaviest**2 / 4, exact.discards),
    ):
        assert abs(total - shots * expected) < 5.5 * (squares + 4 * weights.heaviest**2) ** 0.5


@pytest.mark.parametrize("seed", range(40))
def test_enumerated_strata_add_up_to_a_dense_simulation(seed):
    circuit = [step for step in random_circuit(random.Random(seed), 3, 22) if step[0] != "EXP_VAL"]
    circuit = at_strength(circuit, 0.002)
    sampler = sampler_of([scored_text(circuit)])

    strata = list(enumerate_strata(sampler, 1 << 17))

    chances = poisson.pmf(range(len(strata)), sampler.faults[0].mean)
    errors, discards = (
        chances @ [getattr(s.weights[0], name) for s in strata] for name in ("errors", "discards")
    )
    discard_rate, error_rate = exact_rates(circuit, 3) or (1, 0)
    missing = 1 - chances.sum() + 2e-9
    assert missing < 1e-7
    assert discards == pytest.approx(discard_rate, abs=missing)
    assert errors == pytest.approx(error_rate * (1 - discard_rate), abs=missing)


@pytest.mark.parametrize("seed", range(12))
def test_sampled_strata_add_up_to_a_dense_simulation_under_strong_noise(device, seed):
    circuit = [step for step in random_circuit(random.Random(seed), 3, 22) if step[0] != "EXP_VAL"]
    sampler, shots = sampler_of([scored_text(circuit)], device), 100_000
    sizes = np.random.default_rng(seed).poisson(sampler.faults[0].mean, shots)

    counts = [sampler.measure(n, int(size), 0).counts for n, size in enumerate(np.bincount(sizes))]

    discard_rate, error_rate = exact_rates(circuit, 3) or (1, 0)
    assert_binomial(sum(c.discards for c in counts), shots, discard_rate)
    assert_binomial(sum(c.errors for c in counts), shots, error_rate * (1 - discard_rate))


CASES = {
    "sites": ([mixed_text(0.05), mixed_text(0.1).replace("MPP(0.1)", "MPP(0.2)")], (0, 1), None),
    "closing fault": ([surface_code(0.01), surface_code(0.01, 0.02)], tuple(range(16)), None),
    "decoder": (
        [surface_code(0.01), surface_code(0.01, 0.02)],
        (0, 1),
        decoder_spec("matching", model=parse_circuit(surface_code(0.01))),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_weighed_shots_agree_with_the_other_points_own_enumeration(device, case):
    texts, postselect, decoder = CASES[case]
    shared, alone = (sampler_of(some, device, postselect, decoder) for some in (texts, texts[1:]))

    exact = list(enumerate_strata(alone, 1 << 18))

    assert len(exact) > 2
    for own, served in zip(exact, enumerate_strata(shared, 1 << 18), strict=False):
        assert served.weights[1].errors == pytest.approx(own.weights[0].errors, rel=1e-12)
        weights = shared.measure(own.stratum, 300_000, 2**40).weights[1]
        assert_close_in_mean(weights, 300_000, own.weights[0])
        assert 0 < weights.effective_shots < 300_000 or not own.stratum


@pytest.mark.parametrize("case", ["sites", "closing fault"])
def test_shards_and_devices_change_no_sum(device, case):
    texts, postselect, _ = CASES[case]
    whole = sampler_of(texts, "cpu", postselect).measure(5, 200_000, 77)
    sampler = sampler_of(texts, device, postselect)

    first, second = sampler.measure(5, 70_001, 77), sampler.measure(5, 129_999, 70_078)

    assert first.counts + second.counts == whole.counts
    assert (first.failing + second.failing)[: len(whole.failing)] == whole.failing
    added = first.weights[1] + second.weights[1]
    assert added.errors == pytest.approx(whole.weights[1].errors, rel=1e-12)
    assert added.correct_squared == pytest.approx(whole.weights[1].correct_squared, rel=1e-12)


def test_a_decoder_is_enumerated_through_the_cores_outcomes():
    text = (
        "R_X(0.1) 0 1 2\nX_ERROR(0.01) 0 1 2\nM 0 1 2\nDETECTOR rec[-1] rec[-2]\nDETECTOR rec[-2] rec[-3]\n"
    )
    sampler = sampler_of(
        [text + "OBSERVABLE_INCLUDE(0) rec[-1]"], postselect=(), decoder=decoder_spec("pymatching")
    )
    q = np.sin(0.05 * np.pi) ** 2

    clean, one_fault, *_ = enumerate_strata(sampler, 1000)

    assert clean.weights[0].errors == pytest.approx(3 * q**2 * (1 - q) + q**3)
    assert one_fault.weights[0].errors == pytest.approx((1 - q) * (1 - (1 - q) ** 2) + q**3)


def test_shots_are_shared_only_where_their_weights_stay_even():
    def faults(*noise):
        return counted_faults(compile_task(task_of(surface_code(*noise))))

    def key(p, decoder):
        return sharing_key(task_of(surface_code(p)), decoder, faults(p))

    assert can_serve(faults(1e-2), faults(1e-6))
    assert not can_serve(faults(1e-3), faults(1e-3, 1e-2))
    assert key(1e-3, DecoderSpec()) == key(1e-2, DecoderSpec())
    assert key(1e-3, decoder_spec("matching")) is None
    assert key(1e-3, CASES["decoder"][2]) == key(1e-2, CASES["decoder"][2]) != key(1e-2, DecoderSpec())
