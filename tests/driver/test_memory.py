"""Jobs that do not fit a card together, or that fit only a larger one."""

import sys
import weakref
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from qecsweep.scheduling.point_state import PointState
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep.scheduling.stop import StopRule
from qecsweep_actors.worker import job_runner
from qecsweep_actors.worker.cards import least_used_card
from qecsweep_actors.worker.job import Failed, Job, Order, Sampled, Worker
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.hardware import host_memory
from qecsweep_kernels.shots.counts import Counts


@pytest.fixture
def card(monkeypatch):
    """A runner on a make-believe card of 100 bytes. A job's seed is its size."""
    alive = weakref.WeakSet()

    def held():
        return sum(work.size for work in alive)

    class Work:
        group = 1

        def __init__(self, job, *_):
            if held() + job.seed > 100:
                raise MemoryError(f"Out of memory allocating {job.seed} bytes")
            self.size, self.cycle = job.seed, self
            alive.add(self)

        def run(self, order):
            return Counts(order.shots), ()

        def run_together(self, others, order):
            return [(Counts(order.shots), 0, {})] * (1 + len(others))

    def sample(*sizes):
        jobs = {
            size: Job(SimpleNamespace(checked_task=None), DecoderSpec(), size, "on_card:Work")
            for size in sizes
        }
        return runner.sample({f"job {size}": job.packed() for size, job in jobs.items()}, Order(0, 1))

    memory = SimpleNamespace(total=100, held=held, release=lambda: None)
    monkeypatch.setitem(sys.modules, "on_card", SimpleNamespace(Work=Work))
    monkeypatch.setattr(job_runner, "memory_of", lambda _: memory)
    runner = job_runner.JobRunner("cpu")
    return SimpleNamespace(sample=sample, sizes=lambda: sorted(work.size for work in alive))


def test_the_least_recently_used_jobs_are_dropped_by_bytes(card):
    for size in (10, 11, 10, 12, 13):
        assert isinstance(card.sample(size), list)

    assert card.sizes() == [10, 12, 13]


def test_the_jobs_of_one_order_are_not_dropped_for_each_other(card):
    card.sample(30)
    card.sample(30, 40)

    assert card.sizes() == [30, 40]


def test_a_job_that_fits_only_alone_is_tried_again_after_freeing(card):
    card.sample(20)

    assert isinstance(card.sample(95), list)
    assert card.sample(101) == Failed("MemoryError: Out of memory allocating 101 bytes", "error", True)


@pytest.mark.parametrize("needed", [50, 90])
def test_a_point_goes_to_a_card_that_holds_it_and_is_refused_only_if_none_does(needed):
    scheduler, sampled_on = (
        Scheduler(StopRule(max_shots=1000), shard_shots=100),
        {"wide": set(), "slim": set()},
    )
    for number, memory in enumerate([80, 16, 16, 40]):
        scheduler.add_worker(Worker(f"worker {number}", f"slot {number}", "card", "gpu", memory))
    for name in sampled_on:
        scheduler.add_point(PointState(name))

    for _ in range(50):
        for shard in list(scheduler.assign(0)):
            (point,) = shard.points
            if point.point_id == "wide" and shard.worker.memory < needed:
                scheduler.keep_for_larger(shard, "too wide", 0)
            else:
                scheduler.finish(shard, [Sampled(Counts(shard.order.shots), 0.1, datetime.now(UTC))], 0)
                sampled_on[point.point_id].add(shard.worker.memory)
        scheduler.refuse_too_large()

    assert scheduler.done
    assert scheduler.given_up == ({} if needed < 80 else {"wide": "too wide"})
    assert sampled_on["wide"] == ({80} if needed < 80 else set())
    assert scheduler.points["slim"].tally.counts.shots == 1000
    assert len(scheduler.workers) == 4


@pytest.mark.parametrize(("visible", "cards"), [("", "0123"), ("7, 5,3,1", "7531")])
def test_six_workers_spread_over_four_cards(monkeypatch, visible, cards):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    used = []
    for _ in range(6):
        used.append(least_used_card(4, used))

    assert Counter(used) == dict(zip(cards, [2, 2, 1, 1], strict=True))


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (  # Slurm's --mem, above the step's own cgroup
            "0::/slurm/job_7/step_0",
            {
                "slurm/job_7/step_0/memory.max": "max",
                "slurm/job_7/step_0/memory.current": "1",
                "slurm/job_7/memory.max": "1000",
                "slurm/job_7/memory.current": "700",
                "slurm/job_7/memory.stat": "anon 400\nactive_file 100\ninactive_file 200",
            },
        ),
        (  # a container under version 1, which has its own cgroup mounted as the root
            "5:cpu,cpuacct:/pods/a\n4:memory:/pods/a\n0::/",
            {"memory/memory.limit_in_bytes": "1000", "memory/memory.usage_in_bytes": "400"},
        ),
    ],
)
def test_a_cgroups_limit_is_all_the_memory_that_there_is(tmp_path, monkeypatch, membership, files):
    for name, text in {"own": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(host_memory, "_MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr(host_memory, "_CGROUPS", tmp_path)

    assert host_memory.host_memory() == (1000, 600)
