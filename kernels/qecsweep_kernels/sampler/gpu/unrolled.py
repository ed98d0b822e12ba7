"""Running the jobs that miss a full branch cache by code written for their core.

Invariant: a job has the outcomes that the other simulators give it, so no shot depends on when a build ends.
"""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import cupy
import numpy as np

from qecsweep_kernels.sampler.gpu.launch import kernel
from qecsweep_kernels.sampler.gpu.simulators import signature_defines
from qecsweep_kernels.sampler.gpu.unrolling import unroll
from qecsweep_kernels.sampler.tables.packed import CoreTables
from qecsweep_kernels.sampler.tables.steps import WIDTH
from qecsweep_kernels.shots.records import DeviceArray

THREADS = 384  # one block for a multiprocessor, whose warps then share the fetches of a long kernel
UPDATES_BEFORE_BUILDING = 1 << 37  # of amplitudes: a few tenths of a second
_BUILDER = ThreadPoolExecutor(1)
_BUSY = threading.Lock()  # Python's exit waits for the builds, so none may queue


class _UnrolledKernel(NamedTuple):
    simulate: Any
    phasors: DeviceArray
    lanes: int


class UnrolledSimulator:
    """It takes seconds to build, which it does in the background once it has been offered enough work."""

    def __init__(self, tables: CoreTables) -> None:
        self._tables = tables
        self._updates_per_job = sum(1 << width for width in tables.steps[:, WIDTH].tolist())
        self._updates = 0
        self._building: Future[_UnrolledKernel | None] | None = None

    def run(self, core: Any, noise: Any, batch: Any, jobs: DeviceArray) -> DeviceArray:
        """Returns the jobs left undone: all until it is built, then those with a draw in doubt."""
        if (built := self._built(len(jobs))) is None:
            return jobs
        in_doubt, count = cupy.empty(jobs.shape, np.uint32), cupy.zeros(1, np.uint32)
        arguments = (core, noise, batch, built.phasors, jobs, np.uint32(len(jobs)), in_doubt, count)
        built.simulate((-(-len(jobs) * built.lanes // THREADS),), (THREADS,), arguments)
        return in_doubt[: int(count[0])]

    def _built(self, num_jobs: int) -> _UnrolledKernel | None:
        self._updates += num_jobs * self._updates_per_job
        is_due = self._building is None and self._updates >= UPDATES_BEFORE_BUILDING
        if is_due and _BUSY.acquire(blocking=False):
            self._building = _BUILDER.submit(_build, self._tables, cupy.cuda.Device())
            self._building.add_done_callback(lambda _: _BUSY.release())
        return self._building.result() if self._building and self._building.done() else None


def _build(tables: CoreTables, device: Any) -> _UnrolledKernel | None:
    if (unrolled := unroll(tables)) is None:
        return None
    device.use()
    defines = signature_defines(tables) | unrolled.defines() | {"THREADS": THREADS}
    simulate = kernel("unrolled.cu", "simulate_unrolled", defines)
    return _UnrolledKernel(simulate, cupy.asarray(unrolled.phasors), unrolled.lanes)
