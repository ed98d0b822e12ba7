"""Rows of bits packed as in `Records`: bit i is bit i % 64 of uint64 word i // 64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.shots.records import DeviceArray

Words = NDArray[np.uint64]


def word_count(bits: int) -> int:
    return -(-bits // 64)


def bytes_to_words(packed: NDArray[np.uint8], words: int) -> Words:
    padded = np.zeros((*packed.shape[:-1], 8 * words), np.uint8)
    padded[..., : packed.shape[-1]] = packed
    return padded.view(np.uint64)


def pack(bits: NDArray[np.bool_]) -> Words:
    """Pack the last axis."""
    return bytes_to_words(np.packbits(bits, axis=-1, bitorder="little"), word_count(bits.shape[-1]))


def bit_column(rows: DeviceArray, index: int) -> DeviceArray:
    """Bit `index` of each row, as uint64."""
    return (rows[:, index // 64] >> np.uint64(index % 64)) & np.uint64(1)


def bit_range(rows: DeviceArray, start: int, count: int, xp: Any) -> DeviceArray:
    """So many bits of each row, moved to its start. Those past its end are 0."""
    (first, shift), words = divmod(start, 64), word_count(count)
    taken = xp.zeros((len(rows), words), np.uint64)
    low, high = rows[:, first : first + words], rows[:, first + 1 : first + 1 + words]
    taken[:, : low.shape[1]] = low >> np.uint64(shift)
    if shift:
        taken[:, : high.shape[1]] |= high << np.uint64(64 - shift)
    taken[:, count // 64 :] &= np.uint64(2 ** (count % 64) - 1)
    return taken


def odd_bits(rows: DeviceArray, groups: int, count: int, xp: Any) -> DeviceArray:
    """As bools, the first `count` bits of the XOR of each of so many equal runs of rows.

    CuPy cannot reduce by XOR, so each bit is summed, along memory.
    """
    if len(rows) == groups:
        return from_words(rows, count, False, xp)
    indices = np.arange(count)
    bits = rows.T[xp.asarray(indices // 64)] >> xp.asarray(indices[:, None] % 64, np.uint64)
    return (bits.reshape(count, groups, len(rows) // groups).sum(axis=2) & np.uint64(1) != 0).T


def bit_indices(row: Words) -> list[int]:
    return np.flatnonzero(np.unpackbits(np.ascontiguousarray(row).view(np.uint8), bitorder="little")).tolist()


def to_words(rows: DeviceArray, bit_packed: bool, xp: Any) -> DeviceArray:
    """From a row of bools for each shot, or of bytes as Stim packs them."""
    per_word = 8 if bit_packed else 64
    padded = xp.zeros((len(rows), -(-rows.shape[1] // per_word) * per_word), np.uint8)
    padded[:, : rows.shape[1]] = rows
    packed = padded if bit_packed else xp.packbits(padded.ravel(), bitorder="little")
    return packed.ravel().view(np.uint64).reshape(len(rows), padded.shape[1] // per_word)


def from_words(words: DeviceArray, count: int, bit_packed: bool, xp: Any) -> DeviceArray:
    """The first `count` bits of each row, as contiguous bools, or bytes as Stim packs them."""
    flat = xp.ascontiguousarray(words).ravel().view(np.uint8)
    if bit_packed:
        packed = flat.reshape(len(words), 8 * words.shape[1])[:, : -(-count // 8)].copy()
        if count % 8:
            packed[:, -1] &= np.uint8(2 ** (count % 8) - 1)
        return packed
    if xp is np:  # only NumPy can unpack along an axis, which spares a copy
        rows = flat.reshape(len(words), 8 * words.shape[1])
        return np.unpackbits(rows, axis=1, count=count, bitorder="little").view(np.bool_)
    bits = xp.unpackbits(flat, bitorder="little").reshape(len(words), 64 * words.shape[1])
    return xp.ascontiguousarray(bits[:, :count]).view(np.bool_)


def transposed(rows: DeviceArray, xp: Any) -> DeviceArray:
    """Bit j of row i becomes bit i of row j. Rows of zeros fill the last 64."""
    blocks, words = word_count(len(rows)), rows.shape[1]
    padded = xp.zeros((64 * blocks, words), np.uint64)
    padded[: len(rows)] = rows
    # Each 64 x 64 square swaps its off-diagonal halves, then quarters, and so on. The squares lie along the
    # last axis, which makes NumPy's inner loops long.
    squares = xp.ascontiguousarray(padded.reshape(blocks, 64, words).transpose(1, 2, 0))
    for span in (32, 16, 8, 4, 2, 1):
        halves = squares.reshape(32 // span, 2, span * words * blocks)
        low, high = halves[:, 0], halves[:, 1]
        swapped = low >> np.uint64(span)
        swapped ^= high
        swapped &= np.uint64((2**64 - 1) // (2**span + 1))
        high ^= swapped
        swapped <<= np.uint64(span)
        low ^= swapped
    return xp.ascontiguousarray(squares.transpose(1, 0, 2)).reshape(64 * words, blocks)
