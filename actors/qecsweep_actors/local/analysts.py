"""Processes on idle cores that parse files ahead of the driver, and analyse jobs ahead of the workers.

Invariant: nothing depends on them. They leave their results on the shelf. The driver and the workers find for
themselves whatever is not there, and any fault of a circuit.
"""

import itertools
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Literal

from qecsweep_actors.local.process import ChildProcess
from qecsweep_actors.worker.job import SMALL_BYTES
from qecsweep_kernels.hardware.shelf import Shelf, use_shelf

MOST_ANALYSTS = 8  # so many keep ahead of the driver, which builds the jobs
_FIRST, _THEN, _LAST = range(3)  # the driver waits longer for an analysis than for a parsed file

_Errand = tuple[Literal["parse", "analyse"], Callable[[], str | bytes]]


class _Analyst:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def prepare(self) -> bool:
        for module in ("decoders.matching.stages", "estimators.scoring.sources", "sampler.frames.engines"):
            import_module(f"qecsweep_kernels.{module}")  # while the driver imports its own

        use_shelf(self._shelf)
        return True

    def parse(self, text: str) -> bool:
        """Returns whether it can go on, as `analyse` does."""
        from qecsweep_actors.worker.analysis import parse_ahead

        parse_ahead(text, self._shelf)
        return self._shelf.room > 0

    def analyse(self, packed: bytes) -> bool:
        from qecsweep_actors.worker.analysis import analyse

        analyse(packed, self._shelf)
        return self._shelf.room > 0


class Analysts:
    def __init__(self, count: int, shelf: Shelf) -> None:
        """They load their code at once, before it is known how many are needed."""
        self._jobs: queue.PriorityQueue[tuple[int, int, _Errand | None]] = queue.PriorityQueue()
        self._turns = itertools.count()
        self._feeders: list[threading.Thread] = []
        self._children = [
            ChildProcess(_Analyst(shelf), {"CUDA_VISIBLE_DEVICES": ""}, is_quiet=True) for _ in range(count)
        ]
        for child in self._children:
            child.call(method="prepare")

    def employ(self, count: int) -> None:
        """At most so many begin to take what is offered, and the others end."""
        while len(self._children) > count:
            self._children.pop().close()
        self._feeders = [threading.Thread(target=self._feed, args=[c], daemon=True) for c in self._children]
        for feeder in self._feeders:
            feeder.start()

    def offer(self, size: int, read: Callable[[], bytes]) -> None:
        """A packed job, which is read only when its turn comes."""
        if size > SMALL_BYTES:
            self._put(_FIRST, ("analyse", read))

    def offer_text(self, size: int, read: Callable[[], str]) -> None:
        """That of a circuit, with its compressed size."""
        if size > SMALL_BYTES:
            self._put(_THEN, ("parse", read))

    def finish(self) -> None:
        """They end once they have taken all that was offered, and free their memory."""
        for _ in self._children:
            self._put(_LAST, None)

    def close(self) -> None:
        for child in self._children:
            child.kill()
        self.finish()
        for feeder in self._feeders:
            feeder.join()
        for child in self._children:
            child.close()

    def _put(self, rank: int, errand: _Errand | None) -> None:
        self._jobs.put((rank, next(self._turns), errand))

    def _feed(self, child: ChildProcess) -> None:
        with suppress(ValueError, OSError):  # the file of jobs has been closed
            while child.answer() is True and (errand := self._jobs.get()[2]):
                method, read = errand
                child.call(read(), method=method)
        child.kill()
