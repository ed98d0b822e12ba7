import numpy as np
import pytest
import sinter
from scipy.stats import binomtest, chi2

from qecsweep.analysis.gaps import gap_cuts
from qecsweep.analysis.rates import per_observable, per_round
from qecsweep.statistics.intervals import exact_interval


@pytest.mark.parametrize(
    ("hits", "trials"), [(0, 1), (1, 1), (1, 2), (0, 50), (7, 20), (50, 50), (49, 50), (10, 10**5)]
)
def test_intervals_are_clopper_and_pearsons(hits, trials):
    assert exact_interval(hits, trials) == pytest.approx(binomtest(hits, trials).proportion_ci(), rel=1e-6)


@pytest.mark.parametrize("hits", [0, 1, 2, 30, 1000, 10**6])
def test_rare_hits_in_1e15_shots_give_poissons_interval(hits):
    expected = np.nan_to_num(chi2.ppf([0.025, 0.975], [2 * hits, 2 * hits + 2])) / 2
    assert np.array(exact_interval(hits, 10**15)) * 1e15 == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("trials", [10**12, 10**15])
def test_frequent_hits_give_the_normal_interval(trials):
    low, high = exact_interval(trials * 6 // 10, trials)
    assert np.array([0.6 - low, high - 0.6]) / np.sqrt(0.24 / trials) == pytest.approx(1.959964, rel=1e-4)


def test_no_trials_say_nothing():
    assert exact_interval(0, 0) == (0, 1)


def test_rates_stay_accurate_at_1e_15():
    assert per_round(1e-15, 15) == pytest.approx(1e-15 / 15, rel=1e-12, abs=0)
    assert per_round(1e-15, 15, 4) == pytest.approx(1e-15 / 15, rel=1e-12, abs=0)
    assert per_observable(1e-15, 4) == pytest.approx(2.5e-16, rel=1e-12, abs=0)


@pytest.mark.parametrize("observables", [1, 3])
@pytest.mark.parametrize("rate", [0, 1e-4, 0.1, 0.49, 0.7, 1])
def test_rates_per_round_are_sinters(rate, observables):
    expected = sinter.shot_error_rate_to_piece_error_rate(rate, pieces=15, values=observables)
    assert per_round(rate, 15, observables) == pytest.approx(expected, rel=1e-8)


def test_a_gap_cut_moves_smaller_gaps_into_discards():
    counts = {"C0": 10, "E0": 8, "C5": 30, "E5": 2, "C20": 50, "handed_to_pymatching": 3}
    cuts = gap_cuts({"shots": 200, "custom_counts": counts})
    assert cuts[["cut", "kept", "errors"]].to_numpy().tolist() == [[0, 100, 10], [5, 82, 2], [20, 50, 0]]
    assert cuts["attempts_per_kept"].tolist() == [2, 200 / 82, 4]
