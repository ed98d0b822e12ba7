"""Noise that depends on the state, against density matrices and against Stim's tableau simulator."""

import math
import random
from collections import Counter

import numpy as np
import pytest

from oracles import dense, levels
from oracles.relaxing import relaxing_memory, tableau_records
from oracles.sampling import (
    assert_binomial,
    assert_distribution,
    assert_same_rates,
    engine_for,
    histogram,
    sample,
)
from qecsweep import CircuitError, Sampler

SHOTS = 40_000


def random_channel(rng, qubit):
    decay = rng.choice([0.1, 0.4, 2])
    return rng.choice(
        [
            ("AMPLITUDE_DAMPING", [rng.choice([0.1, 0.5, 1])], [qubit]),
            ("THERMAL_RELAXATION", [decay, decay * rng.choice([0.5, 0.8, 1, 2])], [qubit]),
            ("THERMAL_RELAXATION", [decay, decay * rng.choice([0.9, 1.5]), rng.choice([0.2, 1])], [qubit]),
        ]
    )


def random_readout(rng, records):
    return "READOUT_NOISE", rng.sample([0, 0.1, 0.6, 1], 2), [f"rec[-{rng.randint(1, records)}]"]


def random_css_circuit(rng, more=lambda qubit: []):
    circuit, records = [(rng.choice(["R", "RX", "RX"]), [], [qubit]) for qubit in range(3)], 0
    for _ in range(rng.randint(10, 16)):
        qubit, other = rng.sample(range(3), 2)
        pauli_noise = rng.choice(
            [("DEPOLARIZE2", [0.5], [qubit, other]), ("PAULI_CHANNEL_1", [0.1, 0.02, 0.15], [qubit])]
        )
        choices = [
            [(rng.choice(["H", "X", "Y", "Z", "X"]), [], [qubit])],
            *[[(rng.choice(["CX", "CX", "CZ", "SWAP"]), [], [qubit, other])]] * 2,
            [random_channel(rng, qubit)],
            rng.sample([random_channel(rng, qubit), pauli_noise], 2),
            *more(qubit),
        ]
        if records < 2:
            choices.append([(rng.choice(["M", "MX", "MR", "MRX"]), [], [rng.choice([qubit, f"!{qubit}"])])])
        if records:
            choices.append([random_readout(rng, records), (rng.choice(["CX", "CZ"]), [], ["rec[-1]", qubit])])
        circuit += (steps := rng.choice(choices))
        records += steps[0][0].startswith("M")
    return [*circuit, *((rng.choice(["M", "MX"]), [], [qubit]) for qubit in range(3)), random_readout(rng, 3)]


def engine_that_follows_the_density_matrix(circuit, device, **rules):
    text = "".join(f"LEAKAGE_RULE[{name}]({value})\n" for name, value in rules.items()) + dense.as_text(
        circuit
    )
    engine = engine_for(text, device, measurements=True)
    exact = Counter()
    for outcome, chance in levels.simulate(circuit, 3, rules).items():
        exact[outcome.partition("|")[0]] += chance
    assert_distribution(histogram(sample(engine, SHOTS).measurements), exact, SHOTS, text)
    return engine.name


def test_relaxation_follows_the_density_matrix_in_either_engine(device):
    rng = random.Random(1)
    used = Counter(engine_that_follows_the_density_matrix(random_css_circuit(rng), device) for _ in range(36))
    assert min(used["frames"], used["state vector"]) >= 6


def test_leakage_by_level_follows_the_density_matrix(device):
    rng, used = random.Random(2), Counter()

    def leaks(qubit):
        by_level = ("LEAKAGE", rng.sample([0, 0.2, 0.5, 1], 2), [qubit])
        return [[by_level, ("PAULI_CHANNEL_1", [0, 0, 0.25], [qubit])], [("RELAX", [0.7], [qubit])]]

    while used["frames"] < 15:
        rules = {"leaked_return": rng.choice([0, 0.5, 0.9]), "leaked_readout": 0.8}
        try:
            used[engine_that_follows_the_density_matrix(random_css_circuit(rng, leaks), device, **rules)] += 1
        except CircuitError as error:
            assert "exactly only" in str(error)  # noqa: PT017


def test_relaxation_beside_leakage_is_exact_with_t_gates(device):
    rng = random.Random(3)
    for _ in range(5):
        circuit = random_css_circuit(rng, lambda qubit: [[("T", [], [qubit])], [("RL", [], [qubit])]])
        circuit[4:4] = [("T", [], [0]), ("LEAKAGE", [0.3], [rng.randrange(3)])]
        assert engine_that_follows_the_density_matrix(circuit, device) == "injected faults"


