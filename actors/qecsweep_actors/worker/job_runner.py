"""What a worker does on one GPU or one core, under Ray or without it.

Invariant: it writes no results and keeps only caches, so any shard can run again on any other worker.
The engines are imported late, because the driver imports this class and has no use for them.
"""

import gc
import pkgutil
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

from qecsweep_actors.worker.job import (
    WARM_JOBS,
    Compiled,
    Failed,
    Jobs,
    Order,
    Prepared,
    Rejected,
    Sampled,
    reason_of,
)
from qecsweep_actors.worker.memory import memory_of
from qecsweep_actors.worker.pacing import PacedWork
from qecsweep_kernels.errors import InputError, TooWideError
from qecsweep_kernels.hardware.devices import Device, device_name, resolve_device, wake_gpu
from qecsweep_kernels.hardware.shelf import Shelf, use_shelf

_WARM_SHARE = 0.25  # of a worker's memory. The job that comes next sizes its tables by what is free.
_GARBAGE_THRESHOLD = 50_000

Result = TypeVar("Result")


def load_code() -> None:
    """What a worker needs on either device. This touches none."""
    gc.set_threshold(_GARBAGE_THRESHOLD)
    import_module("qecsweep_actors.worker.work")


class JobRunner:
    def __init__(self, device: Device, share: float = 1.0, shelf: Shelf | None = None) -> None:
        """`share` is of the card's or the host's memory, which other workers may use too."""
        self._device, self._share, self._shelf = device, share, shelf
        self._decoders: Any = None  # other processes that decode for this one
        self._memory = memory_of("cpu")
        self._warm: dict[str, PacedWork] = {}  # least recently used first
        self._uncompiled: dict[tuple[str, ...], Rejected | Failed] = {}  # by the jobs of an order
        self._warnings: dict[str, tuple[tuple[str, str], ...]] = {}  # of the jobs that were compiled last

    def prepare(self) -> Prepared | Rejected:
        if self._device == "gpu":
            wake_gpu()
        load_code()
        from qecsweep_actors.worker.known_count import miscount
        from qecsweep_kernels.hardware.array_kernels import build_array_kernels
        from qecsweep_kernels.sampler.backend import backend_type

        use_shelf(self._shelf)
        if self._device == "gpu":
            resolve_device("gpu")
            build_array_kernels("cupy")
            if fault := miscount("gpu"):
                return Rejected(fault)
        else:
            backend_type("cpu")  # its libraries must not pass for memory that jobs hold
        gc.freeze()  # searching the libraries and each new circuit for garbage would add a third to a setup
        self._memory = memory_of(self._device)
        return Prepared(device_name(self._device), int(self._share * self._memory.total))

    def compile(self, jobs: Jobs) -> Compiled:
        """Apart from `sample`, which follows and reports any error, because it may take far longer."""
        started, self._warnings = time.perf_counter(), {}
        outcome = self._attempt(lambda: self._compiled(jobs), jobs)
        if isinstance(outcome, Rejected | Failed):
            self._uncompiled[*jobs] = outcome
        return Compiled(time.perf_counter() - started, self._warnings)

    def sample(self, jobs: Jobs, order: Order) -> list[Sampled] | Rejected | Failed:
        """Gives each job's counts."""

        def sampled() -> list[Sampled]:
            works = self._compiled(jobs)
            if order.apart:
                return [work.sample(order)[0] for work in works.values()]
            (_, first), *others = works.items()
            return first.sample(order, dict(others))

        if tuple(jobs) in self._uncompiled:
            return self._uncompiled.pop(tuple(jobs))
        return self._attempt(sampled, jobs)

    def _attempt(self, action: Callable[[], Result], jobs: Jobs) -> Result | Rejected | Failed:
        """What lacks memory is tried once more, alone on the device."""
        had_company = bool(self._warm.keys() - jobs.keys())
        outcome = _outcome(action)
        if isinstance(outcome, Rejected | Failed) and outcome.may_lack_memory:
            self._evict(0)
            if had_company:
                return self._attempt(action, jobs)
        return outcome

    def _compiled(self, jobs: Jobs) -> dict[str, PacedWork]:
        # Out of the cache meanwhile, so that none of them is dropped for the sake of another.
        known = {job_id: self._warm.pop(job_id) for job_id in jobs if job_id in self._warm}
        works = {job_id: known.get(job_id) or self._compile(job_id, job) for job_id, job in jobs.items()}
        self._warm |= works
        # Only now, as a new engine may share the oldest one's cache.
        while len(self._warm) > max(WARM_JOBS, len(works)):
            del self._warm[next(iter(self._warm))]
        return works

    def _compile(self, job_id: str, packed: bytes) -> PacedWork:
        from qecsweep_actors.worker.analysis import with_answers
        from qecsweep_kernels.estimators.scoring.cautions import model_warnings

        while self._warm and self._memory.held() > _WARM_SHARE * self._share * self._memory.total:
            self._evict(len(self._warm) - 1)
        job = with_answers(packed)
        work = pkgutil.resolve_name(job.work)(job, self._device, self._decoders)
        self._warnings[job_id] = tuple(model_warnings(job.decoder, job.source.checked_task))
        return PacedWork(work, job.decoder.abilities.is_fast)

    def _evict(self, kept: int) -> None:
        for job_id in list(self._warm)[: len(self._warm) - kept]:
            del self._warm[job_id]
        gc.collect()  # engines and decoders hold their tables in cycles
        self._memory.release()


def _outcome(action: Callable[[], Result]) -> Result | Rejected | Failed:
    try:
        return action()
    except InputError as error:
        # A circuit that is too wide for what is free is refused like any other.
        return Rejected(str(error), may_lack_memory=isinstance(error, TooWideError))
    except Exception as error:
        return Failed(reason_of(error), "error", may_lack_memory=isinstance(error, MemoryError))
