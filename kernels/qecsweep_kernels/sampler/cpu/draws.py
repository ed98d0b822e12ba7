"""A shot's random draws, numbered as tables/streams.py says."""

from typing import Any

from numpy import uint32, uint64

from qecsweep_kernels.hardware.intrinsics import rarely, unhoisted
from qecsweep_kernels.hardware.jit import inner

Word = Any  # a uint64 in compiled code
Block = tuple[Word, Word, Word, Word]  # each holds 32 bits

HALF = uint64(32)
_LOW = uint64(0xFFFFFFFF)
_HIGHEST_DRAW = uint64(2**64 - 2)


@inner
def philox(key: Word, shot: Word, stream: int, block: int) -> Block:
    k0, k1 = key & _LOW, key >> HALF
    c0, c1, c2, c3 = shot & _LOW, shot >> HALF, uint64(uint32(stream)), uint64(uint32(block))
    for _ in range(10):
        first, second = c0 * uint64(0xD2511F53), c2 * uint64(0xCD9E8D57)
        c0, c1, c2, c3 = second >> HALF ^ c1 ^ k0, second & _LOW, first >> HALF ^ c3 ^ k1, first & _LOW
        k0, k1 = k0 + uint64(0x9E3779B9) & _LOW, k1 + uint64(0xBB67AE85) & _LOW
    return c0, c1, c2, c3


@inner
def philox_words(key: Word, shot: Word, stream: int, number: int) -> tuple[Word, Word]:
    """The same block as two words of 64 bits."""
    block = philox(key, shot, stream, number)
    return block[0] | block[1] << HALF, block[2] | block[3] << HALF


@inner
def top_half(key: Word, shot: Word, stream: int, number: int) -> Word:
    block = philox(unhoisted(key), unhoisted(shot), stream, number >> 2)
    return (block[3] if number & 1 else block[2]) if number & 2 else (block[1] if number & 1 else block[0])


@inner
def completed(top: Word, key: Word, shot: Word, stream: int, number: int) -> Word:
    return min(top << HALF | top_half(key, shot, stream + 1, number), _HIGHEST_DRAW)


@inner
def is_below(threshold: Word, top: Word, key: Word, shot: Word, stream: int, number: int) -> Any:
    if rarely(top == threshold >> HALF):
        return completed(top, key, shot, stream, number) < threshold
    return top < threshold >> HALF
