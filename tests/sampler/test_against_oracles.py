import math
import random
from collections import defaultdict
from functools import reduce

import numpy as np
import pytest
import stim
from scipy.stats import hypergeom

from oracles import dense
from oracles.sampling import PASSES, assert_binomial, assert_distribution, engine_for, histogram, sample
from qecsweep_kernels.sampler.compiler.deferral import deferred
from qecsweep_kernels.sampler.compiler.operations import Measurement

SHOTS = 40_000


def assert_matches_dense(circuit, num_qubits, device, **settings):
    text = dense.as_text(circuit)
    exact, exp_vals = dense.simulate(circuit, num_qubits)
    shots = sample(engine_for(text, device, measurements=True, **settings), SHOTS)
    assert_distribution(histogram(shots.measurements), exact, SHOTS, text)
    assert shots.exp_vals.mean(axis=0) == pytest.approx(exp_vals, abs=6 / math.sqrt(SHOTS)), text


def assert_same_rates(ours, theirs):
    """Fisher's exact test on each column of two samples of one size."""
    ones = np.count_nonzero(ours, axis=0)
    total = ones + np.count_nonzero(theirs, axis=0)
    chance = hypergeom(2 * len(ours), total, len(ours))
    assert np.minimum(chance.cdf(ones), chance.sf(ones - 1)).min() > 1e-9


@pytest.mark.parametrize("seed", range(6))
def test_random_noisy_circuits_follow_the_density_matrix(seed, device):
    rng = random.Random(seed)
    for _ in range(20):
        num_qubits = rng.randint(2, 4)
        assert_matches_dense(dense.random_circuit(rng, num_qubits, rng.randint(10, 60)), num_qubits, device)


@pytest.mark.parametrize("name", [None, *PASSES])
def test_each_pass_keeps_the_distribution_of_the_unoptimised_program(name):
    rng = random.Random(11)
    others = PASSES.keys() - {name}
    for index in range(25):
        assert_matches_dense(dense.random_circuit(rng, 3, 40, noise=index % 2 == 0), 3, "cpu", without=others)


def test_post_selected_counts_follow_the_density_matrix(device):
    rng = random.Random(12)
    for _ in range(40):
        circuit = [step for step in dense.random_circuit(rng, 3, 40) if step[0] != "EXP_VAL"]
        parities = [rng.sample(range(1, 7), rng.randint(1, 3)) for _ in range(4)]
        heads = ["DETECTOR"] * 3 + ["OBSERVABLE_INCLUDE(0)"]
        text = dense.as_text(circuit) + "".join(
            f"{head} {' '.join(f'rec[-{back}]' for back in backs)}\n"
            for head, backs in zip(heads, parities, strict=True)
        )
        exact = defaultdict(float)
        for records, probability in dense.simulate(circuit, 3)[0].items():
            bits = [sum(records[-back] == "1" for back in backs) % 2 for backs in parities]
            exact["discard" if any(bits[:3]) else bits[3]] += probability
        counts = engine_for(text, device, postselect=(0, 1, 2)).counts(SHOTS, 0)
        assert_binomial([counts.discards, counts.errors], SHOTS, [exact["discard"], exact[1]], text)


@pytest.mark.parametrize(
    ("task", "distance"),
    [("surface_code:rotated_memory_x", 5), ("color_code:memory_xyz", 5), ("repetition_code:memory", 40)],
)
def test_clifford_circuits_agree_with_stim(task, distance, device):
    circuit = stim.Circuit.generated(
        task,
        distance=distance,
        rounds=4,
        after_clifford_depolarization=0.004,
        after_reset_flip_probability=0.002,
        before_measure_flip_probability=0.006,
        before_round_data_depolarization=0.003,
    )
    ours = sample(engine_for(str(circuit), device, reference="noiseless", measurements=True), SHOTS)
    theirs = circuit.compile_detector_sampler(seed=1).sample(SHOTS, append_observables=True)
    outputs = np.hstack([ours.detectors, ours.observables])

    def with_pairs(bits):
        return np.hstack([bits, bits[:, 1:] & bits[:, :-1]])

    assert_same_rates(with_pairs(outputs), with_pairs(theirs))
    assert_same_rates(
        with_pairs(ours.measurements), with_pairs(circuit.compile_sampler(seed=1).sample(SHOTS))
    )
    converted = circuit.compile_m2d_converter().convert(
        measurements=ours.measurements, append_observables=True
    )
    assert np.array_equal(converted, outputs)


