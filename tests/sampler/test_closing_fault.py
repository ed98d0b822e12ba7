"""Discarding shots before their faults are drawn leaves the distribution of kept shots as it is."""

import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
import stim

from oracles import dense
from oracles.sampling import assert_binomial, assert_distribution, engine_for, histogram, sample
from qecsweep_kernels.sampler.tables.thresholds import CERTAIN

# A ring of 7 bits whose neighbours are compared, with a herald and a coin beside the Poisson faults.
FLIPS = [0.02, 0.05, 0.08, 0.03, 0.06, 0.04, 0.07]
RING = (
    "".join(f"X_ERROR({p}) {qubit}\n" for qubit, p in enumerate(FLIPS))
    + "M 0 1 2 3 4 5 6\n"
    + "".join(f"DETECTOR rec[{bit - 7}] rec[{bit - 6}]\n" for bit in range(6))
    + "OBSERVABLE_INCLUDE(0) rec[-1]\n"
)


@pytest.mark.parametrize("postselect", [(0, 1, 2, 3, 4, 5), (0, 2, 4), (1, 2, 3, 5)])
@pytest.mark.parametrize("extra", ["", "E(0.6) X1 X2\nELSE_CORRELATED_ERROR(0.5) X5\n"])
def test_each_kept_pattern_keeps_its_probability(postselect, extra, device):
    engine = engine_for(extra + RING, device, postselect=postselect, measurements=True)
    shots = sample(engine, 500_000)

    starts = (
        {(0, 1, 1, 0, 0, 0, 0): 0.6, (0, 0, 0, 0, 0, 1, 0): 0.2, (0,) * 7: 0.2} if extra else {(0,) * 7: 1}
    )
    exact = {
        "".join(map(str, bits)): sum(
            weight * np.where(np.not_equal(bits, start), FLIPS, np.subtract(1, FLIPS)).prod()
            for start, weight in starts.items()
        )
        for bits in product((0, 1), repeat=7)
        if all(bits[detector] == bits[detector + 1] for detector in postselect)
    }
    assert engine._noise.tables.closing_shift
    assert_distribution(histogram(shots.measurements[~shots.discarded]), exact, 500_000)


def test_a_post_selected_code_fails_as_often_as_its_error_model_says(device):
    circuit = stim.Circuit.generated(
        "surface_code:rotated_memory_z",
        distance=3,
        rounds=1,
        after_clifford_depolarization=0.02,
        before_measure_flip_probability=0.01,
        after_reset_flip_probability=0.01,
    )
    # The exact distribution over the 8 detectors and the observable, by one convolution per error.
    exact = np.eye(512)[0]
    for error in circuit.detector_error_model():
        if error.type == "error":
            mask = sum(1 << (t.val if t.is_relative_detector_id() else 8) for t in error.targets_copy())
            exact = exact + error.args_copy()[0] * (exact[np.arange(512) ^ mask] - exact)
    shots = 10**10 if device == "gpu" else 5 * 10**7
    counts = engine_for(str(circuit), device, postselect=tuple(range(8))).counts(shots, 0)
    assert_binomial([counts.discards, counts.errors], shots, [1 - exact[0] - exact[256], exact[256]])


# X or Y negates a rotation. Z changes no sign, and only the core shows that it fires the detector.
@pytest.mark.parametrize(
    ("channel", "fires", "drops_lone_faults"),
    [("Z_ERROR(0.06)", 0.06, True), ("DEPOLARIZE1(0.06)", 0.04, False)],
)
def test_silent_faults_are_caught_in_the_core_as_often_as_they_should(
    channel, fires, drops_lone_faults, device
):
    block = f"RX 7\nT 7\n{channel} 7\nX_ERROR(0) 7\nT_DAG 7\nMX 7\nDETECTOR rec[-1]\n"
    text, postselect, shots = 3 * block + RING, tuple(range(9)), 2_000_000
    cached, uncached = (
        engine_for(text, device, postselect=postselect, cache_bytes=size) for size in (1 << 20, 0)
    )
    counts = cached.counts(shots, 0)

    assert cached._noise.tables.silent_shift
    assert (cached._noise.tables.silent_survival[1, 0] == CERTAIN) == drops_lone_faults
    assert counts == uncached.counts(shots, 0)
    blocks_pass, all_flip = (1 - fires) ** 3, np.prod(FLIPS)
    kept = blocks_pass * (np.subtract(1, FLIPS).prod() + all_flip)
    assert_binomial([counts.discards, counts.errors], shots, [1 - kept, blocks_pass * all_flip])


def test_many_silent_faults_reach_the_records_of_kept_shots(device):
    flips = np.linspace(0.01, 0.45, 40)
    unwatched = "".join(
        f"X_ERROR({p}) {7 + index}\nM {7 + index}\nOBSERVABLE_INCLUDE({1 + index // 2}) rec[-1]\n"
        for index, p in enumerate(flips)
    )
    engine = engine_for(RING + unwatched, device, postselect=tuple(range(6)), measurements=True)
    shots = sample(engine, 300_000)
    kept = shots.measurements[~shots.discarded, 7:]

    assert engine._noise.tables.silent_shift
    assert_binomial(len(kept), 300_000, np.prod(FLIPS) + np.subtract(1, FLIPS).prod())
    assert_binomial(kept.sum(axis=0), len(kept), flips)
    assert_binomial((kept[:, 1:] & kept[:, :-1]).sum(axis=0), len(kept), flips[1:] * flips[:-1])


def mirrored_circuit(rng):
    """Gates, then their inverses, so that only faults fire a detector. Qubits 3 and 4 see no rotation."""
    gates = [("H", [], [0]), ("H", [], [1])]
    for _ in range(rng.randint(2, 6)):
        gates.append(
            rng.choice([("R_PAULI", [0.25], [f"Z{rng.randrange(3)}"]), ("CX", [], rng.sample(range(3), 2))])
        )
    gates += [(name, [-angle for angle in args], targets) for name, args, targets in reversed(gates)]
    channels = rng.choice([[(0, 0, 1)], [(0, 0, 1), (1, 0, 0)], [(1, 1, 1)]])
    circuit = [("E", [0.04], [f"X{qubit}"]) for qubit in (3, 4)] + [("CX", [], [3, 4])]
    for gate in gates:
        p = rng.uniform(0, 0.05)
        circuit += [gate, ("PAULI_CHANNEL_1", [p * on for on in rng.choice(channels)], [rng.randrange(3)])]
    return [*circuit, ("E", [0.04], ["X3"]), *(("MR", [], [qubit]) for qubit in range(5))]


def test_kept_records_of_mirrored_circuits_follow_the_density_matrix(device):
    rng, kinds = random.Random(1), Counter()
    for _ in range(40):
        circuit, postselect = mirrored_circuit(rng), (*sorted(rng.sample(range(3), rng.randint(1, 3))), 3, 4)
        text = dense.as_text(circuit) + "".join(f"DETECTOR rec[{bit - 5}]\n" for bit in range(5))
        engine = engine_for(text, device, postselect=postselect, measurements=True)
        shots, tables = sample(engine, 200_000), engine._noise.tables
        exact = {
            records: probability
            for records, probability in dense.simulate(circuit, 5)[0].items()
            if all(records[bit] == "0" for bit in postselect)
        }
        assert_distribution(histogram(shots.measurements[~shots.discarded]), exact, 200_000, text)
        assert engine.counts(200_000, 0).discards == shots.discarded.sum()
        if tables.silent_shift:
            kinds[tables.silent_survival[1, 0] == CERTAIN] += 1
    assert min(kinds[False], kinds[True]) >= 3
