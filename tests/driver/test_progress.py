import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from qecsweep.driver.progress import Progress
from qecsweep.driver.status import Speed, Speedometer, status_of
from qecsweep.methods.direct import DIRECT
from qecsweep.methods.interface import Run
from qecsweep.methods.stratified.rows import progress as stratified_progress
from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep.statistics.strata import Sample, Strata
from qecsweep_kernels.estimators.stratified.weights import Weights
from qecsweep_kernels.shots.counts import Counts


def loader_of(stop, *points, size=None):
    """With these points under way."""
    scheduler, ledger = (
        Scheduler(stop),
        SimpleNamespace(totals={p.point_id: p.tally for p in points}, evidence={}),
    )
    for point in points:
        scheduler.add_point(point)
    return SimpleNamespace(
        planner=DIRECT.planner(Run(scheduler, ledger, 1)),
        method=DIRECT,
        ledger=ledger,
        names={point.point_id: "[bold]p=0.1" for point in points},
        size=size or len(points),
        unbuilt=[],
    )


def half_done(stop, size=1):
    return loader_of(stop, PointState("a", Tally(Counts(1000, 200, 0), 100), rates={"cpu": 10}), size=size)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_rates_intervals_and_time_left(terminal, monkeypatch, capsys):
    for name, value in {"FORCE_COLOR": 1, "TERM": "xterm", "COLUMNS": 150}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    loader = half_done(StopRule(max_shots=2000))

    with closing(Progress(loader)) as progress:
        progress.show(status_of(loader, 2, Speed(20, 2)))

    shown = capsys.readouterr().err
    assert "50%, 0 of 1 points complete, 2 workers, 20 shots/s, time left 0:00:50" in shown
    assert f"[0, {1 - 0.025 ** (1 / 800):.3g}]" in shown
    assert "[bold]p=0.1" in shown
    assert ("\x1b" in shown) == terminal


def test_time_left_is_unknown_while_a_point_awaits_its_first_error():
    assert status_of(half_done(StopRule(max_errors=10)), 2, Speed(20, 2)).seconds_left is None


@pytest.mark.parametrize(("mean_faults", "done"), [(0, 0.1), (1e-3, 0)], ids=["resolved", "unsampled strata"])
def test_a_stratified_point_that_is_only_bounded_foretells_nothing(mean_faults, done):
    strata, shots = Strata(mean_faults), 10**9
    for role in "pilot", "estimate":
        strata.add(role, 0, Sample(shots, 100, Weights(100, 100, shots - 100, shots - 100)))

    progress = stratified_progress(Tally(Counts(2 * shots), 1), strata, StopRule(max_errors=1000))

    assert progress == pytest.approx(done, rel=0.05, abs=0)


@pytest.mark.parametrize(("max_shots", "left"), [(None, 200), (10**6, 200), (3000, 2)])
def test_a_slow_start_does_not_shorten_a_time_limit(max_shots, left):
    point = PointState("a", Tally(Counts(1000), 100), rates={"gpu": 1000})

    assert point.seconds_left(StopRule(max_shots=max_shots, max_seconds=300)) == pytest.approx(left)


def test_points_that_have_not_run_are_taken_to_cost_as_much_as_the_others():
    loader = half_done(StopRule(max_shots=2000), size=11)

    assert status_of(loader, 2, Speed(20, 2)).seconds_left == (100 + 10 * 200) / 2


def test_first_shots_that_built_a_kernel_foretell_nothing():
    done = PointState("done", Tally(Counts(10**6), 2))
    built = PointState("built", Tally(Counts(256), 2.5), timed_shots=256, rates={"gpu": 100})

    assert status_of(loader_of(StopRule(max_shots=10**6), done, built), 1, Speed(5e5, 1)).seconds_left == 2


def test_the_rate_leaves_out_the_start():
    speedometer = Speedometer()
    for second in range(30):
        if second > 25:
            speedometer.count(100, 1, second)
        rate = speedometer.read(second).shots_per_second

    assert rate == 100


def test_a_worker_that_mostly_compiles_counts_for_as_much_as_it_samples():
    speedometer = Speedometer()
    for second in range(30):
        speedometer.count(100, 0.25, second)
        speed = speedometer.read(second)

    assert speed == (100, 0.25)


def test_a_stall_shows_as_no_rate_and_is_left_out_of_the_next():
    speedometer = Speedometer()
    speedometer.count(10**6, 1, 1)
    assert (speedometer.read(1), speedometer.read(12)) == ((10**6, 1), (0, 0))

    speedometer.count(100, 1, 60)

    assert speedometer.read(60) == (100, 1)


def test_the_rate_holds_between_the_ends_of_slow_shards():
    speedometer, rates = Speedometer(), []
    for second in range(1, 60):
        if second % 8 == 0:
            speedometer.count(2, 8, second)
        rates.append(speedometer.read(second).shots_per_second)

    assert set(rates[7:]) == {0.25}
