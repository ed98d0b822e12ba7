"""Discarding shots before their faults are drawn leaves the distribution of kept shots as it is."""

from itertools import product

import numpy as np
import pytest
import stim

from oracles.sampling import assert_binomial, assert_distribution, engine_for, histogram, sample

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


def test_lone_faults_that_are_discarded_unwalked_change_no_count(device):
    # X or Y negates a rotation, and is caught half of the time. Z flips the check, and no sign.
    block = "RX 7\nT 7\nDEPOLARIZE1(0.06) 7\nT_DAG 7\nMX 7\nDETECTOR rec[-1]\n"
    text, postselect, shots = 2 * block + RING, tuple(range(8)), 2_000_000
    shortened, walked = (
        engine_for(text, device, postselect=postselect, cache_bytes=size) for size in (1 << 20, 0)
    )
    counts = shortened.counts(shots, 0)

    assert 0 < shortened._noise.tables.lone_cut < shortened._noise.tables.closing_cuts.max()
    assert counts == walked.counts(shots, 0)
    blocks_pass, all_flip = (1 - 0.06 * 2 / 3) ** 2, np.prod(FLIPS)
    kept = blocks_pass * (np.subtract(1, FLIPS).prod() + all_flip)
    assert_binomial([counts.discards, counts.errors], shots, [1 - kept, blocks_pass * all_flip])
