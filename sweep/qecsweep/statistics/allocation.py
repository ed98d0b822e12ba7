"""What the pilot shots say: how precise a stratified point is, and which strata need more shots."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qecsweep.statistics.intervals import Floats
from qecsweep.statistics.strata import Strata

_FIRST_ROUND = 4096
_LEAST_SHOTS = 10  # of a stratum in a round
_UNRESOLVED = 0.4  # above this relative error, rounds grow fast


@dataclass(frozen=True, slots=True)
class _Forecast:
    """Rows are for errors and for correct shots, and entries for strata. Enumerated ones have no variance."""

    chances: Floats
    unenumerated: Floats  # the chance, or 0
    seen: Floats  # per attempt
    hoped: Floats  # the same, had each stratum shown one more
    variances: Floats  # of one shot, likewise with one more

    @staticmethod
    def of(strata: Strata, count: int) -> "_Forecast":
        chances = strata.chances(count)
        exact, pilot = strata.columns("exact", count), strata.columns("pilot", count)
        unenumerated, known = chances * ~exact.present, exact.sums @ chances
        seen = known + pilot.sums / np.maximum(pilot.shots, 1) @ unenumerated
        means = (pilot.sums + 1) / (pilot.shots + 2)
        variances = np.maximum((pilot.squares + pilot.heaviest**2) / (pilot.shots + 2) - means**2, 0)
        return _Forecast(chances, unenumerated, seen, known + means @ unenumerated, variances)


def relative_error(strata: Strata) -> float:
    """The standard error that the pilot shots predict for the estimate, over the error rate."""
    count = strata.extent()
    outlook, shots = _Forecast.of(strata, count), strata.columns("estimate", count).shots
    weights = outlook.unenumerated
    unknown = weights[shots == 0].sum() + strata.chance_from(count)
    variances = outlook.variances @ np.where(shots > 0, weights**2 / np.maximum(shots, 1), 0) + unknown**2
    if not variances.any():
        return 0.0
    return math.sqrt(_sensitivities(outlook.seen) @ variances) if outlook.seen[0] else math.inf


def next_round(points: Sequence[Strata], so_far: Mapping[int, int]) -> dict[int, int]:
    """More shots by stratum, for points that share them. The least precise points count most."""
    count = max(math.ceil(p.mean_faults + 12 * math.sqrt(p.mean_faults)) + 40 for p in points)
    shots = np.array([so_far.get(stratum, 0) for stratum in range(count)], float)
    outlooks = [_Forecast.of(point, count) for point in points]
    # [point, stratum]: the relative variance of the error rate, were the stratum to get one shot.
    needs = np.array([_sensitivities(o.hoped) @ o.variances * o.unenumerated**2 for o in outlooks])
    errors = np.sqrt(needs @ (1 / np.maximum(shots, 1)))
    total = max(_FIRST_ROUND, shots.sum() * (3 if errors.max() > _UNRESOLVED else 0.5))
    # Neyman's allocation, with a shot's cost growing with its faults.
    scores = np.sqrt(errors**2 @ needs / (np.arange(count) + 2))
    if not scores.any():
        return {0: int(total)}
    wanted = np.maximum(scores / scores.sum() * (shots.sum() + total) - shots, 0)
    # A stratum waits until it is due enough for a shard.
    wanted[(wanted < np.maximum(shots / 4, _LEAST_SHOTS)) & (wanted < wanted.max())] = 0
    return {int(stratum): int(wanted[stratum] / wanted.sum() * total) for stratum in np.flatnonzero(wanted)}


def _sensitivities(fractions: Floats) -> Floats:
    """What the variances of the errors and of the correct shots add to the rate's relative variance."""
    errors, correct = fractions
    if errors < 1e-150:
        return np.zeros(2)
    return np.array([(correct / errors / (errors + correct)) ** 2, (errors + correct) ** -2])
