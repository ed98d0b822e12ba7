"""An error rate from independent populations of the splitting method, and whether they have mixed.

Each population is unbiased. But with too few moves most are far too low and a rare one is huge, so that their
spread hides the error. Such a point gets no estimate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from qecsweep_kernels.estimators.splitting.outcome import Population

METHOD = "splitting 95% (t, approximate)"
FEWEST_POPULATIONS = 16
MOST_LOG_SPREAD = 0.5
MOST_UNMOVED = 0.5
MOST_DEVIATIONS = 3.5  # between the estimates from a number of moves and from half as many
MOST_UNSEEN = 0.01  # of the estimate
UNSEEN = (
    "sets of faults that are too rare to be met cause errors"  # the one doubt that more moves do not lift
)


@dataclass(frozen=True, slots=True)
class Spread:
    """Of two or more populations with the same ladder."""

    populations: int
    mean: float
    relative_error: float  # the standard error of the mean, over the mean
    log_spread: float  # the standard deviation of their natural logarithms
    accepted: float
    ancestors: float
    unmoved: float
    unseen: float

    @staticmethod
    def of(populations: Sequence[Population]) -> "Spread":
        # Sorted, so that the sums do not depend on the order in which the shards came.
        rows = sorted((p.estimate, p.accepted, p.ancestors, p.unmoved, p.unseen) for p in populations)
        estimates, *others = np.array(rows).T
        mean, count = float(estimates.mean()), len(rows)
        error = float((estimates / mean).std(ddof=1)) / math.sqrt(count) if mean else math.inf
        log_spread = float(np.log(estimates).std(ddof=1)) if estimates.all() else math.inf
        return Spread(count, mean, error, log_spread, *(float(column.mean()) for column in others))

    def interval(self) -> tuple[float, float]:
        """Symmetric in the logarithm, as the populations are skewed upward."""
        factor = math.exp(stdtrit(self.populations - 1, 0.975) * self.relative_error)
        return self.mean / factor, min(1.0, self.mean * factor)


def doubt(spread: Spread, with_half: Spread | None) -> str:
    """Why the populations may not have mixed, or nothing.

    Those with half the moves must pass the limit on the spread too. Were a level chosen by its own spread, it
    would be by one that is too small, and its interval would cover less often.
    """
    if math.isinf(spread.log_spread):
        return "a population found no error, or its estimate underflows"
    if spread.log_spread > MOST_LOG_SPREAD:
        return f"the populations' logarithms spread by {spread.log_spread:.2f}, over {MOST_LOG_SPREAD}"
    if spread.unmoved > MOST_UNMOVED:
        return f"{spread.unmoved:.0%} of the faults that make a set fail never moved, over {MOST_UNMOVED:.0%}"
    if with_half is None:
        return "there is no run with half the moves to compare with"
    if with_half.log_spread > MOST_LOG_SPREAD:
        return f"half the moves gave a spread of {with_half.log_spread:.2f}, over {MOST_LOG_SPREAD}"
    ratio, error = with_half.mean / spread.mean, math.hypot(spread.relative_error, with_half.relative_error)
    if abs(math.log(ratio)) > MOST_DEVIATIONS * error:
        return f"half the moves gave {ratio:.2g} times the estimate"
    if spread.unseen > MOST_UNSEEN * spread.mean:
        return f"{UNSEEN}, at a rate of {spread.unseen:.2g}"
    return ""
