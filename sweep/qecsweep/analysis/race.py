"""The search for the best design: which can still win, and how many shots those get next.

Invariant: a step depends on the counts alone, so a search resumes from any folder. A design is out only while
another clearly beats it. The 5% is divided among the best one's rivals and among all rounds.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qecsweep.statistics.comparisons import Rates, least_ratios, pair_tail
from qecsweep.statistics.intervals import LEVEL, tail_bounds

_GROWTH = 1.5  # of the shots, from round to round
_MOST_ROUNDS = 64  # which is past 1e14 shots

Integers = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Heat:
    contenders: Integers  # the designs that can still win, the leader first
    is_settled: bool  # none of them can beat the leader by more than the precision


def heat_of(errors: Integers, kept: Integers, precision: float) -> Heat:
    count = len(errors)
    # Never bolder than `compare`, so that its table shows the same winner.
    tail = min(pair_tail(count), (1 - LEVEL) / max(count - 1, 1) / _MOST_ROUNDS)
    rates = Rates(errors / np.maximum(kept, 1), *tail_bounds(errors, kept, tail))
    least = least_ratios(rates)
    order = np.lexsort((rates.high, rates.rate, kept == 0))
    leader, *rivals = contenders = order[~(least[order] > 1).any(axis=1)]
    return Heat(contenders, bool((least[rivals, leader] * (1 + precision) >= 1).all()))


def next_shots(shots: int, first: int) -> int:
    """The least of the rounds' totals that is above these shots."""
    total = first
    while total <= shots:
        total = math.ceil(total * _GROWTH)
    return total
