from collections import Counter

import numpy as np
import pytest

from harness.curves import THRESHOLD, as_samples, drifting, sampled, saturating, scaling, shifting
from qecsweep.analysis.samples import Samples
from qecsweep.analysis.search import next_step, relative_margin
from qecsweep.analysis.threshold import fit_threshold
from qecsweep.config.find import FIRST_SHOTS, first_strengths
from qecsweep.config.schema import Find

SIZES = (5, 9, 13, 17)
FIND = Find(threshold="p", range=[0.001, 0.03], precision=0.005)


def search(law, seed=0, find=FIND, sizes=SIZES):
    rng, errors, shots = np.random.default_rng(seed), Counter(), Counter()
    more = {(p, d): FIRST_SHOTS for p in first_strengths(find) for d in sizes}
    for _ in range(40):
        for (p, d), count in more.items():
            assert find.range[0] <= p <= find.range[1]
            shots[p, d] += count
            errors[p, d] += rng.binomial(count, law(d, p))
        step = next_step(Samples.counted([(*key, errors[key], shots[key]) for key in shots]), sizes, find)
        if not (more := step.more):
            return step, shots
    raise AssertionError("the search does not end")


def test_the_interval_covers_in_90_of_100_searches_half_of_which_drift():
    laws = (saturating, drifting, scaling, shifting)
    find = FIND.model_copy(update={"range": (0.004, 0.012)})
    found = [search(laws[seed % 4], seed, find, (5, 9, 17))[0].threshold for seed in range(100)]
    assert sum(each.low <= THRESHOLD <= each.high for each in found) >= 90


def with_lifetime(law):
    """The noise falls as the parameter grows, and the threshold stays where it is."""
    return lambda d, lifetime: law(d, THRESHOLD**2 / lifetime)


def test_the_interval_covers_as_often_where_the_noise_falls_as_the_parameter_grows():
    laws = [*map(with_lifetime, (saturating, drifting, scaling, shifting))]
    find = FIND.model_copy(update={"range": (0.003, 0.03), "precision": 0.01})
    found = [search(laws[seed % 4], seed, find, (5, 9, 17))[0].threshold for seed in range(40)]
    assert sum(each.low <= THRESHOLD <= each.high for each in found) >= 36
    assert np.median([*map(relative_margin, found[::2])]) <= 0.01


@pytest.mark.parametrize(
    ("ends", "advice"),
    [((0.002, 0.005), "weaker noise at higher"), ((0.009, 0.02), "stronger noise at lower")],
)
def test_a_grid_that_misses_such_a_threshold_is_told_which_way_it_lies(ends, advice):
    assert (
        advice in fit_threshold(as_samples(sampled(with_lifetime(saturating), np.geomspace(*ends, 5)))).note
    )


def test_half_a_percent_takes_a_fifth_of_the_shots_of_a_grid_that_knows_where_to_look():
    runs = [search(saturating, seed) for seed in range(5)]
    assert np.median([relative_margin(step.threshold) for step, _ in runs]) <= 0.005
    grid = np.geomspace(0.005, 0.01, 11)
    each = int(5 * np.mean([shots.total() for _, shots in runs]) / len(grid) / len(SIZES))
    fits = [fit_threshold(as_samples(sampled(saturating, grid, each, seed, SIZES))) for seed in range(5)]
    assert np.median([*map(relative_margin, fits)]) > 0.005


@pytest.mark.parametrize(
    ("law", "ends", "reason"),
    [
        (saturating, (0.001, 0.005), "Raise the range"),
        (saturating, (0.009, 0.03), "Lower the range"),
        (with_lifetime(saturating), (0.002, 0.005), "worse at 0.005. Raise the range"),
        (with_lifetime(saturating), (0.01, 0.03), "better at 0.01. Lower the range"),
        (lambda d, p: 0, (0.001, 0.03), "no clear crossing"),
        (drifting, (0.001, 0.03), "Add larger"),
    ],
)
def test_a_search_that_cannot_reach_its_precision_ends_and_says_why(law, ends, reason):
    assert reason in search(law, find=FIND.model_copy(update={"range": ends}))[0].shortfall
