"""Tiles: the pieces of a wide state that a run of rotations never leaves, small enough for a core's cache.

The X masks of a run span a subspace of the indices, and each coset of it is a tile. A tile is copied out,
takes the whole run, and is copied back, so the state crosses the memory bus only once for all of them.
"""

from itertools import accumulate
from operator import xor

import numpy as np
from numba import int64
from numpy.typing import NDArray

from qecsweep_kernels.hardware.intrinsics import lowest_bit
from qecsweep_kernels.hardware.jit import inner
from qecsweep_kernels.sampler.cpu.state import State
from qecsweep_kernels.sampler.cpu.vectors import load, store
from qecsweep_kernels.sampler.tables.steps import END, KIND, ROTATE, WIDTH, X, Z

TILE_QUBITS = 14
TILE_SIZE = 2 << TILE_QUBITS  # it lies between the amplitudes and the spare blocks
TILED_FROM = 17  # a narrower state stays in the cache
_ADJACENT_QUBITS = 6  # in every tile, so that copies are of whole cache lines in a row
_SHORTEST_RUN = 3  # that pays for the copies

# Further columns of a run's first step: where it ends, or 0, then the strides of `copy_tile`.
RUN_END, FIRST_STRIDE = END + 1, END + 2

Steps = NDArray[np.int32]


def tiled(steps: Steps) -> Steps:
    """The steps, with the masks of each run in a basis whose low qubits are those of its tiles."""
    widest = int(steps[:, WIDTH].max(initial=0))
    result = np.pad(steps, ((0, 0), (0, 1 + widest * (widest >= TILED_FROM))))
    first = 0
    while first < len(steps):
        end, basis = _run_from(steps, first)
        if end - first >= _SHORTEST_RUN:
            _change_basis(result[first:end], basis)
            result[first, RUN_END] = end
        first = max(end, first + 1)
    return result


def _run_from(steps: Steps, first: int) -> tuple[int, dict[int, int]]:
    """Its end, and a basis of its X masks by pivot bit. No vector has the pivot of another."""
    end, width = first, steps[first, WIDTH]
    basis = {1 << qubit: 1 << qubit for qubit in range(_ADJACENT_QUBITS)}
    while end < len(steps) and steps[end, KIND] == ROTATE and steps[end, WIDTH] == width >= TILED_FROM:
        rest = int(steps[end, X])
        for pivot, vector in basis.items():
            rest ^= vector if rest & pivot else 0
        if rest:
            if len(basis) == TILE_QUBITS:
                break
            new = rest & -rest
            basis = {pivot: vector ^ rest if vector & new else vector for pivot, vector in basis.items()}
            basis[new] = rest
        end += 1
    return end, basis


def _change_basis(run: Steps, basis: dict[int, int]) -> None:
    others = [1 << qubit for qubit in range(run[0, WIDTH]) if 1 << qubit not in basis]
    vectors = [*basis.values(), *others]
    for step in run:
        x, z = int(step[X]), int(step[Z])
        step[X] = sum(bool(x & pivot) << qubit for qubit, pivot in enumerate(basis))
        step[Z] = sum(((z & vector).bit_count() & 1) << qubit for qubit, vector in enumerate(vectors))
    strides = list(accumulate((vector >> 2 for vector in vectors[2:]), xor))
    run[0, FIRST_STRIDE : FIRST_STRIDE + len(strides)] = strides


@inner
def copy_tile(step: Steps, number: int, source: int, state: State, tile: State, back: bool) -> int:
    """`source` is the state's block at which tile `number` starts. Returns that of the next tile."""
    blocks = 1 << TILE_QUBITS - 2
    for block in range(blocks):
        if back:
            store(state, source, load(tile, block))
        else:
            store(tile, block, load(state, source))
        # Counting up flips the bits to the lowest 0, and a stride is the XOR of their vectors.
        source ^= step[FIRST_STRIDE + int64(lowest_bit(np.uint64(number * blocks + block + 1)))]
    return source
