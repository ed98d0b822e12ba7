"""What a stratified point keeps in the ledger, and how far that has come toward a stop rule."""

from dataclasses import dataclass

from qecsweep.methods.interface import Stored
from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally, error_goal
from qecsweep.statistics.allocation import relative_error
from qecsweep.statistics.strata import Strata
from qecsweep_kernels.estimators.stratified.weights import Weights

NAME = "stratified"
EXACT_SEED = "exact"  # of an enumerated stratum, which is the same under every seed
FIRST_PILOT_SHOT = 2**62


@dataclass(frozen=True, slots=True)
class Weighing:
    """What a row says about its point."""

    sampled_as: str  # the point whose probabilities the shots were drawn with
    mean_faults: float
    weights: Weights
    failing_shots: tuple[int, ...]


def strata_of(ledger: Stored, point_id: str) -> Strata:
    return ledger.evidence.get(point_id) or Strata()


def progress(tally: Tally, strata: Strata, stop: StopRule) -> float:
    """From 0 to 1. The errors that count are those with which direct sampling would be as precise."""
    spent = tally.progress(StopRule(max_shots=stop.max_shots, max_seconds=stop.max_seconds))
    if (goal := error_goal(stop)) and tally.counts.shots:
        variance = relative_error(strata) ** 2
        if variance <= 1:  # less than one error's worth foretells nothing
            return max(spent, 1 / max(1, goal * variance))
    return spent
