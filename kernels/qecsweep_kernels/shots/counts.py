"""The tally of a range of shots. Tallies of disjoint ranges add."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from itertools import zip_longest
from typing import NamedTuple, TypeVar

Number = TypeVar("Number", int, float)


def _added(left: tuple[Number, ...], right: tuple[Number, ...]) -> tuple[Number, ...]:
    return tuple(a + b for a, b in zip_longest(left, right, fillvalue=0))


def _merged(left: Mapping[str, int], right: Mapping[str, int]) -> dict[str, int]:
    return dict(Counter(left) + Counter(right)) if left or right else {}


@dataclass(frozen=True, slots=True)
class Counts:
    """`shots` counts attempts. Every field after `discards` is over kept shots."""

    shots: int = 0
    discards: int = 0
    errors: int = 0
    observable_errors: tuple[int, ...] = ()  # per observable, scored or not
    custom_counts: Mapping[str, int] = field(default_factory=dict)  # such as the histogram of gaps
    exp_val_sum: tuple[float, ...] = ()  # per EXP_VAL
    exp_val_square_sum: tuple[float, ...] = ()

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            shots=self.shots + other.shots,
            discards=self.discards + other.discards,
            errors=self.errors + other.errors,
            observable_errors=_added(self.observable_errors, other.observable_errors),
            custom_counts=_merged(self.custom_counts, other.custom_counts),
            exp_val_sum=_added(self.exp_val_sum, other.exp_val_sum),
            exp_val_square_sum=_added(self.exp_val_square_sum, other.exp_val_square_sum),
        )


@dataclass(frozen=True, slots=True)
class Disagreements:
    """The errors of a decoder and another on the same shots."""

    shots: int = 0
    both: int = 0
    only_own: int = 0
    only_other: int = 0
    split: int = 0  # shots that one of them discarded and the other kept

    def __add__(self, other: "Disagreements") -> "Disagreements":
        return Disagreements(*_added(astuple(self), astuple(other)))


class Together(NamedTuple):
    """What one of several decoders gets of shots that were read once."""

    counts: Counts
    seconds: float  # of its scoring
    disagreements: Mapping[int, Disagreements] = {}  # with each other decoder, by its place among them
