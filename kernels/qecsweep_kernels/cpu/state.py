"""Operations on a state vector of interleaved real and imaginary parts, in blocks of four amplitudes.

A state of fewer than four amplitudes is padded with zeros.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.cpu.jit import inner
from qecsweep_kernels.cpu.lanes import (
    LANES,
    in_double,
    lane,
    load,
    parity,
    permuted,
    signed,
    store,
    with_parity,
)

State = NDArray[np.floating]


@inner
def _blocks(width: int) -> int:
    return max(1, 1 << width >> 2)


@inner
def clear_above(state: State, width: int, new_width: int) -> None:
    for index in range(np.uint64(2 << width), np.uint64(LANES * _blocks(new_width))):
        state[index] = 0


@inner
def rotate(state: State, width: int, x: int, z: int, cosine: float, sine: float) -> None:
    """An axis with an odd number of Y's mixes real parts with real ones, and any other with imaginary."""
    crosses = 1 - parity(x & z)
    shuffle, block_x, block_z = 2 * (x & 3) + crosses, x >> 2, z >> 2
    own = signed(state.dtype.type(cosine), 0)
    other = signed(state.dtype.type(sine * (2 * crosses - 1)), 2 * (z & 3) + crosses)
    if block_x == 0:
        for block in range(_blocks(width)):
            a = load(state, block)
            store(state, block, own * a + with_parity(other, block & block_z) * permuted(a, shuffle))
        return
    from_pivot = -(block_x & -block_x)
    to_second = with_parity(signed(state.dtype.type(1), 0), block_x & block_z)
    for pair in range(_blocks(width) >> 1):
        first = pair + (pair & from_pivot)
        a, b, factor = load(state, first), load(state, first ^ block_x), with_parity(other, first & block_z)
        store(state, first, own * a + factor * permuted(b, shuffle))
        store(state, first ^ block_x, own * b + factor * to_second * permuted(a, shuffle))


@inner
def branch_weights(state: State, width: int, z: int) -> tuple[float, float]:
    """Both are summed directly: as one minus the other, an impossible branch would weigh 1e-15."""
    half, signs = signed(0.5, 0), signed(0.5, 2 * (z & 3))
    zero = one = signed(0.0, 0)
    for block in range(_blocks(width)):
        a, sign = in_double(load(state, block)), with_parity(signs, block & z >> 2)
        zero, one = zero + a * a * (half + sign), one + a * a * (half - sign)
    return _sum(zero), _sum(one)


@inner
def collapse(state: State, width: int, z: int, partner: int, outcome: int, weight: float) -> None:
    scale = state.dtype.type(0.5 / math.sqrt(weight))
    half, signs = signed(scale, 0), with_parity(signed(scale, 2 * (z & 3)), outcome)
    for block in range(_blocks(width - 1)):
        a, b = load(state, block), permuted(load(state, block ^ partner >> 2), 2 * (partner & 3))
        sign = with_parity(signs, block & z >> 2)
        store(state, block, (half + sign) * a + (half - sign) * b)
    clear_above(state, width - 1, width - 1)


@inner
def expectation(state: State, width: int, x: int, z: int) -> float:
    crosses = parity(x & z)
    signs, sums = signed(1.0, 2 * (z & 3) + crosses), signed(0.0, 0)
    for block in range(_blocks(width)):
        partner = in_double(permuted(load(state, block ^ x >> 2), 2 * (x & 3) + crosses))
        sums = sums + with_parity(signs, block & z >> 2) * in_double(load(state, block)) * partner
    return float(_sum(sums))


@inner
def _sum(lanes: Any) -> float:
    value = 0.0
    for index in range(LANES):
        value += lane(lanes, index)
    return value
