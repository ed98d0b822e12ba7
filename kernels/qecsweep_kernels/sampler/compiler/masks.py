"""Python's integers as sets, and as vectors over GF(2)."""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_, xor


def bits(mask: int) -> Iterator[int]:
    """The positions of the set bits, ascending."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def lowest_bit(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def parity(mask: int) -> int:
    return mask.bit_count() & 1


def xor_all(masks: Iterable[int]) -> int:
    return reduce(xor, masks, 0)


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)