def test_random_clifford_circuits_agree_with_stim_on_every_parity(device):
    rng = random.Random(13)
    masks = np.array([[mask >> bit & 1 for mask in range(1, 256)] for bit in range(8)], np.uint8)
    for _ in range(10):
        steps = dense.random_circuit(rng, 12, 150, max_records=8)
        text = dense.as_text([step for step in steps if step[0] not in ("R_PAULI", "EXP_VAL")])
        ours = sample(engine_for(text, device, measurements=True), 5000).measurements
        theirs = stim.Circuit(text).compile_sampler(seed=1).sample(5000)
        assert_same_rates(ours @ masks % 2, theirs @ masks % 2)


def test_pauli_observables_report_flips_as_in_stim(device):
    text = """
        RX 0
        X 1
        OBSERVABLE_INCLUDE(0) Z0
        OBSERVABLE_INCLUDE(3) Z0
        X_ERROR(0.1) 0 1
        Z_ERROR(0.2) 0
        OBSERVABLE_INCLUDE(0) Z0
        OBSERVABLE_INCLUDE(1) X0
        OBSERVABLE_INCLUDE(2) Z1
    """
    ours = sample(engine_for(text, device, reference="noiseless"), SHOTS).observables
    assert_binomial(ours.sum(axis=0), SHOTS, [0.1, 0.2, 0.1, 0.5])
    assert_same_rates(
        ours, stim.Circuit(text).compile_detector_sampler(seed=1).sample(SHOTS, append_observables=True)
    )


@pytest.mark.parametrize("more", ["", "MX 1; DETECTOR rec[-1]"])
@pytest.mark.parametrize("measurement", ["MX 0", "MX !0", "MRX 0", "MY 1; CZ rec[-1] 0; MPP X0*Y1"])
def test_a_pauli_target_makes_a_random_record_certain_as_in_stim(measurement, more, device):
    text = f"OBSERVABLE_INCLUDE(0) X0; Z_ERROR(0.1) 0; {measurement}; OBSERVABLE_INCLUDE(0) rec[-1]; {more}"
    text = text.replace(";", "\n")
    engine = engine_for(text, device, reference="noiseless")
    _, theirs = stim.Circuit(text).compile_detector_sampler(seed=1).sample(SHOTS, separate_observables=True)

    assert_binomial(theirs.sum(), SHOTS, 0.1)
    assert_binomial(engine.counts(SHOTS, 0).errors, SHOTS, 0.1)
    assert not engine.program.random_observables


@pytest.mark.parametrize("num_t", range(8))
def test_t_gates_add_their_phases(num_t, device):
    text = "RX 0\n" + "T 0\n" * num_t + "MX 0\nOBSERVABLE_INCLUDE(0) rec[-1]"
    errors = engine_for(text, device).counts(SHOTS, 0).errors
    assert_binomial(errors, SHOTS, round(math.sin(num_t * math.pi / 8) ** 2, 15))


def test_deferring_every_measurement_keeps_the_distribution(monkeypatch):
    def defer_all(paulis, _):
        measurements = [
            j for j, pauli_op in enumerate(paulis.pauli_ops) if isinstance(pauli_op.operation, Measurement)
        ]
        return reduce(deferred, measurements[:5], paulis)

    monkeypatch.setattr("qecsweep_kernels.sampler.compiler.stages.with_deferrals", defer_all)
    rng = random.Random(14)
    for _ in range(40):
        assert_matches_dense(dense.random_circuit(rng, 3, 40), 3, "cpu")
