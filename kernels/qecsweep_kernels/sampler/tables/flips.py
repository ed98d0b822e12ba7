"""The outputs that effects flip, as a sparse matrix over GF(2), and linear maps of it."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.sampler.compiler.signature_table import SignatureTable
from qecsweep_kernels.shots.bits import word_count
from qecsweep_kernels.shots.many_rows import in_slices, xor_by_row


def _bit_masks(positions: NDArray[np.integer]) -> NDArray[np.uint64]:
    return np.uint64(1) << (positions & 63).astype(np.uint8)


def _by_word(
    positions: NDArray[np.int32], starts: NDArray[np.integer]
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.uint64]]:
    """Each effect's end among the words and masks that hold its positions. Those of -1 are left out."""
    if not (is_recorded := positions >= 0).all():
        positions, starts = positions[is_recorded], np.append(0, is_recorded.cumsum())[starts]
    # An effect's positions ascend, so those in one word are neighbours.
    word = positions >> 6
    is_first = np.ones(len(word) + 1, np.bool_)
    is_first[1:-1] = word[1:] != word[:-1]
    is_first[starts] = True
    firsts = np.flatnonzero(is_first[:-1])
    masks = np.bitwise_or.reduceat(_bit_masks(positions), firsts)
    return is_first.cumsum(dtype=np.int32)[starts[1:]] - 1, word[firsts], masks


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
        starts = np.zeros(len(self._effects) + 1, np.int32)
        # As long as could be needed. Pages that are never written cost nothing.
        all_words, all_masks = np.empty(len(columns), np.int32), np.empty(len(columns), np.uint64)
        for rows, entries, own_starts in in_slices(self._effects.starts):
            ends, own_words, masks = _by_word(position_of.take(columns[entries]), own_starts)
            done = starts[rows.start]
            starts[1:][rows] = done + ends
            all_words[done : done + len(masks)], all_masks[done : done + len(masks)] = own_words, masks
        return starts, all_words[: starts[-1]], all_masks[: starts[-1]]

    def _mapped(self, sets: Sequence[frozenset[int]], images: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Per effect, the XOR of the images of the sets on which its parity is odd."""
        owners = np.repeat(np.arange(len(sets)), np.fromiter(map(len, sets), np.int64, len(sets)))
        members = np.fromiter(chain.from_iterable(sets), np.int64, len(owners))
        size = max(members.max(initial=0), self._effects.columns.max(initial=0)) + 1
        by_column = np.zeros((size, images.shape[1]), np.uint64)
        np.bitwise_xor.at(by_column, members, images[owners])
        return xor_by_row(by_column, self._effects.starts, self._effects.columns)
