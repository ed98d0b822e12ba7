"""Processes on idle cores that analyse jobs before a worker gets them, and leave the results on the shelf.

Invariant: nothing depends on them. A worker finds for itself whatever they have not, and any fault of a job.
"""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from qecsweep_actors.local.process import ChildProcess
from qecsweep_kernels.hardware.shelf import Shelf, use_shelf

MOST_ANALYSTS = 8  # so many keep ahead of the driver, which builds the jobs
_SMALL_JOB_BYTES = 1500  # such a circuit takes less time to analyse than to hand over


class _Analyst:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def prepare(self) -> bool:
        for module in ("decoders.matching.stages", "estimators.scoring.sources", "sampler.frames.engines"):
            import_module(f"qecsweep_kernels.{module}")  # while the driver checks the config

        use_shelf(self._shelf)
        return True

    def analyse(self, packed: bytes) -> bool:
        """Returns whether it can go on."""
        from qecsweep_actors.worker.analysis import analyse

        analyse(packed, self._shelf)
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

    def finish(self) -> None:
        """They end once they have taken all that was offered, and free their memory."""
        for _ in self._children:
            self._jobs.put(None)

    def close(self) -> None:
        for child in self._children:
            child.kill()
        self.finish()
        for child, feeder in zip(self._children, self._feeders, strict=True):
            feeder.join()
            child.close()

    def _feed(self, child: ChildProcess) -> None:
        child.call(method="prepare")
        with suppress(ValueError, OSError):  # the file of jobs has been closed
            while child.answer() is True and (read := self._jobs.get()):
                child.call(read(), method="analyse")
        child.kill()
