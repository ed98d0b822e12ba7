"""Operations on a state vector of interleaved real and imaginary parts, in blocks of four amplitudes.

A state of fewer than four amplitudes is padded with zeros.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.hardware.intrinsics import lowest_bit, parity
from qecsweep_kernels.hardware.jit import inner, part
from qecsweep_kernels.sampler.cpu.vectors import (
    LANES,
    in_double,
    lane,
    load,
    permuted,
    signed,
    store,
    with_parity,
)

State = NDArray[np.floating]

SPARE_BLOCKS = 6  # after the amplitudes


@inner
def num_blocks(width: int) -> int:
    return max(1, 1 << width >> 2)


@inner
def clear_above(state: State, width: int, new_width: int) -> None:
    for index in range(np.uint64(2 << width), np.uint64(LANES * num_blocks(new_width))):
        state[index] = 0


@inner
def start(state: State) -> None:
    state[0], state[1] = 1, 0
    clear_above(state, 0, 0)


@inner
def first_spare(state: State) -> int:
    return len(state) // LANES - SPARE_BLOCKS


@inner
def _set_aside(state: State, even: Any, odd: Any) -> int:
    """Returns the first of their blocks. A load is the quickest way to choose between two vectors."""
    spare: int = first_spare(state)
    store(state, spare, even)
    store(state, spare + 1, odd)
    return spare


@inner
def sine_term(state: State, x: int, z: int, sine: float) -> tuple[Any, int]:
    """The factors of the amplitudes that a rotation brings into an even block, and their shuffle.

    An axis with an odd number of Y's mixes real parts with real ones, and any other with imaginary.
    """
    crosses = 1 - parity(x & z)
    return signed(state.dtype.type(sine * (2 * crosses - 1)), 2 * (z & 3) + crosses), 2 * (x & 3) + crosses


@inner
def rotate(state: State, width: int, x: int, z: int, cosine: float, sine: float) -> None:
    other, shuffle = sine_term(state, x, z, sine)
    spare = _set_aside(state, other, with_parity(other, 1))
    turn = (state, num_blocks(width), x >> 2, z >> 2, signed(state.dtype.type(cosine), 0), spare)
    with_constant_shuffle(_rotate_blocks, turn, shuffle)


@part
def with_constant_shuffle(loop: Any, arguments: Any, shuffle: int) -> None:
    """A loop for each shuffle: without AVX-512, one that is not a constant goes through memory."""
    match shuffle:
        case 0:
            loop(arguments, 0)
        case 1:
            loop(arguments, 1)
        case 2:
            loop(arguments, 2)
        case 3:
            loop(arguments, 3)
        case 4:
            loop(arguments, 4)
        case 5:
            loop(arguments, 5)
        case 6:
            loop(arguments, 6)
        case _:
            loop(arguments, 7)


@inner
def _rotate_blocks(turn: Any, shuffle: int) -> None:
    state, blocks, x, z, own, spare = turn
    if x == 0:
        for block in range(blocks):
            a = load(state, block)
            store(state, block, own * a + load(state, spare + parity(block & z)) * permuted(a, shuffle))
        return
    like, differ = offset_of_like_pair(blocks, x, z, 0), parity(x & z)
    first, skipped = 0, pivots(x, like)
    while first < blocks:
        odd = parity(first & z)
        to_a, to_b = load(state, spare + odd), load(state, spare + (odd ^ differ))
        a, b = load(state, first), load(state, first ^ x)
        c, d = load(state, first ^ like), load(state, first ^ like ^ x)
        store(state, first, own * a + to_a * permuted(b, shuffle))
        store(state, first ^ x, own * b + to_b * permuted(a, shuffle))
        store(state, first ^ like, own * c + to_a * permuted(d, shuffle))
        store(state, first ^ like ^ x, own * d + to_b * permuted(c, shuffle))
        first = (first | skipped) + 1 & ~skipped  # the next block with 0 at those bits


@inner
def offset_of_like_pair(blocks: int, x: int, z: int, other_z: int) -> int:
    """An offset other than `x` that changes neither mask's parity, so that two pairs share their factors.

    It is 0 if there is none. A pair is then done twice, which is harmless as all loads come first.
    """
    odd = other_odd = 0  # bit n: the parity of offset n
    for bit, offsets in enumerate((0xAAAA, 0xCCCC, 0xF0F0, 0xFF00)):
        odd, other_odd = odd ^ offsets * (z >> bit & 1), other_odd ^ offsets * (other_z >> bit & 1)
    fitting = (1 << min(blocks, 16)) - 2 & ~(odd | other_odd | 1 << min(x, 16))
    return int(np.int64(lowest_bit(np.uint64(fitting | 1 << 16)))) & 15


@inner
def pivots(x: int, like: int) -> int:
    """Bits that are 0 in just one of the blocks that these offsets join."""
    pivot = x & -x
    rest = like ^ x if like & pivot else like
    return pivot | rest & -rest


@inner
def branch_weights(state: State, width: int, z: int) -> tuple[float, float]:
    """Both are summed directly: as one minus the other, an impossible branch would weigh 1e-15."""
    block_z = z >> 2
    pivot = block_z & -block_z or 1
    even = odd = signed(0.0, 0)
    for pair in range(num_blocks(width) >> 1):
        first = pair + (pair & -pivot)  # a 0 put in at the pivot
        first ^= pivot * parity(first & block_z)  # the block of the two whose parity is even
        a, b = in_double(load(state, first)), in_double(load(state, first ^ pivot))
        even, odd = even + a * a, odd + b * b
    if width <= 2:
        even = in_double(load(state, 0)) * in_double(load(state, 0))
    half, signs = signed(0.5, 0), signed(0.5, 2 * (z & 3))
    odd_signs = with_parity(signs, block_z & pivot)
    zero = _sum(even * (half + signs) + odd * (half + odd_signs))
    return zero, _sum(even * (half - signs) + odd * (half - odd_signs))


@inner
def projectors(state: State, z: int, outcome: int, weight: float) -> tuple[Any, Any]:
    """Factors that keep and normalise the amplitudes with this outcome, in an even and an odd block."""
    scale = state.dtype.type(0.5 / math.sqrt(weight))
    half, signs = signed(scale, 0), with_parity(signed(scale, 2 * (z & 3)), outcome)
    return half + signs, half - signs


@inner
def collapse(state: State, width: int, z: int, partner: int, outcome: int, weight: float) -> None:
    even, odd = projectors(state, z, outcome, weight)
    spare = _set_aside(state, even, odd)
    fold = (state, num_blocks(width - 1), partner >> 2, z >> 2, spare)
    with_constant_shuffle(_collapse_blocks, fold, 2 * (partner & 3))
    clear_above(state, width - 1, width - 1)


@inner
def _collapse_blocks(fold: Any, shuffle: int) -> None:
    state, blocks, partner, z, spare = fold
    for block in range(blocks):
        a, b, odd = load(state, block), permuted(load(state, block ^ partner), shuffle), parity(block & z)
        store(state, block, load(state, spare + odd) * a + load(state, spare + (odd ^ 1)) * b)


@inner
def expectation(state: State, width: int, x: int, z: int) -> float:
    crosses = parity(x & z)
    signs, sums = signed(1.0, 2 * (z & 3) + crosses), signed(0.0, 0)
    for block in range(num_blocks(width)):
        partner = in_double(permuted(load(state, block ^ x >> 2), 2 * (x & 3) + crosses))
        sums = sums + with_parity(signs, block & z >> 2) * in_double(load(state, block)) * partner
    return float(_sum(sums))


@inner
def _sum(vector: Any) -> float:
    value = 0.0
    for index in range(LANES):
        value += lane(vector, index)
    return value
