"""The rounds and the mixing checks, on made-up populations whose mean is 1."""

import numpy as np
import pytest

from qecsweep.methods.splitting.levels import MOST_MOVES, Level, Levels
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep_kernels.estimators.splitting.outcome import SETS, Population
from qecsweep_kernels.shots.counts import Counts


def run(stop, variance, seed=0, unmoved=0.1):
    """Their logarithms are normal, with this variance over the moves. A shot takes a microsecond."""
    random, levels, tally = np.random.default_rng(seed), Levels(), Tally()
    while wanted := levels.next_round(tally, stop):
        moves, count = wanted
        logs = random.normal(-variance / moves / 2, (variance / moves) ** 0.5, count)
        level, shots = levels.setdefault(moves, Level()), count * SETS * moves
        level.populations += [Population(1e-9 * value, 0.4, 50, unmoved) for value in np.exp(logs)]
        level.seconds_each = 1e-6 * SETS * moves
        tally += Tally(Counts(shots), 1e-6 * shots)
    return levels, tally


@pytest.mark.parametrize("relative_error", [0.2, 0.04])
def test_the_interval_covers_although_the_populations_choose_the_level_and_the_end(relative_error):
    runs = [run(StopRule(relative_error=relative_error), 300, seed)[0] for seed in range(300)]
    rate, low, high = 1e9 * np.array([levels.rate() for levels in runs]).T

    assert ((low < 1) & (high > 1)).mean() >= 0.92
    assert rate.mean() == pytest.approx(1, abs=relative_error / 6)
    assert rate.std() < 1.15 * relative_error


@pytest.mark.parametrize("stop", [StopRule(max_shots=10**8), StopRule(max_seconds=100)])
def test_a_budget_is_used_and_not_passed(stop):
    assert 0.99e8 < run(stop, 50)[1].counts.shots <= 1e8


def test_sets_that_never_move_end_with_no_rate():
    levels, _ = run(StopRule(relative_error=0.1), 1, unmoved=1)

    assert levels.moves == MOST_MOVES
    assert "100% of the faults" in levels.doubt()
    assert np.isnan(levels.rate()[0])


@pytest.mark.parametrize(
    ("half", "whole", "doubt"),
    [
        ([1, 1.1], [1, 1.1], ""),
        ([0.1, 0.11], [1, 1.1], "half the moves gave 0.1 times the estimate"),
        ([0, 0], [1, 1.1], "half the moves gave a spread of inf, over 0.5"),
        ([], [1, 1.1], "there is no run with half the moves to compare with"),
        ([1, 1.1], [1, 9], "the populations' logarithms spread by 1.13, over 0.5"),
        ([1, 1.1], [1, 0], "a population found no error, or its estimate underflows"),
        ([], [], "fewer than 16 populations have finished"),
    ],
)
def test_each_doubt_is_named(half, whole, doubt):
    levels = Levels()
    for moves, values in ((64, half), (128, whole)):
        levels[moves] = Level([Population(1e-200 * value, 0.4, 50, 0.1) for value in values * 8])

    assert levels.doubt() == doubt
