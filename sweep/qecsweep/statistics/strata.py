"""A stratified point's totals, by stratum.

Invariant: only pilot shots decide how many shots are taken, and only the others enter the estimate. So no
choice that a run makes can bias it.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import gammaln, pdtrc, xlogy

from qecsweep.statistics.intervals import Floats
from qecsweep_kernels.estimators.stratified.weights import Weights

Role = Literal["exact", "abandoned", "pilot", "estimate"]


@dataclass(frozen=True, slots=True)
class Sample:
    shots: int = 0
    errors: int = 0  # as drawn
    weights: Weights = field(default_factory=Weights)

    def __add__(self, other: "Sample") -> "Sample":
        return Sample(self.shots + other.shots, self.errors + other.errors, self.weights + other.weights)


@dataclass(slots=True)
class Strata:
    mean_faults: float = 0.0
    samples: defaultdict[Role, dict[int, Sample]] = field(default_factory=lambda: defaultdict(dict))
    sampled_as: set[str] = field(default_factory=set)  # the points whose shots enter the estimate
    shots_by_seed: Counter[str] = field(default_factory=Counter)
    # By seed and stratum, then by offset, so that the rounds of a run can be told again.
    pilots: defaultdict[tuple[str, int], dict[int, Sample]] = field(default_factory=lambda: defaultdict(dict))

    @property
    def is_enumerated(self) -> bool:
        """As far as it would be with no time limit."""
        exact = self.samples["exact"]
        return bool(exact) and self.samples["abandoned"].keys() <= exact.keys()

    def add(self, role: Role, stratum: int, sample: Sample) -> None:
        self.samples[role][stratum] = self.samples[role].get(stratum, Sample()) + sample

    def chances(self, count: int) -> Floats:
        """Of 0 to `count` - 1 faults."""
        faults = np.arange(count)
        return np.asarray(np.exp(xlogy(faults, self.mean_faults) - self.mean_faults - gammaln(faults + 1)))

    def chance_from(self, faults: int) -> float:
        return float(pdtrc(faults - 1, self.mean_faults)) if faults else 1.0

    def extent(self) -> int:
        """One more than the highest stratum with any result."""
        return max((stratum + 1 for samples in self.samples.values() for stratum in samples), default=0)

    def columns(self, role: Role, count: int) -> "RoleTotals":
        values = np.zeros((8, count))
        values[-1] = 1
        for stratum, sample in self.samples[role].items():
            weights = sample.weights
            squares = weights.errors_squared, weights.correct_squared
            values[:, stratum] = (
                1,
                sample.shots,
                weights.errors,
                weights.correct,
                *squares,
                weights.discards,
                weights.heaviest,
            )
        return RoleTotals(values[0] > 0, values[1], values[2:4], values[4:6], values[6], values[7])


@dataclass(frozen=True, slots=True)
class RoleTotals:
    """One role's totals by stratum. The sums have a row for errors and one for correct shots."""

    present: np.ndarray
    shots: Floats
    sums: Floats
    squares: Floats
    discards: Floats
    heaviest: Floats
