"""The sets of detectors whose parities tell a model's rates, and the linear map from those to the rates.

An error of chance p has the *strength* x = -log(1 - 2p). For a set T, y(T) = -log mean (-1)^(parity of T) is
the sum of the strengths of the errors that flip T an odd number of times. An alternating sum of y over the
subsets of an error leaves the strengths of just the errors that contain it. So strengths follow one from
another, from the largest errors down.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from qecsweep_kernels.decoders.models.conditionals import Floats
from qecsweep_kernels.decoders.models.table import Indices
from qecsweep_kernels.errors import InputError

MAX_SUBSETS = 10**8  # of all errors together, with repeats


@dataclass(frozen=True, slots=True)
class DetectorSets:
    """In an order in which a set is the last one that is smaller by one, and one more detector."""

    sizes: Indices
    last_detectors: Indices

    def __len__(self) -> int:
        return len(self.sizes)


@dataclass(frozen=True, slots=True)
class Equations:
    sets: DetectorSets
    sums: csr_array  # from y, to the strength of all errors that contain each error
    steps: list[tuple[Indices, csr_array]]  # errors of one size, and the larger ones that contain each

    def strengths(self, by_set: Floats) -> Floats:
        found: Floats = self.sums @ by_set
        for errors, containing in self.steps:
            found[errors] -= containing @ found
        return found


def check_size(errors: csr_array) -> None:
    degrees = np.diff(errors.indptr)
    if (count := np.exp2(degrees.clip(max=99)).sum()) > MAX_SUBSETS:
        raise InputError(
            f"The errors flip up to {degrees.max()} detectors, and have {count:.2g} subsets of them. "
            f"Learning counts at most {MAX_SUBSETS:.0g}. Use fewer rounds, or sparser detectors."
        )


def equations_of(errors: csr_array) -> Equations:
    """`errors` has a row of ascending detectors for each error. No row is empty, and no two are equal."""
    check_size(errors)
    count, degrees = errors.shape[0], np.diff(errors.indptr)
    groups = [np.flatnonzero(degrees == degree) for degree in np.unique(degrees)[::-1]]
    members = [errors[rows].indices.reshape(len(rows), -1) for rows in groups]
    sets, subsets = _numbered_subsets(members, errors.shape[1])
    error_of_set = np.full(len(sets), -1)
    for rows, own in zip(groups, subsets, strict=True):
        error_of_set[own[:, -1]] = rows

    terms, inside = [], []
    for rows, own in zip(groups, subsets, strict=True):
        masks = np.arange(1, own.shape[1] + 1)
        factors = np.where(np.bitwise_count(masks) % 2, 2.0, -2.0) / (len(masks) + 1)
        terms.append((np.tile(factors, len(rows)), rows.repeat(len(masks)), own.ravel()))
        larger, place = np.nonzero(error_of_set[own[:, :-1]] >= 0)
        inside.append((error_of_set[own[larger, place]], rows[larger]))
    factors, rows, columns = map(np.concatenate, zip(*terms, strict=True))
    smaller, larger = map(np.concatenate, zip(*inside, strict=True))
    containing = csr_array((np.ones(len(larger)), (smaller, larger)), shape=(count, count))
    sums = csr_array((factors, (rows, columns)), shape=(count, len(sets)))
    return Equations(sets, sums, [(rows, containing[rows]) for rows in groups])


def _numbered_subsets(members: list[Indices], detectors: int) -> tuple[DetectorSets, list[Indices]]:
    """For each error, column m - 1 has the number of the subset that the bits of m choose."""
    numbers = [np.zeros((len(own), 1 << own.shape[1]), np.int64) for own in members]
    levels: list[tuple[Indices, Indices]] = []  # by size: each set's parent in the level above, and its last
    for size in range(1, members[0].shape[1] + 1):
        masks = [np.flatnonzero(np.bitwise_count(np.arange(own.shape[1])) == size) for own in numbers]
        keys = []
        for own, chosen, flipped in zip(numbers, masks, members, strict=True):
            top = np.log2(chosen).astype(np.int64)
            keys.append(own[:, chosen ^ 1 << top] * detectors + flipped[:, top])
        distinct, which = np.unique(np.concatenate([key.ravel() for key in keys]), return_inverse=True)
        parts = np.split(which, np.cumsum([key.size for key in keys])[:-1])
        for own, chosen, part in zip(numbers, masks, parts, strict=True):
            own[:, chosen] = part.reshape(len(own), len(chosen))
        levels.append((distinct // detectors, distinct % detectors))

    places = _depth_first([parents for parents, _ in levels])
    sizes, lasts = np.zeros((2, sum(map(len, places))), np.int64)
    for size, (place, (_, last)) in enumerate(zip(places, levels, strict=True), 1):
        sizes[place], lasts[place] = size, last
    starts, every = np.cumsum([0, 0, *map(len, places)]), np.concatenate(places)
    subsets = [every[own[:, 1:] + starts[np.bitwise_count(np.arange(1, own.shape[1]))]] for own in numbers]
    return DetectorSets(sizes, lasts), subsets


def _depth_first(parents: list[Indices]) -> list[Indices]:
    """The place of each node of a tree, by level. A level's parents ascend."""
    spans = [np.ones(len(level), np.int64) for level in parents]
    for depth in range(len(parents) - 1, 0, -1):
        np.add.at(spans[depth - 1], parents[depth], spans[depth])
    places = [np.full(1, -1)]
    for level, span in zip(parents, spans, strict=True):
        before = np.cumsum(span) - span
        places.append(places[-1][level] + 1 + before - before[np.searchsorted(level, level)])
    return places[1:]
