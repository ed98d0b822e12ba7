"""When a point has had enough shots."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class StopRule:
    """Limits per point. At least one is set, and the first that is met ends the point."""

    max_shots: int | None = None
    max_errors: int | None = None
    max_kept: int | None = None
    max_seconds: float | None = None  # summed worker time
    relative_error: float | None = None  # standard error of the error rate, over that rate

    def within(self, shots: int | None) -> "StopRule":
        """For a point that has only so many."""
        return replace(self, max_shots=min(shots, self.max_shots or shots)) if shots else self
