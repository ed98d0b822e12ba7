"""Populations against exact rates, and the two devices against each other."""

import json
from dataclasses import replace
from functools import reduce

import numpy as np
import pymatching
import pytest
from scipy.sparse import csr_array
from scipy.stats import binomtest

from matching.problems import memory_circuit
from oracles.cuda_on_host import HostModule
from oracles.nvrtc import compile_without_gpu
from qecsweep.statistics.populations import Spread
from qecsweep_kernels.estimators.splitting import sets
from qecsweep_kernels.estimators.splitting.hops import hop_tables
from qecsweep_kernels.estimators.splitting.ladder import Splitter
from qecsweep_kernels.estimators.splitting.populations import Populations
from qecsweep_kernels.estimators.splitting.sets import SOURCE, TRIES, FaultSets, propose_with
from splitting.models import Majority, mover_for, repetition_rate, repetition_text, rotated_text


def spread_of(mover, moves, populations=16, size=256):
    return Spread.of(list(Splitter(mover).populations(moves, 1, range(populations), size)))


def assert_agrees(spread, exact, error=0.0):
    assert spread.relative_error < 0.08
    assert spread.mean == pytest.approx(exact, rel=4 * np.hypot(spread.relative_error, error), abs=0)


def test_a_repetition_code_fails_at_its_binomial_tail(device):
    decoder = Majority(distance=25) if device == "cpu" else "matching"
    exact = repetition_rate(25, 0.01)

    assert exact == pytest.approx(4.65e-20, rel=1e-3, abs=0)
    assert_agrees(spread_of(mover_for(repetition_text(25, "X_ERROR(0.01)"), decoder, device), 256), exact)


def test_only_one_case_of_a_channel_acts():
    """Were they independent, the rate would be less than half as high. Qubit 30 makes the second seen."""
    chains = "".join(f"E(0.2) X{qubit}\nELSE_CORRELATED_ERROR(0.0625) X30\n" for qubit in range(25))
    mover = mover_for(chains + repetition_text(25, "I") + "M 30\nDETECTOR rec[-1]", Majority(distance=25))

    assert mover.noise.tables.sites.any()
    assert_agrees(spread_of(mover, 64), repetition_rate(25, 0.2))


def test_cases_that_are_not_seen_are_left_out_and_the_others_keep_their_chances():
    chain = "E(0.2) Z0\nELSE_CORRELATED_ERROR(0.125) X0\nELSE_CORRELATED_ERROR(0.1) X1\n"
    noise = mover_for(chain + "PAULI_CHANNEL_1(0.01, 0.001, 0.3) 2\n" + repetition_text(3, "I")).noise
    at_site, (plain,) = (noise.rates[noise.tables.sites == site] for site in (1, 0))

    assert sorted(at_site / at_site.sum() * (1 - np.exp(-at_site.sum()))) == pytest.approx([0.07, 0.1])
    assert (1 - np.exp(-2 * plain)) / 2 == pytest.approx(0.011)


@pytest.mark.parametrize("d", [3, 5])
def test_a_rotated_code_fails_by_its_known_patterns(circuits_dir, device, d):
    patterns = json.loads((circuits_dir / "rotated_code_capacity.json").read_text())["failing_patterns"]
    exact = sum(count * 1e-4**w * (1 - 1e-4) ** (d * d - w) for w, count in enumerate(patterns[str(d)]))

    assert_agrees(spread_of(mover_for(rotated_text(d, 1e-4), device=device), 64), exact)


def test_a_memory_fails_as_often_as_under_stim_and_pymatching(device):
    circuit = memory_circuit(3, 0.002)
    detectors, observables = circuit.compile_detector_sampler(seed=1).sample(
        400_000, separate_observables=True
    )
    matcher = pymatching.Matching.from_detector_error_model(
        circuit.detector_error_model(decompose_errors=True)
    )
    errors = (matcher.decode_batch(detectors) != observables).sum()

    assert_agrees(spread_of(mover_for(str(circuit), device=device), 64), errors / 400_000, errors**-0.5)


def test_hops_keep_the_law_of_uneven_noise():
    chances = np.geomspace(1e-4, 1e-2, 9)[[0, 8, 1, 7, 2, 6, 3, 5, 4]]
    noise = "".join(f"X_ERROR({p}) {qubit}\n" for qubit, p in enumerate(chances))
    exact = reduce(np.convolve, ([1 - p, p] for p in chances))[5:].sum()

    assert_agrees(spread_of(mover_for(noise + repetition_text(9, "I"), Majority(distance=9)), 256), exact)


def test_a_hop_flows_as_much_as_its_reverse():
    random = np.random.default_rng(1)
    flips, rates = random.random((30, 12)) < 0.2, 10 ** random.uniform(-9, 0, 30)
    hops, flows = hop_tables(csr_array(flips), rates), np.zeros((30, 30))
    for event, detectors in enumerate(np.split(hops.detectors, hops.detector_starts[1:-1])):
        for detector in detectors:
            entries = slice(*hops.neighbour_starts[detector : detector + 2])
            chances = np.diff(hops.neighbour_cuts[entries], prepend=np.uint64(0)) / 2**64
            flows[event, hops.neighbours[entries]] += rates[event] * chances / len(detectors)

    assert np.array_equal(flows > 0, flips @ flips.T)
    assert flows == pytest.approx(flows.T, rel=1e-8, abs=0)


