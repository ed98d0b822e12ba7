import numpy as np
from scipy.stats import norm

from qecsweep.analysis.race import heat_of, next_shots
from qecsweep.statistics.comparisons import pair_tail


def race(rates, seed, precision=0.01):
    random = np.random.default_rng(seed)
    shots, errors, contenders = np.zeros(len(rates), int), np.zeros(len(rates), int), np.arange(len(rates))
    while True:
        more = np.maximum(next_shots(shots[contenders].min(), 1000) - shots[contenders], 0)
        shots[contenders] += more
        errors[contenders] += random.binomial(more, rates[contenders])
        heat = heat_of(errors, shots, precision)
        if heat.is_settled:
            return heat.contenders, shots.sum()
        contenders = heat.contenders


def test_the_best_of_a_hundred_takes_under_a_fifth_of_the_shots_of_equal_sampling():
    rates = 0.01 * np.r_[1, np.geomspace(1.1, 4, 99)]
    # With so many for each, `compare` would tell the first two apart in half of all runs.
    equal = len(rates) * norm.isf(pair_tail(100)) ** 2 * (rates[0] + rates[1]) / (rates[1] - rates[0]) ** 2

    results = [race(rates, seed) for seed in range(5)]

    assert [contenders[0] for contenders, _ in results] == [0] * 5
    assert max(shots for _, shots in results) < equal / 5


def test_of_equal_designs_one_is_rarely_dropped_and_the_precision_ends_the_search():
    survivors = [len(race(np.full(3, 0.01), seed, precision=0.1)[0]) for seed in range(40)]
    assert survivors.count(3) >= 38


def test_a_design_that_kept_no_shot_neither_leads_nor_is_out():
    heat = heat_of(np.array([0, 5, 500]), np.array([0, 1000, 1000]), 0.01)
    assert (heat.contenders.tolist(), heat.is_settled) == ([1, 0], False)
