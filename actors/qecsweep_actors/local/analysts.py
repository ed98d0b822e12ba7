"""Processes on idle cores that analyse jobs before a worker gets them, and leave the results on the shelf.

Invariant: nothing depends on them. A worker finds for itself whatever they have not, and any fault of a job.
"""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from qecsweep_actors.local.process import ChildProcess
from qecsweep_actors.worker.job import Job
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.hardware.shelf import Shelf, use_shelf

MOST_ANALYSTS = 8  # so many keep ahead of the driver, which builds the jobs
_SMALL_JOB_BYTES = 1500  # such a circuit takes less time to analyse than to hand over


class _Analyst:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def prepare(self) -> bool:
        import qecsweep_kernels.decoders.matching.stages
        import qecsweep_kernels.estimators.scoring.sources  # noqa: F401  while the driver checks the config

        use_shelf(self._shelf)
        return True

    def analyse(self, packed: bytes) -> bool:
        """Returns whether it can go on."""
        from qecsweep_kernels.sampler.program import compile_task

        job = Job.unpacked(packed)
        with suppress(InputError):
            compile_task(task := job.source.checked_task)
            if job.decoder.decodes:
                job.decoder.error_model(task.circuit).use_shelf()
        return self._shelf.room > 0


class Analysts:
    def __init__(self, count: int, shelf: Shelf) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], bytes] | None] = queue.SimpleQueue()
        self._children = [
            ChildProcess(_Analyst(shelf), {"CUDA_VISIBLE_DEVICES": ""}, is_quiet=True) for _ in range(count)
        ]
        self._feeders = [threading.Thread(target=self._feed, args=[c], daemon=True) for c in self._children]
        for feeder in self._feeders:
            feeder.start()

    def offer(self, size: int, read: Callable[[], bytes]) -> None:
        """A packed job, which is read only when its turn comes."""
        if size > _SMALL_JOB_BYTES:
            self._jobs.put(read)

    def close(self) -> None:
        for child in self._children:
            child.kill()
            self._jobs.put(None)
        for child, feeder in zip(self._children, self._feeders, strict=True):
            feeder.join()
            child.close()

    def _feed(self, child: ChildProcess) -> None:
        child.call(method="prepare")
        with suppress(ValueError, OSError):  # the file of jobs has been closed
            while child.answer() is True and (read := self._jobs.get()):
                child.call(read(), method="analyse")