def with_bystanders(text, noise):
    """Forty more qubits, each with a detector of its own."""
    return text + "".join(f"{noise} {qubit}\nM {qubit}\nDETECTOR rec[-1]\n" for qubit in range(30, 70))


def test_faults_that_the_decoder_cannot_see_are_left_out_and_those_it_sees_alike_are_one(device):
    text = with_bystanders("X_ERROR(0.02) 0\n" + repetition_text(5, "X_ERROR(0.01)"), "X_ERROR(0.1)")
    noise = mover_for(text, device=device).noise

    assert sorted((1 - np.exp(-2 * noise.rates)) / 2) == pytest.approx([0.01] * 4 + [0.03 - 0.0004])


def test_many_faults_that_play_no_part_are_thinned():
    text = with_bystanders(repetition_text(5, "X_ERROR(0.02)"), "X_ERROR(0.2)")
    mover = mover_for(text, Majority(distance=5))

    assert any(rung.is_thinned for rung in Splitter(mover).ladder(128).rungs)
    assert_agrees(spread_of(mover, 128, size=128), repetition_rate(5, 0.02))


@pytest.mark.parametrize("tries", [1, TRIES])
def test_thinning_is_unbiased_where_more_faults_can_undo_an_error(monkeypatch, tries):
    """An odd number of flips fails. With one try, half of the sets must wait for one that fails."""
    monkeypatch.setattr(sets, "TRIES", tries)
    text = "X_ERROR(0.05) 0\nM 0\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]"
    batch = Populations(mover_for(text, Majority(distance=2)), 1, range(64), 512, 20.0, 4, tries)
    for scale in (8.0, 3.0, 1.0):
        batch.thin(scale)
    spread = Spread.of(batch.results(np.ones(1, bool)))

    assert spread.relative_error < 0.025
    assert_agrees(spread, 0.05)


def test_a_flipped_reference_and_common_errors_give_direct_shots():
    text = repetition_text(3, "X 0 1 2\nX_ERROR(0.1)")
    splitter = Splitter(
        mover_for(text, Majority(distance=3), model="error(0.1) D0 L0\nerror(0.1) D1", reference="raw")
    )
    (population,) = splitter.populations(64, 1, range(1))

    assert not splitter.ladder(64).rungs
    assert (
        binomtest(round(population.estimate * 512 * 64), 512 * 64, 1 - repetition_rate(3, 0.1)).pvalue > 1e-4
    )


def test_the_interval_covers_even_at_the_largest_spread_that_passes():
    splitter = Splitter(mover_for(repetition_text(9, "X_ERROR(0.01)"), Majority(distance=9)))
    populations = list(splitter.populations(64, 1, range(300 * 16), size=20))
    runs = [Spread.of(populations[first : first + 16]) for first in range(0, len(populations), 16)]
    intervals = np.array([run.interval() for run in runs])
    exact = repetition_rate(9, 0.01)

    assert np.median([run.log_spread for run in runs]) > 0.4
    assert ((intervals[:, 0] < exact) & (exact < intervals[:, 1])).mean() >= 0.92
    assert_agrees(Spread.of(populations), exact)


def test_a_population_does_not_depend_on_its_batch(device):
    splitter = Splitter(mover_for(repetition_text(9, "X_ERROR(0.01)"), device=device))
    together = list(splitter.populations(64, 7, range(3), size=64))

    assert list(splitter.populations(64, 7, range(2, 3), size=64)) == together[2:]
    assert len(set(together)) == 3


def moved(mover):
    batch = FaultSets(mover, 5, range(2**33, 2**33 + 37), 4.0, TRIES)
    started = batch.move(4.0, 1.0, 3)
    batch.mark_original()
    batch.copy(np.array([1, 2]), np.array([2, 0]))
    moves = started, batch.thin(4.0, 3.0), batch.move(3.0, 0.2, 5), batch.sizes()
    events = np.arange(len(mover.noise.rates), dtype=np.int32)
    return np.array([*moves, batch.sums(events, only_original=True), batch.events() @ events])


@pytest.mark.parametrize("where", ["host", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_the_kernel_makes_the_moves_of_its_twin(where):
    either = "PAULI_CHANNEL_2(0.01, 0, 0, 0.01" + ", 0" * 11 + ")"
    text = str(memory_circuit(5, 0.01)).replace("DEPOLARIZE2(0.01)", either)
    twin = mover_for(text, "pymatching")
    if where == "gpu":
        mover = mover_for(text, "pymatching", "gpu")
    else:
        mover = replace(twin, propose=propose_with(HostModule(SOURCE, {}).get_function("propose")))

    assert twin.noise.tables.sites.any()
    assert moved(twin)[3].max() > 32
    assert np.array_equal(moved(mover), moved(twin))


def test_the_kernel_compiles():
    assert compile_without_gpu(SOURCE, {}).startswith(b"\x7fELF")
