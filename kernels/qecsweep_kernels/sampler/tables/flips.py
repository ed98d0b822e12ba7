"""The outputs that effects flip, as a sparse matrix over GF(2), and linear maps of it."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.sampler.compiler.signature_table import SignatureTable, xor_by_row
from qecsweep_kernels.shots.bits import word_count


def _bit_masks(positions: NDArray[np.integer]) -> NDArray[np.uint64]:
    return np.uint64(1) << (positions & 63).astype(np.uint8)


class Flips:
    def __init__(self, effects: SignatureTable) -> None:
        self._effects = effects

    def parities(self, sets: Sequence[frozenset[int]]) -> NDArray[np.uint64]:
        """Per effect, its parity on each set of columns, packed into at least one word."""
        positions = np.arange(len(sets))
        images = np.zeros((len(sets), word_count(max(1, len(sets)))), np.uint64)
        images[positions, positions // 64] = _bit_masks(positions)
        return self._mapped(sets, images)

    def hashed(self, sets: Sequence[frozenset[int]], words: int) -> NDArray[np.uint64]:
        """A fixed random linear map of those parities."""
        images = np.random.default_rng(words).integers(1 << 64, size=(len(sets), words), dtype=np.uint64)
        return self._mapped(sets, images)

    def record_bits(
        self, first_columns: Sequence[int], sizes: Sequence[int]
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.uint64]]:
        """Starts, words and masks of each effect in a row made of these ranges of columns, word-aligned."""
        columns = self._effects.columns
        position_of = np.full(columns.max(initial=0) + 1, -1, np.int32)
        words = 0
        for first, size in zip(first_columns, sizes, strict=True):
            inside = position_of[first : first + size]
            inside[:] = 64 * words + np.arange(len(inside))
            words += word_count(size)
        positions, starts = position_of[columns], self._effects.starts
        if not (is_recorded := positions >= 0).all():
            positions, starts = positions[is_recorded], np.append(0, is_recorded.cumsum())[starts]
        # An effect's positions ascend, so those in one word are neighbours.
        word = positions >> 6
        is_first = np.ones(len(word) + 1, np.bool_)
        is_first[1:-1] = word[1:] != word[:-1]
        is_first[starts] = True
        firsts = np.flatnonzero(is_first[:-1])
        masks = np.bitwise_or.reduceat(_bit_masks(positions), firsts)
        return is_first.cumsum(dtype=np.int32)[starts] - 1, word[firsts], masks

    def _mapped(self, sets: Sequence[frozenset[int]], images: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Per effect, the XOR of the images of the sets on which its parity is odd."""
        owners = np.repeat(np.arange(len(sets)), np.fromiter(map(len, sets), np.int64, len(sets)))
        members = np.fromiter(chain.from_iterable(sets), np.int64, len(owners))
        size = max(members.max(initial=0), self._effects.columns.max(initial=0)) + 1
        by_column = np.zeros((size, images.shape[1]), np.uint64)
        np.bitwise_xor.at(by_column, members, images[owners])
        return xor_by_row(by_column, self._effects.starts, self._effects.columns)
