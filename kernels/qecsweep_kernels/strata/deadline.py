"""The time that an enumeration, or other long work, has left."""

import math
import time
from collections.abc import Iterator


class Deadline:
    def __init__(self, seconds: float = math.inf) -> None:
        self.restart(seconds)

    def restart(self, seconds: float) -> None:
        self._end = time.perf_counter() + seconds

    def check(self) -> None:
        if self._left() <= 0:
            raise TimeoutError

    def affords(self, most: int, per_second: float) -> int:
        """How much of a step that cannot be interrupted there is time for."""
        return int(max(0, min(most, self._left() * per_second)))

    def slices(self, count: int) -> Iterator[slice]:
        """Sized by how long the caller took over those before. Raises TimeoutError when the time is up."""
        done, started = 0, time.perf_counter()
        while done < count:
            self.check()
            pace = done / max(time.perf_counter() - started, 1e-9)
            size = count if math.isinf(self._end) else max(1, self.affords(done, pace))
            yield slice(done, done + size)
            done += size

    def _left(self) -> float:
        return self._end - time.perf_counter()
