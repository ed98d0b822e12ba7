"""Hashing and numbering the millions of rows of a long circuit's tables, with few large temporaries."""

from collections.abc import Iterator
from functools import reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.shots.bits import Words

ROWS_AT_ONCE = 1 << 15
_MIXER = 0x9E3779B97F4A7C15


def numbered(fingerprints: Words) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
    """Whether each row is the first of its value, and the value's number by first appearance.

    Sorting would take several times as long. The first to land in a slot of a hash table settles all that
    equal it, and the others try again with another hash.
    """
    firsts = np.empty(len(fingerprints), np.int32)
    pending = np.arange(len(fingerprints), dtype=np.int32)
    left, multiplier = fingerprints, _MIXER
    while len(pending):
        bits = len(pending).bit_length()
        slots = (left[:, 0] * np.uint64(multiplier) >> np.uint64(64 - bits)).view(np.int64)
        table = np.full(1 << bits, len(firsts), np.int32)
        np.minimum.at(table, slots, pending)
        firsts[pending] = winners = table[slots]
        differences = fingerprints.take(winners, axis=0) ^ left
        unsettled = np.flatnonzero(reduce(or_, differences.T))
        pending, left = pending[unsettled], left.take(unsettled, axis=0)
        multiplier = multiplier * _MIXER % 2**64
    is_first = firsts == np.arange(len(firsts), dtype=np.int32)
    return is_first, is_first.cumsum(dtype=np.int32)[firsts] - 1


def xor_by_row(images: Words, starts: NDArray[np.integer], members: NDArray[np.integer]) -> Words:
    """For each row of a sparse matrix, the XOR of the images of its members."""
    result = np.zeros((len(starts) - 1, images.shape[1]), np.uint64)
    for word in np.flatnonzero(images.any(axis=0)):
        image = np.ascontiguousarray(images[:, word])
        for rows, entries, own_starts in in_slices(starts):
            running = np.zeros(own_starts[-1] + 1, np.uint64)
            np.bitwise_xor.accumulate(image.take(members[entries]), out=running[1:])
            at_starts = running.take(own_starts)
            result[rows, word] = at_starts[1:] ^ at_starts[:-1]
    return result


def in_slices(starts: NDArray[np.integer]) -> Iterator[tuple[slice, slice, NDArray[np.integer]]]:
    """Some rows of a sparse matrix, their entries, and their starts among those. They fit the cache."""
    for first in range(0, len(starts) - 1, ROWS_AT_ONCE):
        own = starts[first : first + ROWS_AT_ONCE + 1]
        yield slice(first, first + len(own) - 1), slice(own[0], own[-1]), own - own[0]
