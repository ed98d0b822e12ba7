from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import binomtest

from qecsweep import InputError, compare, plot
from qecsweep.statistics import comparisons
from qecsweep.statistics.comparisons import Rates
from qecsweep.statistics.intervals import tail_bounds


def designs(rates, shots=10**5, seed=0, **others):
    errors = np.random.default_rng(seed).binomial(shots, rates).tolist()
    return [{"schedule": f"s{i}", **others, "shots": shots, "errors": e} for i, e in enumerate(errors)]


def test_close_designs_tie_and_far_ones_do_not(summary_of):
    rows = [
        {"schedule": name, "p": 0.1, "shots": 10**5, "errors": e}
        for name, e in zip("abcd", (400, 103, 0, 100), strict=True)
    ]

    ranking = compare(summary_of(rows))

    assert ranking[["schedule", "rank", "rank_low", "rank_high"]].to_numpy().tolist() == [
        ["c", 1, 1, 1],
        ["d", 2, 2, 3],
        ["b", 3, 2, 3],
        ["a", 4, 4, 4],
    ]
    exact = binomtest(400, 10**5).proportion_ci(1 - 0.05 / 4)
    assert ranking.iloc[3][["error_rate_low", "error_rate_high"]].tolist() == pytest.approx([*exact])


@pytest.mark.parametrize("errors", [[3] * 20, [2000] * 20, np.geomspace(0.5, 5000, 20), [30, 40]])
def test_all_ratios_ranks_and_rates_hold_together(errors):
    random, rates, runs, right = np.random.default_rng(1), np.array(errors) / 10**4, 200, np.zeros(3)
    counts = random.binomial(10**4, rates, (runs, len(rates)))
    for_pairs = tail_bounds(counts, 10**4, comparisons.pair_tail(len(rates)))
    for own, low, high in zip(counts, *for_pairs, strict=True):
        least = comparisons.least_ratios(Rates(own / 10**4, low, high))
        first, last = comparisons.rank_ranges(least)
        places = 1 + np.searchsorted(np.sort(rates), rates)
        right[:2] += (
            (least <= np.divide.outer(rates, rates)).all(),
            ((first <= places) & (places <= last)).all(),
        )
    low, high = tail_bounds(counts, 10**4, 0.025 / len(rates))
    right[2] = ((low <= rates) & (rates <= high)).all(axis=1).sum()
    assert (right >= 0.935 * runs).all(), right


@pytest.mark.parametrize("means", [(1000, 10, 10), (1000, 60, 20), (0, 5, 50), (3, 2, 1)])
def test_a_paired_ratio_covers(means):
    counts, truth = (
        np.random.default_rng(2).poisson(means, (80, 3)),
        (means[0] + means[1]) / (means[0] + means[2]),
    )
    covered = [
        comparisons.least_paired_ratio(both, own, other, 0.025) <= truth
        and comparisons.least_paired_ratio(both, other, own, 0.025) <= 1 / truth
        for both, own, other in counts
    ]
    assert sum(covered) >= 76


@pytest.mark.parametrize("own", [28, 31, 32, 33, 36])
def test_a_paired_difference_is_mcnemars_test(own):
    is_significant = binomtest(own, own + 16, alternative="greater").pvalue < 0.8 * 0.025
    assert (comparisons.least_paired_ratio(500, own, 16, 0.025) > 1) == is_significant


@pytest.mark.parametrize("shots", [10**3, 10**7])
def test_an_ensembles_intervals_cover_its_mean_and_its_ratio(shots):
    random, spread, right = np.random.default_rng(3), np.log(2), np.zeros(2)
    for _ in range(1000):
        rates = (
            np.array([[0.003], [0.004]]) * random.lognormal(0, spread, 12) * random.lognormal(0, 0.2, (2, 12))
        )
        seen, quanta = random.binomial(shots, rates) / shots, np.full((2, 12), 1 / shots)
        _, low, high = comparisons.ensemble_mean(seen[0], quanta[0], 0.025)
        least = comparisons.least_ensemble_ratios(seen, quanta, 0.025)
        right += low <= 0.003 * np.exp((spread**2 + 0.04) / 2) <= high, least[0, 1] <= 0.75 <= 1 / least[1, 0]
    assert (right >= 945).all(), right


def test_devices_that_designs_share_widen_their_rates_but_not_their_ratio(summary_of):
    rows = [
        row
        for device, factor in enumerate(np.geomspace(0.3, 3, 8))
        for row in designs(factor * np.array([0.011, 0.01]), 10**7, device, device=device, p=0.001)
    ]

    first, second = compare(summary_of(rows), over="device").itertuples()

    assert (first.schedule, first.rank_high, first.members) == ("s1", 1, 8)
    assert first.error_rate_high > 1.5 * first.error_rate > second.error_rate
    assert 1.05 < second.ratio_low < second.ratio < second.ratio_high < 1.15


def test_each_strength_and_size_has_its_own_ranking(summary_of):
    rows = [r for d in (3, 5) for p in (0.1, 0.2) for r in designs([p / d, p], d=d, p=p, rounds=3 * d)]

    ranking = compare(summary_of(rows))

    assert list(ranking.columns[:4]) == ["d", "p", "schedule", "rank"]
    assert ranking["rank"].tolist() == [1, 2] * 4
    assert compare(summary_of(rows), by="d", per_round="rounds")["d"].tolist() == [5, 3] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "schedul"}, "Did you mean 'schedule'"),
        ({"over": "p"}, "two or more"),
        ({"by": "p", "over": "p"}, "both"),
    ],
)
def test_a_bad_choice_of_columns_is_refused(summary_of, options, message):
    with pytest.raises(InputError, match=message):
        compare(summary_of(designs([0.1, 0.2], p=0.1)), **options)


def test_the_names_of_a_hundred_designs_do_not_overlap(summary_of):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    ax = plot(summary_of(designs(np.geomspace(1e-5, 1e-2, 100))))
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    plt.close("all")

    assert len(boxes) == 100
    assert all(upper.y0 >= lower.y1 for upper, lower in pairwise(boxes))


def test_devices_that_are_one_point_are_one_sample(summary_of):
    rows = [{"device": device, "shots": 10**5, "errors": 100} for device in range(16)]

    (mean,) = compare(summary_of(rows).assign(point_id="same"), over="device").itertuples()

    exact = binomtest(100, 10**5).proportion_ci()
    assert [mean.error_rate_low, mean.error_rate_high] == pytest.approx([*exact], rel=1e-3)


def test_designs_are_ranked_within_each_source_and_number_of_rounds(summary_of):
    sources = {"recorded": 0.01, "circuit": 0.001}
    rows = [
        row for s, p in sources.items() for r in (3, 9) for row in designs([r * p, 2 * r * p], source=s, r=r)
    ]

    ranking = compare(summary_of(rows))

    assert ranking[["schedule", "rank"]].to_numpy().tolist() == [["s0", 1], ["s1", 2]] * 4
