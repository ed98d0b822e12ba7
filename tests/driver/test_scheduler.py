import subprocess
import sys
from collections import defaultdict
from datetime import UTC, datetime

import pytest

from harness.simulation import Card, Simulation, cards, tile
from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep_actors.worker.job import Sampled, Worker
from qecsweep_kernels.shots.counts import Counts


def names(count):
    return [f"point{index}" for index in range(count)]


def test_the_scheduler_needs_no_ray():
    code = "import sys, qecsweep.scheduling.scheduler; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("points", [1, 200])
def test_a_thousand_mixed_failing_gpus_stay_busy_and_count_each_shot_once(points):
    max_shots = 6 * 10**16 // points
    scheduler = Scheduler(StopRule(max_shots=max_shots))
    run = Simulation(scheduler, cards(1000, (1, 1, 0.5, 0.2)), seconds_between_faults=3600).run(names(points))

    print(
        f"utilisation {run.utilisation:.3f}, {run.faults} faults, {len(run.history) / run.now:.0f} shards/s"
    )
    assert run.faults > 100
    assert run.utilisation >= 0.95
    assert len(run.history) / run.now < 200
    assert all(tile(run.stored[name], 0, max_shots) for name in names(points))


@pytest.mark.parametrize("shard_shots", [1, 2, 3, 4, None])
def test_six_shots_are_exactly_six(shard_shots):
    run = Simulation(Scheduler(StopRule(max_shots=6), shard_shots), cards(2)).run(["a"])

    assert tile(run.stored["a"], 0, 6)
    assert max(shots for _, shots in run.history) == (shard_shots or 6)


def test_holes_are_filled_first():
    point = PointState("a", Tally(Counts(300), 1.0))
    point.taken.add(100, 100)
    point.taken.add(500, 200)

    run = Simulation(Scheduler(StopRule(max_shots=1000), 250), cards(1)).run([point])

    assert run.stored["a"] == [(0, 100), (200, 450), (450, 500), (700, 950), (950, 1000)]


@pytest.mark.parametrize("workers", [1, 8, 1000])
@pytest.mark.parametrize("error_period", [2, 1000, 10**10])
@pytest.mark.parametrize(
    ("stop", "goal"), [(StopRule(max_errors=100), 100), (StopRule(relative_error=0.05), 400)]
)
def test_an_error_goal_is_met_and_hardly_passed(stop, goal, error_period, workers):
    scheduler = Scheduler(stop)
    Simulation(scheduler, cards(workers), error_period=error_period).run(["a"])

    assert goal <= scheduler.points["a"].tally.counts.errors <= 1.1 * goal


@pytest.mark.parametrize("workers", [1, 8])
def test_kept_shots_and_seconds_end_a_point_on_time(workers):
    by_kept, by_seconds = Scheduler(StopRule(max_kept=10**12)), Scheduler(StopRule(max_seconds=0.5))
    for scheduler in (by_kept, by_seconds):
        Simulation(scheduler, cards(workers)).run(["a"])

    assert 10**12 <= by_kept.points["a"].tally.kept <= 1.001e12
    assert 0.5 <= by_seconds.points["a"].tally.seconds <= 0.6


def test_the_first_rule_that_is_met_ends_a_point():
    scheduler = Scheduler(StopRule(max_errors=100, max_seconds=5))
    Simulation(scheduler, cards(2), error_period=10**18).run(["a"])

    assert scheduler.points["a"].tally.counts.errors == 0
    assert 5 <= scheduler.points["a"].tally.seconds < 6


def test_every_point_gets_early_data_before_any_gets_much():
    run = Simulation(Scheduler(StopRule(max_shots=10**13)), cards(2), setup_seconds=2).run(names(40))

    shots = dict.fromkeys(names(40), 0)
    for name, added in run.history:
        shots[name] += added
        if min(shots.values()) > 0:
            break
    assert max(shots.values()) < 0.06e13  # three times as long as it took to compile


