"""Small circuits that other samplers have been seen to get wrong."""

import math

import pytest

from oracles.sampling import assert_binomial, assert_distribution, histogram
from qecsweep import Sampler

SHOTS = 100_000
EIGHTH = math.sin(math.pi / 8) ** 2
BELL_PAIRS = "H 0 2\nCX 0 1 2 3\nDEPOLARIZE2(0.3) 0 2\nMPP X0*X1 Z0*Z1 X2*X3 Z2*Z3"


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("HERALDED_ERASE(1) 0\nM 0", {"10": 0.5, "11": 0.5}),
        ("MPP Z0*Z1\nHERALDED_ERASE(1) 2 3 4 5\nMPP Z0*Z1", {"011110": 1}),
        (BELL_PAIRS, {f"{outcome:04b}": 0.02 if outcome else 0.7 for outcome in range(16)}),
        ("M(1) 0\nM 0", {"10": 1}),
        ("MR !0\nM 0", {"10": 1}),
        ("CX sweep[0] 1\nM 1", {"0": 1}),
        ("H 0\nS 0\nT 0\nH 0\nM 0", {"0": EIGHTH, "1": 1 - EIGHTH}),
        ("E(0.2) X0\nELSE_CORRELATED_ERROR(0.25) X1\nM 0 1", {"00": 0.6, "10": 0.2, "01": 0.2}),
    ],
)
def test_measurements_have_their_exact_distribution(text, exact, device):
    shots = Sampler(text, measurements=True, seed=1, device=device).sample(SHOTS)

    assert_distribution(histogram(shots.measurements), exact, SHOTS)


def test_a_flip_of_the_second_observable_alone_is_an_error(device):
    text = "X_ERROR(0.25) 1\nM 0 1\nOBSERVABLE_INCLUDE(0) rec[-2]\nOBSERVABLE_INCLUDE(1) rec[-1]"

    counts = Sampler(text, seed=1, device=device).counts(SHOTS)

    assert counts.observable_errors == (0, counts.errors)
    assert_binomial(counts.errors, SHOTS, 0.25)
