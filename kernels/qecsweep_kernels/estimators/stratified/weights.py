"""What a range of one stratum's shots says about one point."""

from dataclasses import dataclass

from qecsweep_kernels.shots.counts import Counts

FAILING_PER_SHARD = 1024


@dataclass(frozen=True, slots=True)
class Weights:
    """Sums of the shots' likelihood ratios, by their outcomes. Of an enumerated stratum, probabilities."""

    errors: float = 0.0
    errors_squared: float = 0.0
    correct: float = 0.0
    correct_squared: float = 0.0
    discards: float = 0.0
    effective_shots: float = 0.0
    heaviest: float = 1.0  # no shot's ratio can be greater

    def __add__(self, other: "Weights") -> "Weights":
        return Weights(
            self.errors + other.errors,
            self.errors_squared + other.errors_squared,
            self.correct + other.correct,
            self.correct_squared + other.correct_squared,
            self.discards + other.discards,
            self.effective_shots + other.effective_shots,
            max(self.heaviest, other.heaviest),
        )


@dataclass(frozen=True, slots=True)
class Measured:
    stratum: int
    counts: Counts  # of the shots as they were drawn; all 0 for an enumerated stratum
    weights: tuple[Weights, ...]  # for each point that the shots serve
    failing: tuple[int, ...]  # the indices of some of the errors
