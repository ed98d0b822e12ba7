"""Skipping the passes of a loop, once a walk over the operations has begun to repeat itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

State = TypeVar("State")

_MOST_PASSES_COMPARED = 128  # a comparison can cost more than a pass


@dataclass(frozen=True, slots=True)
class LoopSpan:
    """`count` equal runs of `length` operations each."""

    start: int
    length: int
    count: int

    @property
    def end(self) -> int:
        return self.start + self.length * self.count


def passes_not_skipped(
    count: int, snapshot: Callable[[], State], skip: Callable[[State, range, int], bool]
) -> Iterator[int]:
    """The numbers of the passes that the caller must run, found by Brent's search for a cycle.

    `skip(state, passes, times)` is asked whether those passes have led back to the snapshot taken before
    them. If so, it must bring about what `times` more runs of them would.
    """
    done = saved = 0
    state = snapshot()
    while done < min(count, _MOST_PASSES_COMPARED):
        yield done
        done += 1
        period = done - saved
        if (times := (count - done) // period) and skip(state, range(saved, done), times):
            done += times * period
            break
        if period > saved + 1:
            saved, state = done, snapshot()
    yield from range(done, count)
