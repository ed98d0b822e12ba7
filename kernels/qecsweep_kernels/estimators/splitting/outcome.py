"""What the driver knows of populations. It imports no kernel."""

from dataclasses import dataclass

SETS = 512  # in a population. Each move of each is one decoded shot.
FEWEST_MOVES = 64


@dataclass(frozen=True, slots=True)
class Population:
    """At the bottom of the ladder. One that was left with no failing set has zeros."""

    estimate: float
    accepted: float  # the share of its moves
    ancestors: int  # the sets at the top that still have descendants
    unmoved: float  # of the faults that make a set fail, the share that has been there since the top
    unseen: float = 0.0  # the rate of the failing sets that a search found, and the top has too rarely
