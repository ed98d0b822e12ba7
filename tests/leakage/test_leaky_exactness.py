"""Leaky circuits against a dense simulator with the extra levels, and against other samplers' counts."""

import json
import random
from collections import Counter

import numpy as np
import pymatching
import pytest
import stim

from oracles import levels
from oracles.dense import as_text
from oracles.sampling import (
    assert_binomial,
    assert_distribution,
    assert_same_rates,
    engine_for,
    histogram,
    sample,
)
from qecsweep import CircuitError, Sampler
from qecsweep_kernels.sampler.frames.engines import FrameEngine

SHOTS = 40_000
PAIR_GATES = ["CX", "CX", "CZ", "CZ", "CY", "XCZ", "YCX", "SWAP", "CXSWAP", "SWAPCX"]


def random_circuit(rng, one_qubit, two_qubit):
    circuit, records = [(rng.choice(["R", "RX", "RY"]), [], [qubit]) for qubit in range(3)], 0
    for _ in range(rng.randint(8, 16)):
        qubit, other = rng.sample(range(3), 2)
        p = rng.choice([0.1, 0.3, 0.5])
        choices = [
            (rng.choice(one_qubit), [], [qubit]),
            *[(rng.choice(two_qubit), [], [qubit, other])] * 3,
            (rng.choice(["LEAKAGE", "LOSS"]), [p], [qubit]),
            rng.choice(
                [("RELAX", [p], [qubit]), ("RL", [], [qubit]), (rng.choice(["R", "RX"]), [], [qubit])]
            ),
            rng.choice(
                [("DEPOLARIZE2", [0.1], [qubit, other]), ("PAULI_CHANNEL_1", [0.1, 0, 0.02], [qubit])]
            ),
        ]
        if records < 2:
            choices.append((rng.choice(["M", "MX", "MR", "MRX"]), [0.05], [rng.choice([qubit, f"!{qubit}"])]))
            choices.append((rng.choice(["HERALD_LOSS_EVENT", "HERALD_LEAKAGE_EVENT"]), [0.1], [qubit]))
        if records:
            choices.append((rng.choice(["CX", "CZ"]), [], ["rec[-1]", qubit]))
        circuit.append(rng.choice(choices))
        records += circuit[-1][0].startswith(("M", "HERALD"))
    circuit.insert(rng.randint(3, 6), (rng.choice(["LEAKAGE", "LOSS"]), [0.3], [rng.randrange(3)]))
    circuit.insert(rng.randint(6, 10), ("TICK", [], []))
    return circuit + [(rng.choice(["M", "MX", "MY"]), [], [qubit]) for qubit in range(3)]


def random_rules(rng, **fixed):
    rules = {
        "leaked_partner": rng.choice([[0, 0, 0], [0.1, 0.2, 0.3], [0, 0, 1]]),
        "lost_partner": rng.choice([[0.25, 0.25, 0.25], [0.5, 0, 0.1]]),
        "leaked_readout": rng.choice([1, 0.8]),
        "lost_readout": rng.choice([0, 0.3]),
        **{name: rng.choice([0, 0.6]) for name in ("reset_restores", "reset_reloads", "loss_herald")},
        **{name: rng.choice([1, 0.3]) for name in ("spread", "seepage", "leakage_herald")},
        "false_herald": 0.1,
    }
    return {name: value for name, value in rules.items() if rng.random() < 0.4} | fixed


def assert_matches_dense(circuit, rules, device):
    text = as_text(circuit)
    shots = Sampler(text, leakage=rules, measurements=True, seed=1, device=device).sample(SHOTS)
    exact = Counter()
    for outcome, chance in levels.simulate(circuit, 3, rules).items():
        exact[outcome if shots.detectors.size else outcome.partition("|")[0] + "|"] += chance
    assert_distribution(histogram(shots.measurements, shots.detectors), exact, SHOTS, (text, rules))


