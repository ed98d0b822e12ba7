"""Decoders of one circuit are scored on shots that are sampled once, and each keeps its own point."""

import time
from types import SimpleNamespace

import pandas as pd
import pytest

import qecsweep
from harness import in_process
from harness.simulation import Card, Simulation, cards, tile
from harness.sweeps import write_decoder
from qecsweep import Sampler
from qecsweep.config.sweep import read_sweep
from qecsweep.methods.direct import DIRECT
from qecsweep.scheduling.part import SweepPart
from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep.scheduling.sharing import Partnerships
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally
from qecsweep.store.merging import merge_folders
from qecsweep_actors.worker import pacing
from qecsweep_actors.worker.job import Job, Order, Sampled
from qecsweep_actors.worker.job_runner import JobRunner
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.estimators.scoring import counter
from qecsweep_kernels.sampler.engine import PauliEngine
from qecsweep_kernels.shots.counts import Counts

SHOTS = 10**13
CONFIG = {
    "generator": "surface_code:rotated_memory_z",
    "decoder": ["matching", "correlated_matching", {"name": "pymatching", "gaps": True}],
    "postselect": [0],
    "grid": {"d": 3, "p": 0.01},
    "seed": 1,
    "stop": {"max_shots": 6000},
}


def partners(*names, is_fast=True):
    points, partnerships = [PointState(n, decoder=n, has_fast_decoder=is_fast) for n in names], Partnerships()
    for point in points:
        partnerships.join(point, "one circuit")
    return points


def simulated(points, workers=2, stop=None, shard_shots=None, **conditions):
    scheduler = Scheduler(stop or StopRule(max_shots=SHOTS), shard_shots)
    return Simulation(scheduler, cards(workers) if isinstance(workers, int) else workers, **conditions).run(
        points
    )


def assert_sampled_once(run):
    """But for the shards that the workers take while a partner is timed, or is tried again."""
    assert run.sampled_shots < SHOTS + 5 * len(run.cards) * run.rate


@pytest.mark.parametrize("workers", [1, 8])
@pytest.mark.parametrize("is_fast", [True, False])
def test_shots_are_sampled_once_for_all_decoders(workers, is_fast):
    run = simulated(partners(*"abc", is_fast=is_fast), workers, decoding={"a": 0.1, "b": 0.2, "c": 0.5})

    assert all(tile(run.stored[name], 0, SHOTS) for name in "abc")
    assert_sampled_once(run)


def test_a_worker_compiles_all_partners_where_that_takes_a_while():
    run = simulated(partners(*"abc"), setup_seconds=10)

    assert_sampled_once(run)


def test_a_few_shots_that_fill_a_gap_do_not_make_a_decoder_seem_slow():
    (point,) = partners("a")
    for shots, seconds in ((10**9, 1), (3, 0.001)):
        point.add_shard(Sampled(Counts(shots), seconds, None), "gpu")

    assert point.rate("gpu") == 10**9


def test_more_decoders_than_a_worker_can_keep_compiled_share_in_groups():
    run = simulated(partners(*map(str, range(20))))

    assert 3 * SHOTS <= run.sampled_shots < 3.1 * SHOTS


