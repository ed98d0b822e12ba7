"""Sets of shot indices."""

import math
from bisect import bisect_left, bisect_right


class RangeSet:
    """Disjoint ranges, kept as the sorted indices at which membership changes."""

    def __init__(self) -> None:
        self._edges: list[int] = []

    def copy(self) -> "RangeSet":
        copied = RangeSet()
        copied._edges = self._edges.copy()
        return copied

    @property
    def edges(self) -> tuple[int, ...]:
        return tuple(self._edges)

    def count_below(self, end: int) -> int:
        edges = [min(edge, end) for edge in self._edges]
        return sum(edges[1::2]) - sum(edges[::2])

    def overlaps(self, offset: int, shots: int) -> bool:
        passed = bisect_right(self._edges, offset)
        return passed % 2 == 1 or bisect_left(self._edges, offset + shots) > passed

    def covers(self, offset: int, shots: int) -> bool:
        passed = bisect_right(self._edges, offset)
        return passed % 2 == 1 and self._edges[passed] >= offset + shots

    def add(self, offset: int, shots: int) -> None:
        assert not self.overlaps(offset, shots)
        self._toggle(offset, offset + shots)

    def remove(self, offset: int, shots: int) -> None:
        assert self.covers(offset, shots)
        self._toggle(offset, offset + shots)

    def lowest_free(self) -> int:
        return self._edges[1] if self._edges[:1] == [0] else 0

    def gap_size(self) -> float:
        """Of the lowest free shots."""
        offset = self.lowest_free()
        following = self._edges[2:3] if offset else self._edges[:1]
        return min(following, default=math.inf) - offset

    def _toggle(self, *edges: int) -> None:
        for edge in edges:
            place = bisect_left(self._edges, edge)
            if self._edges[place : place + 1] == [edge]:
                del self._edges[place]
            else:
                self._edges.insert(place, edge)
