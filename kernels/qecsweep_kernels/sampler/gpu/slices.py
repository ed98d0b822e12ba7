"""Running the layers of tables/slices.py on the current GPU."""

from typing import Any

import cupy
import numpy as np

from qecsweep_kernels.sampler.gpu.launch import by_value, free_bytes, kernel, multiprocessors, uploaded
from qecsweep_kernels.sampler.tables.slices import CHUNK_SITES, DISCARDED, GROUP_SHOTS, SITES, SliceTables
from qecsweep_kernels.shots.records import DeviceArray

_MOST_BYTES = 2 << 30
_WARPS_PER_MULTIPROCESSOR = 32


class GpuSlices:
    xp: Any = cupy

    def __init__(self, tables: SliceTables) -> None:
        self._tables = uploaded(tables)
        self._widest = -(-int(tables.layers[:, SITES].max(initial=1)) // CHUNK_SITES)
        self._most_blocks = max(1, min(_MOST_BYTES, free_bytes() // 8) // (32 * 8 * tables.num_words))

    def run(self, key: int, first_group: int, rows: DeviceArray, discarded: DeviceArray) -> None:
        tables = self._tables
        for done in range(0, len(discarded), 32 * self._most_blocks):
            groups = min(32 * self._most_blocks, len(discarded) - done)
            blocks = -(-groups // 32)
            words = cupy.zeros((tables.num_words, 32 * blocks), np.uint64)
            arguments = by_value(tables), np.uint64(key), np.uint64(first_group + done), words
            kernel("slices.cu", "run_layers", {})((blocks,), (32 * self._warps(blocks),), arguments)
            discarded[done : done + groups] = words[DISCARDED, :groups]
            if tables.row_words:
                sizes = map(np.uint32, (32 * blocks, groups, tables.row_words))
                kernel("slices.cu", "transpose_rows", {})(
                    (blocks * -(-tables.row_words // 4),),
                    (128,),
                    (words[tables.first_output_word :], *sizes, rows[GROUP_SHOTS * done :]),
                )

    def _warps(self, blocks: int) -> int:
        """A large circuit's groups are too few to fill the device, and its layers are wide."""
        return min(32, self._widest, -(-_WARPS_PER_MULTIPROCESSOR * multiprocessors() // blocks))