def test_the_core_takes_any_gates_and_expectation_values(device):
    rng = random.Random(4)
    for _ in range(15):
        circuit = dense.random_circuit(rng, 3, 14, max_records=4)
        for _ in range(3):
            circuit.insert(rng.randrange(len(circuit)), random_channel(rng, rng.randrange(3)))
        circuit.append(random_readout(rng, 4))
        exact, means = dense.simulate(circuit, 3)
        shots = sample(engine_for(dense.as_text(circuit), device, measurements=True), SHOTS)
        assert_distribution(histogram(shots.measurements), exact, SHOTS, circuit)
        assert shots.exp_vals.mean(axis=0) == pytest.approx(means, abs=5 / SHOTS**0.5)


@pytest.mark.parametrize(
    ("before", "after", "coherence", "engine"),
    [
        ("", "", 1, "state vector"),
        ("", "Z_ERROR(0.05) 0", 0.9, "state vector"),  # it takes 0.0528
        ("", "Z_ERROR(0.053) 0", 0.894, "frames"),
        ("Z_ERROR(0.03) 0\nTICK\nCZ 0 1", "CX 0 2 0 2\nX 0\nDEPOLARIZE1(0.09) 0", 0.94 * 0.88, "frames"),
        ("DEPOLARIZE2(0.6) 1 0", "", 1 - 0.6 * 16 / 15, "frames"),
        ("", "H 0\nZ_ERROR(0.3) 0\nH 0", 1, "state vector"),
        ("", "REPEAT 2 {\nZ_ERROR(0.1) 0\n}", 0.64, "state vector"),
    ],
)
def test_damping_is_a_mixture_with_enough_dephasing_beside_it(before, after, coherence, engine, device):
    opened = engine_for(f"RX 0\n{before}\nAMPLITUDE_DAMPING(0.2) 0\n{after}\nMX 0", device, measurements=True)
    assert opened.name == engine
    ones = sample(opened, 10 * SHOTS).measurements.sum()
    assert_binomial(ones, 10 * SHOTS, (1 - coherence * 0.8**0.5) / 2)


def test_damping_of_a_qubit_with_no_phase_needs_no_dephasing(device):
    text = "X 0 1\nAMPLITUDE_DAMPING(0.3) 0\nH 2\nAMPLITUDE_DAMPING(0.3) 2\nM 0 2"
    engine = engine_for(text, device, measurements=True)
    assert engine.name == "frames"
    assert_binomial(sample(engine, SHOTS).measurements.sum(axis=0), SHOTS, [0.7, 0.35])


def test_detectors_are_relative_to_the_run_without_relaxation(device):
    for gate in ("I", "T"):
        text = (
            f"X 0\n{gate} 0\nTHERMAL_RELAXATION(2, 2) 0\nM 0\nREADOUT_NOISE(0, 0.9) rec[-1]\nDETECTOR rec[-1]"
        )
        fired = Sampler(text, seed=1, device=device).sample(SHOTS).detectors
        assert_binomial(np.sum(fired), SHOTS, 1 - 0.1 * math.exp(-2))


@pytest.mark.parametrize("basis", "xz")
def test_a_memory_with_rates_by_qubit_agrees_with_the_tableau_simulator(basis, device):
    text = relaxing_memory(3, 2, lambda q: f"THERMAL_RELAXATION({0.04 * (q % 2) + 0.005}, 0.05)", basis=basis)
    ours = sample(engine_for(text, device, measurements=True), SHOTS).measurements
    theirs = tableau_records(text, 2000, seed=1)
    first, second = np.triu_indices(ours.shape[1], 1)
    counts = (np.hstack([bits, bits[:, first] ^ bits[:, second]]).sum(axis=0) for bits in (ours, theirs))
    assert_same_rates(*counts, SHOTS, 2000)


def test_each_of_many_qubits_keeps_its_own_rates(device):
    chances = np.linspace(0, 0.5, 70)
    lines = [
        *(f"X_ERROR({1 - p}) {q}" for q, p in enumerate(chances)),
        *(f"AMPLITUDE_DAMPING({p}) {q % 70}" for q, p in enumerate([*chances, 0.5])),
        *(f"M {q}" for q in range(70)),
        *(f"READOUT_NOISE({p / 4}, {0.5 - p}) rec[-{70 - q}]" for q, p in enumerate(chances)),
    ]
    ones = (1 - chances) ** 2 * np.where(chances, 1, 0.5)
    records = sample(engine_for("\n".join(lines), device, measurements=True), SHOTS).measurements
    assert_binomial(records.sum(axis=0), SHOTS, ones * (0.5 + chances) + (1 - ones) * chances / 4)
