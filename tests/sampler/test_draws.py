import math
from collections import Counter
from fractions import Fraction

import numba
import numpy as np
import pytest
from scipy.stats import poisson

from oracles.sampling import assert_binomial, engine_for
from qecsweep_kernels.sampler.cpu.draws import completed, is_below, philox, top_half
from qecsweep_kernels.sampler.tables.fault_rates import poisson_rates
from qecsweep_kernels.sampler.tables.thresholds import alias_table, poisson_thresholds
from qecsweep_kernels.sampler.tables.tree import first_path

# Counter, key and output of Philox4x32-10, from the known-answer file of Random123.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


def test_philox_gives_its_published_answers():
    compiled = numba.njit(lambda *arguments: philox(*arguments))
    for counter, key, expected in KNOWN_ANSWERS:
        shot = np.uint64(counter[0] | counter[1] << 32)
        assert compiled(np.uint64(key[0] | key[1] << 32), shot, *counter[2:]) == expected


def test_the_bottom_half_of_a_draw_breaks_a_tie():
    key, shot = np.uint64(3), np.uint64(4)
    whole = numba.njit(lambda: completed(top_half(key, shot, 8, 5), key, shot, 8, 5))()
    below = numba.njit(lambda threshold, top: is_below(threshold, top, key, shot, 8, 5))
    top = np.uint64(whole >> 32)
    assert [below(np.uint64(whole + step), top) for step in (-1, 0, 1)] == [False, False, True]


def test_the_alias_table_gives_each_weight_its_share_down_to_1e_minus_15():
    weights = np.concatenate([10.0 ** -np.arange(16), np.random.default_rng(1).random(300) / 300])
    bits, cuts, picks = alias_table(weights)
    bucket_size, shares = 1 << 64 - bits, Counter()
    for bucket, (cut, (first, second)) in enumerate(zip(cuts.tolist(), picks.tolist(), strict=True)):
        shares[first] += Fraction(cut - bucket * bucket_size, 2**64)
        shares[second] += Fraction((bucket + 1) * bucket_size - cut, 2**64)
    assert sum(shares.values()) == 1
    for index, share in enumerate(weights / weights.sum()):
        assert float(shares[index]) == pytest.approx(share, rel=1e-14, abs=2.0**-64)


@pytest.mark.parametrize("rate", [1e-9, 0.38, 5.25, 3000])
@pytest.mark.parametrize("least", [0, 1, 2])
def test_the_count_of_faults_is_poisson(rate, least):
    chance, survival = poisson_thresholds(rate, least)
    enough = poisson.sf(least - 1, rate)
    given_enough = np.minimum(poisson.sf(np.arange(len(survival)), rate) / enough, 1)
    assert chance / 2.0**64 == pytest.approx(enough, rel=1e-14, abs=2.0**-64)
    assert survival / 2.0**64 == pytest.approx(given_enough, rel=1e-11, abs=2.0**-64)


@pytest.mark.parametrize(
    "probabilities", [(0.1, 0.1, 0.1), (0.02, 0.01, 0.2), (1e-9, 1e-15, 1e-12), (0, 0.3, 0)]
)
def test_independent_rates_rebuild_a_pauli_channel(probabilities):
    x, y, z = (-math.expm1(-2 * rate) / 2 for rate in poisson_rates((1, 3, 2), probabilities))
    rebuilt = [a * (1 - b) * (1 - c) + (1 - a) * b * c for a, b, c in ((x, y, z), (y, z, x), (z, x, y))]
    assert rebuilt == pytest.approx(probabilities, rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("cases", "probabilities"), [((1, 3, 2), (0.1, 0, 0.1)), ((1, 2), (0.1, 0.1)), ((1,), (0.5,))]
)
def test_channels_that_do_not_factor_get_no_rates(cases, probabilities):
    assert poisson_rates(cases, probabilities) is None


@pytest.mark.parametrize("flip", ["", "X 0\n"])
def test_a_branch_of_1e_minus_15_keeps_its_weight(flip, device):
    angle = 2 * math.asin(math.sqrt(1e-15)) / math.pi
    engine = engine_for(f"R_X({angle}) 0\n{flip}M 0", device)
    ((threshold, certain),) = first_path(engine._runner.tree)
    assert not certain
    assert min(threshold, 2**64 - 1 - threshold) == pytest.approx(1e-15 * 2**64, abs=1)


@pytest.mark.parametrize("precision", ["double", "single"])
def test_an_impossible_branch_is_never_taken(precision, device):
    text = "R_X(0.3) 0\nR_Y(0.2) 0\nX_ERROR(0) 0\nR_Y(-0.2) 0\nR_X(0.7) 0\nM 0"
    engine = engine_for(text, device, precision=precision)
    assert [certain for _, certain in first_path(engine._runner.tree)] == [True]


@pytest.mark.gpu
def test_a_rate_of_1e_minus_10_is_sampled():
    shots = 4 * 10**11
    errors = engine_for("X_ERROR(1e-10) 0\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]", "gpu").counts(shots, 0).errors
    assert_binomial(errors, shots, 1e-10)
