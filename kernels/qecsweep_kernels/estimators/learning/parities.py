"""How often each set of detectors fires an odd number of times. One XOR of words serves 64 shots."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.models.table import Indices
from qecsweep_kernels.estimators.learning.subsets import DetectorSets
from qecsweep_kernels.hardware.intrinsics import count_ones, use_widest_vectors
from qecsweep_kernels.hardware.jit import compiled
from qecsweep_kernels.shots.bits import Words, transposed
from qecsweep_kernels.shots.records import ShotReader

_BATCH_WORDS = 2**19  # of one block


@dataclass(frozen=True, slots=True)
class ParityCounts:
    """Shot i is in block i modulo the number of blocks, so a drift in time reaches all blocks alike."""

    odd: NDArray[np.uint32]  # (blocks, sets)
    shots: Indices


def count_parities(reader: ShotReader, sets: DetectorSets, blocks: int) -> ParityCounts:
    """Of all the reader's shots, which must be on the host."""
    found = ParityCounts(np.zeros((blocks, len(sets)), np.uint32), np.zeros(blocks, np.int64))
    words = int(np.clip(_BATCH_WORDS // (sets.last_detectors.max() + 1), 8, 256))
    size = 64 * words * blocks

    def add(block: int, rows: Words) -> None:
        bits = transposed(rows, np)
        stack = np.zeros((sets.sizes.max() + 1, bits.shape[1]), np.uint64)
        _add_odd(bits, sets.sizes, sets.last_detectors, stack, found.odd[block])
        found.shots[block] += len(rows)

    with ThreadPoolExecutor(min(blocks, os.cpu_count() or 1)) as threads:
        for first in count(0, size):
            rows = reader.records(size, first).detectors
            list(threads.map(add, range(blocks), [rows[block::blocks] for block in range(blocks)]))
            if len(rows) < size:
                break
    return found


@compiled
def _add_odd(bits: Words, sizes: Indices, lasts: Indices, stack: Words, odd: NDArray[np.uint32]) -> None:
    """Row k of `stack` has the parities of the latest set of k detectors."""
    use_widest_vectors()
    for index in range(len(sizes)):
        smaller, added, own = stack[sizes[index] - 1], bits[lasts[index]], stack[sizes[index]]
        total = 0
        for word in range(len(own)):
            own[word] = parities = smaller[word] ^ added[word]
            total += count_ones(parities)
        odd[index] += total