@pytest.mark.parametrize("shard_shots", [None, SHOTS // 100])
@pytest.mark.parametrize("slowness", [0.5, 1, 3, 30])
def test_a_slow_decoder_does_not_hold_a_fast_one_up(slowness, shard_shots):
    together, apart = (
        simulated(points, shard_shots=shard_shots, decoding={"slow": slowness})
        for points in (partners("slow", "fast"), ["slow", "fast"])
    )

    assert together.last_finished["fast"] < 1.2 * apart.last_finished["fast"]
    assert together.now < 1.05 * apart.now


def test_a_decoder_that_has_met_its_rule_drops_out():
    short, long = partners("short", "long")
    short.stop = StopRule(max_errors=SHOTS // 10**7)
    run = simulated([short, long])

    assert SHOTS // 10**7 <= short.tally.counts.errors < 1.01 * SHOTS // 10**7
    assert tile(run.stored["long"], 0, SHOTS)
    assert_sampled_once(run)


def test_a_new_decoder_catches_up_and_then_shares():
    old, new = partners("old", "new")
    old.tally = Tally(Counts(SHOTS // 4), 25)
    old.taken.add(0, SHOTS // 4)
    run = simulated([old, new])

    assert tile(run.stored["old"], SHOTS // 4, SHOTS)
    assert tile(run.stored["new"], 0, SHOTS)
    assert_sampled_once(run)


@pytest.mark.parametrize("workers", [1, 2, 8])
@pytest.mark.parametrize("poison", ["error", "hang"])
@pytest.mark.parametrize("shot", [0, SHOTS // 10])
def test_a_decoder_that_fails_is_given_up_alone_and_retires_no_worker(shot, poison, workers):
    run = simulated(partners(*"abcd"), workers, poisoned=("b", shot), poison=poison)

    assert set(run.scheduler.given_up) == {"b"}
    assert run.scheduler.retries.retired == {}
    assert all(tile(run.stored[name], 0, SHOTS) for name in "acd")
    assert_sampled_once(run)


def test_a_broken_card_is_retired_though_its_shards_serve_several_points():
    run = simulated(partners(*"abc"), [*cards(2), Card("broken", broken=True)])

    assert (set(run.scheduler.retries.retired), run.scheduler.given_up) == ({"broken"}, {})
    assert all(tile(run.stored[name], 0, SHOTS) for name in "abc")


def test_failing_workers_change_no_count_and_end_no_sharing():
    run = simulated(partners(*"abc"), 20, StopRule(max_shots=100 * SHOTS), seconds_between_faults=300)

    assert run.faults > 20
    assert all(tile(run.stored[name], 0, 100 * SHOTS) for name in "abc")
    assert run.sampled_shots < 1.03 * 100 * SHOTS


def alone(config):
    """Each decoder's counts from a sampler of its own."""
    (point,) = read_sweep(config | {"decoder": "none"})
    return [
        Sampler(
            format_circuit(point.task.circuit), postselect=0, decoder=decoder, seed=1, device="cpu"
        ).counts(6000)
        for decoder in config["decoder"]
    ]


def assert_counts(table, expected):
    assert [(row.shots, row.discards, row.errors, row.custom_counts) for row in table.itertuples()] == [
        (counts.shots, counts.discards, counts.errors, counts.custom_counts) for counts in expected
    ]


@pytest.fixture
def drawn(monkeypatch):
    """The sizes of the batches of records so far."""
    sizes, records = [], PauliEngine.records
    monkeypatch.setattr(
        PauliEngine, "records", lambda self, n, first: sizes.append(n) or records(self, n, first)
    )
    return sizes


def test_each_decoder_counts_what_it_counts_alone(tmp_path, drawn):
    table = in_process.run(CONFIG, tmp_path, workers=2)

    assert sum(drawn) == 6000 + 3  # and one shot of each, to build its kernels
    assert_counts(table, alone(CONFIG))
    assert table.errors[0] != table.errors[1]


def test_resumed_parts_with_a_new_decoder_merge_into_the_same_counts(tmp_path):
    folders = [tmp_path / "1", tmp_path / "2"]
    for number, folder in enumerate(folders, 1):
        options = {"part": SweepPart(number, 2), "shard_shots": 700}
        in_process.run(CONFIG | {"decoder": CONFIG["decoder"][:2]}, folder, most_shards=3, **options)
        in_process.run(CONFIG, folder, **options | {"shard_shots": 400})

    merge_folders(folders, tmp_path / "all")

    assert_counts(qecsweep.load(tmp_path / "all"), alone(CONFIG))


def test_only_points_with_one_circuit_and_post_selection_have_the_same_shots():
    config = CONFIG | {"postselect": "index < k", "grid": {"d": 3, "p": [0.01, 0.02], "k": [1, 2]}}

    sources = pd.Series([point.source_id for point in read_sweep(config)])

    assert list(sources.value_counts()) == [3] * 4


def jobs_of(config):
    return {p.point_id: Job(p.source, p.decoder, 1, DIRECT.work).packed() for p in read_sweep(config)}


def test_a_decoder_that_writes_over_its_input_harms_no_other(tmp_path, device):
    config = CONFIG | {"decoder": [write_decoder(tmp_path, "events[:] = 0"), "matching", "none"]}
    jobs, runner = jobs_of(config | {"postselect": "none"}), JobRunner(device)

    together = runner.sample(jobs, Order(500, 3000))

    apart = [runner.sample({name: job}, Order(500, 3000))[0] for name, job in jobs.items()]
    assert [sampled.counts for sampled in together] == [sampled.counts for sampled in apart]


def test_each_point_pays_for_its_own_decoding_and_a_share_of_the_sampling(tmp_path, monkeypatch):
    clock, records = SimpleNamespace(now=0.0), PauliEngine.records
    monkeypatch.setattr(time, "sleep", lambda seconds: setattr(clock, "now", clock.now + seconds))
    for module in (pacing, counter):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(PauliEngine, "records", lambda *arguments: time.sleep(6) or records(*arguments))
    jobs = jobs_of(CONFIG | {"decoder": [write_decoder(tmp_path, "time.sleep(5)"), "matching", "none"]})

    results = JobRunner("cpu").sample(jobs, Order(0, 1000))

    assert [(sampled.seconds, sampled.seconds_saved) for sampled in results] == [(7, 4), (2, 4), (2, 4)]


@pytest.mark.parametrize(
    ("statement", "error"),
    [("raise ValueError('no licence')", qecsweep.InputError), ("os._exit(3)", qecsweep.SweepError)],
)
def test_a_decoder_that_fails_on_shared_shots_leaves_the_others_whole(
    tmp_path, monkeypatch, statement, error
):
    monkeypatch.setattr("qecsweep.scheduling.scheduler.keep_pace", lambda *_: True)
    monkeypatch.setattr("qecsweep.scheduling.retries._LIMIT", 2)  # each death costs a worker's start
    config = CONFIG | {"decoder": ["matching", write_decoder(tmp_path, statement), "correlated_matching"]}

    with pytest.raises(error, match=r"(?s)1 of 3 points failed.*Mine"):
        qecsweep.run(config, tmp_path / "out", local=True, device="cpu", workers=1)

    table = qecsweep.load(tmp_path / "out")
    assert_counts(table.iloc[[0, 2]], alone(CONFIG)[:2])