def test_whatever_is_not_refused_follows_the_density_matrix(device):
    rng, checked = random.Random(1), 0
    while checked < 30:
        circuit = random_circuit(rng, ["H", "S", "SQRT_X", "C_XYZ", "X", "Y"], PAIR_GATES)
        try:
            assert_matches_dense(circuit, random_rules(rng), device)
            checked += 1
        except CircuitError as error:
            assert "only in a CSS circuit" in str(error)  # noqa: PT017


def test_depolarized_partners_are_exact_with_any_gates(device):
    rng, fair = random.Random(2), {"leaked_readout": 0.5, "lost_readout": 0.5}
    for _ in range(12):
        rules = random_rules(rng, leaked_partner=[0.25] * 3, lost_partner=[0.25] * 3, **fair)
        assert_matches_dense(random_circuit(rng, ["T", "T", "H"], ["CX", "CS", "ISWAP"]), rules, device)


def test_css_circuits_in_which_no_qubit_leaves_agree_with_stim(device):
    text = """
        RX 0 1
        RY 2
        REPEAT 2 {
            CX 0 3 3 4 1 4
            SQRT_X 2
            Y 0 3
            E(0.1) X0 Y3
            ELSE_CORRELATED_ERROR(0.3) Z1 X4
            HERALDED_ERASE(0.1) 1 1
            Y_ERROR(0.1) 2 2
            MPP(0.05) !X0*X3*X4 Z3*Z0
            MZZ !1 4
            SQRT_X 2
            MPAD(0.1) 1
        }
        MY 2
    """
    engine = engine_for(text + "LOSS(0) 9\n", device, measurements=True)
    ours, theirs = (
        sample(engine, SHOTS).measurements,
        stim.Circuit(text).compile_sampler(seed=1).sample(SHOTS),
    )
    assert isinstance(engine, FrameEngine)
    masks = np.array([[mask >> bit & 1 for mask in range(1, 8192, 13)] for bit in range(13)], np.float32)
    assert_same_rates(*(((bits @ masks) % 2).sum(axis=0) for bits in (ours, theirs)), SHOTS, SHOTS)


def test_an_expectation_value_sees_a_depolarized_partner(device):
    text = "RX 0\nT 0\nLEAKAGE(0.2) 1\nCZ 0 1\nEXP_VAL X0"
    assert_binomial(round(engine_for(text, device).counts(SHOTS, 0).exp_val_square_sum[0] * 2), SHOTS, 1)
    mean = engine_for(text, device).counts(SHOTS, 0).exp_val_sum[0] / SHOTS
    assert mean == pytest.approx(0.8 * 0.5**0.5, abs=0.01)


@pytest.mark.parametrize("name", ["loss_d3", "loss_d5", "leak_d5"])
def test_the_public_circuits_agree_with_other_samplers(name, circuits_dir, device):
    text, shots = (circuits_dir / "leakage" / f"{name}.stim").read_text(), 400_000
    peers = json.loads((circuits_dir / "leakage" / "reference.json").read_text())[f"{name}.stim"]
    ours = Sampler(text, seed=1, device=device).sample(shots)
    for peer in peers if isinstance(peers, list) else [peers]:
        theirs = [*peer["detector_counts"], *peer.get("herald_counts", ()), peer["observable_count"]]
        assert_same_rates(
            np.hstack([ours.detectors, ours.observables]).sum(axis=0), theirs, shots, peer["shots"]
        )
        if "errors_herald_blind" in peer:
            clean = stim.Circuit("\n".join(line for line in text.splitlines() if not line.startswith("LOSS")))
            matching = pymatching.Matching(clean.detector_error_model(decompose_errors=True))
            wrong = matching.decode_batch(ours.detectors[:, : clean.num_detectors]) != ours.observables
            assert_same_rates(wrong.sum(), peer["errors_herald_blind"], shots, peer["shots"])
