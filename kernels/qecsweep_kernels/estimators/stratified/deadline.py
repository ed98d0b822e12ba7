"""The time that an enumeration, or other long work, has left."""

import math
import time
from collections.abc import Iterator

_SLOWER = 16  # how much slower than the last a batch may turn out


class Deadline:
    def __init__(self, seconds: float = math.inf) -> None:
        self.restart(seconds)
        self._pace = 0.0  # of the last batch

    def restart(self, seconds: float) -> None:
        self._end = time.perf_counter() + seconds

    def check(self) -> None:
        if self._left() <= 0:
            raise TimeoutError

    def affords(self, most: int, per_second: float) -> int:
        """How much of a step that cannot be interrupted there is time for."""
        return int(max(0, min(most, self._left() * per_second)))

    def slices(self, count: int, first: int = 1) -> Iterator[slice]:
        """Sized by how long the caller took over those before. Raises TimeoutError when the time is up."""
        done, started = 0, time.perf_counter()
        while done < count:
            self.check()
            pace = done / max(time.perf_counter() - started, 1e-9)
            size = count if math.isinf(self._end) else max(1, self.affords(done, pace) if done else first)
            yield slice(done, done + size)
            done += size

    def batch(self, count: int) -> Iterator[slice]:
        """As `slices`, but a single one if the last batch shows that there is ample time."""
        started = time.perf_counter()
        yield from self.slices(count, self.affords(count, self._pace / _SLOWER) if self._pace else 1)
        self._pace = count / max(time.perf_counter() - started, 1e-9)

    def _left(self) -> float:
        return self._end - time.perf_counter()
