"""Priors of each shot's own. A cause, such as a herald or what a first pass found, makes errors likelier.

Invariant: weights are integers, so both devices give a shot the same ones. Of several causes the strongest
holds; they are not added up.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.models.table import Indices

Floats = NDArray[np.float64]

PER_NAT = 256  # the unit of the weights that stages hand to one another
DECIBELS_PER_PART = 10 / math.log(10) / PER_NAT
_UNHERALDED = 1e-18


@dataclass(frozen=True, slots=True, eq=False)
class Conditionals:
    """An entry says that a cause lowers an error to a weight."""

    causes: Indices  # ascending
    errors: Indices
    weights: Indices

    def __len__(self) -> int:
        return len(self.causes)

    def renumbered(self, causes: Indices | None = None, errors: Indices | None = None) -> "Conditionals":
        """By the new number of each. One of -1 drops its entries."""
        causes = self.causes if causes is None else causes[self.causes]
        errors = self.errors if errors is None else errors[self.errors]
        kept = np.flatnonzero((causes >= 0) & (errors >= 0))
        kept = kept[np.argsort(causes[kept], kind="stable")]
        return Conditionals(causes[kept], errors[kept], self.weights[kept])


def expanded(starts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """Every index of these ranges, and before that which range each is of."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts + counts - np.cumsum(counts))[owners]


def of_one_error(errors: Indices, other_errors: Indices) -> tuple[Indices, Indices]:
    """All pairs of places that hold the same error. `other_errors` ascends."""
    starts = np.searchsorted(other_errors, errors)
    return expanded(starts, np.searchsorted(other_errors, errors, side="right") - starts)


def distinct_pairs(lefts: Indices, rights: Indices) -> tuple[Indices, Indices, Indices]:
    """In ascending order, and which of them each given pair is."""
    keys, pairs = np.unique(lefts << 32 | rights, return_inverse=True)
    return keys >> 32, keys & (1 << 32) - 1, pairs


def unheralded_chance(others: Floats) -> float:
    """Of an error that has a herald, while that is silent. It is never as likely as three real errors."""
    return max(min(_UNHERALDED, float(others[others > 0].min(initial=1)) ** 3), float(np.finfo(float).tiny))


def log_odds(chances: Floats) -> Floats:
    """Never negative: a chance above 1/2 counts as 1/2."""
    chances = chances.clip(np.finfo(float).tiny, 0.5)
    return np.log((1 - chances) / chances)


def weights_of(chances: Floats, scale: float = PER_NAT) -> Indices:
    return np.floor(log_odds(chances) * scale + 0.5).astype(np.int64)