@pytest.mark.parametrize("seconds", [1, 8])
def test_points_that_sample_not_much_longer_than_they_compile_are_compiled_once(seconds):
    run = Simulation(Scheduler(StopRule(max_shots=seconds * 10**11)), cards(1), setup_seconds=1).run(
        names(40)
    )

    assert run.now < 1.05 * 40 * (1 + seconds)


def test_a_worker_stays_with_points_that_it_has_compiled():
    run = Simulation(Scheduler(StopRule(max_shots=3 * 10**13)), cards(2), setup_seconds=2).run(names(40))

    assert run.utilisation > 0.9


@pytest.mark.parametrize("stop", [StopRule(max_shots=10**13), StopRule(max_errors=10**7)])
def test_idle_workers_do_not_take_turns_to_compile_for_the_first_tiny_shards(stop):
    run = Simulation(Scheduler(stop), cards(8), setup_seconds=10).run(["a"])

    assert run.now < 2 * 10 + 100 / 8 + 2


def test_shards_of_a_slow_circuit_stay_short():
    run = Simulation(Scheduler(StopRule(max_shots=2000)), cards(2), rate=20).run(["a"])

    assert max(shots for _, shots in run.history) < 30


def test_a_node_of_broken_cards_is_retired_and_fails_no_point():
    broken = [Card(f"broken{index}", broken=True) for index in range(8)]
    scheduler = Scheduler(StopRule(max_shots=10**13))
    run = Simulation(scheduler, [*cards(8), *broken]).run(names(20))

    assert set(scheduler.retries.retired) == {card.slot for card in broken}
    assert all(tile(run.stored[name], 0, 10**13) for name in names(20))


@pytest.mark.parametrize("workers", [1, 2, 50])
@pytest.mark.parametrize("shot", [0, 10**12])
def test_a_point_that_keeps_failing_is_given_up_and_retires_no_worker(shot, workers):
    scheduler = Scheduler(StopRule(max_shots=10**13))
    run = Simulation(scheduler, cards(workers), poisoned=("point1", shot)).run(names(3))

    assert scheduler.given_up == {"point1": "CUDARuntimeError"}
    assert scheduler.retries.retired == {}
    assert run.faults <= 10
    assert tile(run.stored["point0"], 0, 10**13)
    assert tile(run.stored["point2"], 0, 10**13)


def small_points(**faults):
    scheduler = Scheduler(StopRule(max_shots=10**6))
    run = Simulation(scheduler, cards(2), setup_seconds=0.001, **faults)
    finish, calls = scheduler.finish, []
    scheduler.finish = lambda shard, *rest: calls.append(shard) or finish(shard, *rest)
    return run.run(names(400)), calls


def test_small_points_go_out_several_to_a_call():
    run, calls = small_points()

    assert len(calls) < 80
    assert all(tile(run.stored[name], 0, 10**6) for name in names(400))


@pytest.mark.parametrize("poison", ["error", "hang"])
def test_a_small_point_that_fails_takes_no_other_with_it(poison):
    run, _ = small_points(poisoned=("point200", 5), poison=poison)

    assert (list(run.scheduler.given_up), run.scheduler.retries.retired) == (["point200"], {})
    assert all(tile(run.stored[name], 0, 10**6) for name in names(400) if name != "point200")


def test_small_points_that_prove_slow_each_keep_the_shots_that_they_got():
    scheduler = Scheduler(StopRule(max_shots=100))
    scheduler.add_worker(Worker("worker", "slot", "cpu", "cpu"))
    for name in names(40):
        scheduler.add_point(PointState(name))
    stored, cut_short = defaultdict(list), 0
    while not scheduler.done:
        for shard in list(scheduler.assign(0)):
            first, sizes = shard.order.shot_offset, range(len(shard.points))
            sizes = [shard.order.shots - 10 * place for place in sizes]
            scheduler.finish(shard, [Sampled(Counts(n), 1e-3, datetime.now(UTC)) for n in sizes], 0)
            cut_short += len(sizes) - 1
            for point, size in zip(shard.points, sizes, strict=True):
                stored[point.point_id].append((first, first + size))

    assert cut_short
    assert all(tile(stored[name], 0, 100) for name in names(40))
