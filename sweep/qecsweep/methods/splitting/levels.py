"""What a splitting point keeps in the ledger, and what it is to run next.

A *level* is the populations with one number of moves. The moves double until a level has mixed, and only the
highest level gives the estimate.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from qecsweep.scheduling.stop import StopRule
from qecsweep.scheduling.tally import Tally, error_goal
from qecsweep.statistics.populations import FEWEST_POPULATIONS, UNSEEN, Spread, doubt
from qecsweep_kernels.estimators.splitting.outcome import FEWEST_MOVES, SETS, Population

NAME = "splitting"
MOST_MOVES = 2**20
_GROWTH = 4  # of a level's populations, from one round to the next


@dataclass(frozen=True, slots=True)
class Descents:
    """What a row says about its point."""

    populations: tuple[Population, ...]


@dataclass(slots=True)
class Level:
    populations: list[Population] = field(default_factory=list)
    seconds_each: float = math.inf  # in its quickest shard, as the first on each worker also holds the pilots
    _spread: Spread | None = None

    @property
    def spread(self) -> Spread:
        if self._spread is None or self._spread.populations != len(self.populations):
            self._spread = Spread.of(self.populations)
        return self._spread


class Round(NamedTuple):
    moves: int
    populations: int


def seconds_left(tally: Tally, stop: StopRule) -> float:
    return (stop.max_seconds or math.inf) - tally.seconds


class Levels(dict[int, Level]):
    """By their moves."""

    @property
    def moves(self) -> int | None:
        """Of the level that gives the estimate."""
        return max(filter(self.spread, self), default=None)

    def spread(self, moves: int) -> Spread | None:
        level = self.get(moves)
        return level.spread if level and len(level.populations) >= FEWEST_POPULATIONS else None

    def doubt(self) -> str:
        if self.moves is None:
            return f"fewer than {FEWEST_POPULATIONS} populations have finished"
        return doubt(self[self.moves].spread, self.spread(self.moves // 2))

    def rate(self) -> tuple[float, float, float]:
        """The estimate and its interval. Unmixed populations say nothing."""
        if self.moves is None or self.doubt():
            return math.nan, 0.0, 1.0
        spread = self[self.moves].spread
        return spread.mean, *spread.interval()

    def precision_reached(self, stop: StopRule) -> float:
        """As a share of the populations that the rule needs."""
        if self.moves is None or self.doubt() or not (goal := error_goal(stop)):
            return 0.0
        return 1 / max(1, goal * self[self.moves].spread.relative_error ** 2)

    def next_round(self, tally: Tally, stop: StopRule) -> Round | None:
        """None ends the point: it is precise enough, or its budget has no room for a round that helps."""
        if (seconds := seconds_left(tally, stop)) <= 0:
            return None
        if (moves := self.moves) is None:
            # Until one has been timed, any shard may take all the seconds, so only one goes out.
            return Round(FEWEST_MOVES, 1) if stop.max_seconds and not self else self._filling(FEWEST_MOVES)
        if (reached := self.precision_reached(stop)) == 1 or UNSEEN in self.doubt():
            return None
        level, count = self[moves], len(self[moves].populations)
        affordable = min(
            ((stop.max_shots or math.inf) - tally.counts.shots) / (SETS * moves),
            seconds / max(level.seconds_each, 1e-9),
        )
        if self.doubt():
            doubled = self._filling(2 * moves)
            return doubled if 2 * doubled.populations <= affordable and moves < MOST_MOVES else None
        if affordable < 1:
            return None
        wanted = max(math.ceil(count / max(reached, 1 / _GROWTH)) - count, FEWEST_POPULATIONS)
        return Round(moves, int(min(wanted, affordable)))

    def _filling(self, moves: int) -> Round:
        return Round(moves, FEWEST_POPULATIONS - len(self.get(moves, Level()).populations))
