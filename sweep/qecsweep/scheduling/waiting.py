"""The points that want shots, by the work that each has had."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable

from qecsweep.scheduling.point_state import PointState


class Waiting:
    """A heap for each size of worker that some point needs. Its efforts may be out of date, but only low."""

    def __init__(
        self, effort: Callable[[PointState], float], wants_shots: Callable[[PointState], object]
    ) -> None:
        self._effort, self._wants_shots = effort, wants_shots
        self._heaps: defaultdict[int, list[tuple[float, int, PointState]]] = defaultdict(list)
        self._held: set[tuple[int, PointState]] = set()
        self._order = itertools.count()

    def offer(self, point: PointState) -> None:
        if (point.least_memory, point) not in self._held:
            self._held.add((point.least_memory, point))
            heapq.heappush(self._heaps[point.least_memory], (self._effort(point), next(self._order), point))

    def neediest(self, memory: float) -> PointState | None:
        """Of those that a worker with so much memory may hold."""
        firsts = [first for size in self._heaps if size <= memory and (first := self._first(size))]
        return min(firsts, key=self._effort, default=None)

    def take_while(self, is_wanted: Callable[[PointState], bool], most: int) -> list[PointState]:
        """The neediest of those that any worker may hold. Each must be offered again."""
        taken: list[PointState] = []
        while len(taken) < most and (point := self._first(0)) and is_wanted(point):
            self._held.remove((0, heapq.heappop(self._heaps[0])[2]))
            taken.append(point)
        return taken

    def _first(self, size: int) -> PointState | None:
        heap = self._heaps[size]
        while heap:
            effort, _, point = heap[0]
            if point.least_memory != size or not self._wants_shots(point):
                self._held.remove((size, heapq.heappop(heap)[2]))
            elif effort < self._effort(point):
                heapq.heapreplace(heap, (self._effort(point), next(self._order), point))
            else:
                return point
        return None
