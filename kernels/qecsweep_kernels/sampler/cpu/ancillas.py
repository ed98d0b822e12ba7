"""Ancillas: qubits that a rotation activates just before a measurement retires them.

The two steps are done as one on the other qubits, so the state never doubles.
"""

from typing import Any

import numpy as np
from numba import int64

from qecsweep_kernels.hardware.intrinsics import parity
from qecsweep_kernels.hardware.jit import inner, stage
from qecsweep_kernels.sampler.cpu.state import (
    State,
    first_spare,
    num_blocks,
    offset_of_like_pair,
    pivots,
    projectors,
    sine_term,
    with_constant_shuffle,
)
from qecsweep_kernels.sampler.cpu.tiles import Steps
from qecsweep_kernels.sampler.cpu.vectors import load, permuted, signed, store, with_parity
from qecsweep_kernels.sampler.tables.steps import EXPECT, KIND, MEASURE, ROTATE, WIDTH, X, Z

ANCILLA = EXPECT + 1  # the kind of such a rotation
_NARROWEST = 3  # a block holds two qubits, and the ancilla must lie outside it


def with_ancillas(steps: Steps) -> Steps:
    kinds, widths = steps[:, KIND], steps[:, WIDTH]
    activates_one = np.diff(widths - (kinds == MEASURE), prepend=0) == 1
    flips_it = steps[:, X] >> np.maximum(widths - 1, 0) == 1
    is_ancilla = (kinds == ROTATE) & activates_one & flips_it & (widths >= _NARROWEST)
    marked = steps.copy()
    marked[:-1, KIND][is_ancilla[:-1] & (kinds[1:] == MEASURE)] = ANCILLA
    return marked


@stage
def measure_ancilla(
    state: State, rotation: Any, measurement: Any, cosine: float, sine: float, outcome: int, weight: float
) -> None:
    """An amplitude with the measured parity stays, times the cosine. Any other comes from the sine's half."""
    x, z = int64(rotation[X]), int64(rotation[Z])
    partner, measured = int64(measurement[X]), int64(measurement[Z])
    own, (other, shuffle) = signed(state.dtype.type(cosine), 0), sine_term(state, x, z, sine)
    stays, moves = projectors(state, measured, outcome, weight)
    spare = first_spare(state)
    for factors in (spare, spare + 3):  # for blocks of even and odd measured parity
        store(state, factors, own * stays)
        store(state, factors + 1, with_parity(other, partner & z) * moves)
        store(state, factors + 2, with_parity(load(state, factors + 1), 1))
        stays, moves = moves, stays
    fold = (state, num_blocks(rotation[WIDTH] - 1), (x ^ partner) >> 2, z >> 2, measured >> 2, spare)
    with_constant_shuffle(_fold_blocks, fold, shuffle ^ 2 * (partner & 3))


@inner
def _fold_blocks(fold: Any, shuffle: int) -> None:
    state, blocks, x, z, measured, spare = fold
    like = offset_of_like_pair(blocks, x, z, measured)
    first, skipped = 0, pivots(x, like)
    while first < blocks:
        second = first ^ x
        own_a, to_a = _factors(state, spare + 3 * parity(first & measured), first & z)
        own_b, to_b = _factors(state, spare + 3 * parity(second & measured), second & z)
        a, b = load(state, first), load(state, second)
        c, d = load(state, first ^ like), load(state, second ^ like)
        store(state, first, own_a * a + to_a * permuted(b, shuffle))
        store(state, second, own_b * b + to_b * permuted(a, shuffle))
        store(state, first ^ like, own_a * c + to_a * permuted(d, shuffle))
        store(state, second ^ like, own_b * d + to_b * permuted(c, shuffle))
        first = (first | skipped) + 1 & ~skipped


@inner
def _factors(state: State, factors: int, sign_bits: int) -> tuple[Any, Any]:
    return load(state, factors), load(state, factors + 1 + parity(sign_bits))
