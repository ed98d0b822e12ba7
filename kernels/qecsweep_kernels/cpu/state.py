"""Operations on a state vector of interleaved real and imaginary parts, in blocks of four amplitudes.

A state of fewer than four amplitudes is padded with zeros.
"""

import math

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.cpu.jit import inner
from qecsweep_kernels.cpu.lanes import LANES, in_double, lane, load, parity, permuted, signed, store

State = NDArray[np.floating]


@inner
def _blocks(width: int) -> int:
    return max(1, 1 << width >> 2)


@inner
def clear_above(state: State, width: int, new_width: int) -> None:
    for index in range(2 << width, LANES * _blocks(new_width)):
        state[index] = 0


@inner
def rotate(state: State, width: int, x: int, z: int, cosine: float, sine: float) -> None:
    """An axis with an odd number of Y's mixes real with real parts, and any other real with imaginary ones."""
    crosses = 1 - parity(x & z)
    shuffle, block_x, block_z = 2 * (x & 3) + crosses, x >> 2, z >> 2
    own = signed(state.dtype.type(cosine), 0)
    even = signed(state.dtype.type(sine if crosses else -sine), 2 * (z & 3) + crosses)
    odd = signed(state.dtype.type(0), 0) - even
    if block_x == 0:
        for block in range(_blocks(width)):
            a = load(state, block)
            store(state, block, own * a + (odd if parity(block & block_z) else even) * permuted(a, shuffle))
        return
    from_pivot = -(block_x & -block_x)
    for pair in range(_blocks(width) >> 1):
        first = pair + (pair & from_pivot)
        second = first ^ block_x
        a, b = load(state, first), load(state, second)
        store(state, first, own * a + (odd if parity(first & block_z) else even) * permuted(b, shuffle))
        store(state, second, own * b + (odd if parity(second & block_z) else even) * permuted(a, shuffle))


@inner
def branch_weights(state: State, width: int, z: int) -> tuple[float, float]:
    """Both are summed directly: as one minus the other, an impossible branch would weigh 1e-15."""
    nothing = even = odd = signed(0.0, 0)
    for block in range(_blocks(width)):
        a = in_double(load(state, block))
        is_odd = parity(block & z >> 2)
        even = even + (nothing if is_odd else a * a)
        odd = odd + (a * a if is_odd else nothing)
    zero = one = 0.0
    for index in range(LANES):
        flips = parity(index >> 1 & z)
        zero += lane(odd if flips else even, index)
        one += lane(even if flips else odd, index)
    return zero, one


@inner
def collapse(state: State, width: int, z: int, partner: int, outcome: int, weight: float) -> None:
    half = state.dtype.type(0.5 / math.sqrt(weight))
    even = signed(half, 0) + signed(half, 2 * (z & 3))
    odd = signed(half, 0) - signed(half, 2 * (z & 3))
    for block in range(_blocks(width - 1)):
        a, b = load(state, block), permuted(load(state, block ^ partner >> 2), 2 * (partner & 3))
        store(state, block, even * a + odd * b if parity(block & z >> 2) == outcome else odd * a + even * b)
    clear_above(state, width - 1, width - 1)


@inner
def expectation(state: State, width: int, x: int, z: int) -> float:
    crosses = parity(x & z)
    even, odd = signed(1.0, 2 * (z & 3) + crosses), signed(-1.0, 2 * (z & 3) + crosses)
    sums = signed(0.0, 0)
    for block in range(_blocks(width)):
        partner = permuted(load(state, block ^ x >> 2), 2 * (x & 3) + crosses)
        sums = sums + (odd if parity(block & z >> 2) else even) * in_double(load(state, block)) * in_double(
            partner
        )
    value = 0.0
    for index in range(LANES):
        value += lane(sums, index)
    return value
