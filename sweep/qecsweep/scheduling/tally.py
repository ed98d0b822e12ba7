"""A point's totals, and how far they have come toward a stop rule."""

import math
from dataclasses import dataclass, field

from qecsweep.scheduling.stop import StopRule
from qecsweep_kernels.shots.counts import Counts


def error_goal(stop: StopRule) -> int | None:
    """The number of errors that ends a point. That of n errors is a relative error of at most 1/sqrt(n)."""
    goals = [] if stop.max_errors is None else [stop.max_errors]
    if stop.relative_error is not None:
        goals.append(math.ceil(round(max(stop.relative_error, 1e-9) ** -2, 6)))
    return min(goals, default=None)


@dataclass(frozen=True, slots=True)
class Tally:
    counts: Counts = field(default_factory=Counts)
    seconds: float = 0.0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.counts + other.counts, self.seconds + other.seconds)

    @property
    def kept(self) -> int:
        return self.counts.shots - self.counts.discards

    def meets(self, stop: StopRule) -> bool:
        return any(reached >= goal for reached, goal in self._goals(stop))

    def progress(self, stop: StopRule) -> float:
        """From 0 to 1, by the rule that is nearest to being met."""
        return max(
            (reached / goal if reached < goal else 1.0 for reached, goal in self._goals(stop)), default=0.0
        )

    def _goals(self, stop: StopRule) -> list[tuple[float, float]]:
        pairs = (
            (self.counts.shots, stop.max_shots),
            (self.counts.errors, error_goal(stop)),
            (self.kept, stop.max_kept),
            (self.seconds, stop.max_seconds),
        )
        return [(reached, goal) for reached, goal in pairs if goal is not None]
