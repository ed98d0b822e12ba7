"""Running layers on the current GPU."""

from pathlib import Path

import numpy as np

from qecsweep_kernels.sampler.frames import layout
from qecsweep_kernels.shots.records import DeviceArray

SOURCE = Path(__file__).with_name("layers.cu")
_BLOCK_GROUPS = 32  # one for each lane
_MOST_BYTES = 2 << 30
_WARPS_PER_MULTIPROCESSOR = 32


def layer_runner(tables: layout.LayerTables) -> layout.LayerRunner:
    import cupy

    from qecsweep_kernels.sampler.gpu.launch import by_value, free_bytes, kernel, multiprocessors, uploaded

    on_device = uploaded(tables)
    most_chunks = -(-int(tables.layers[:, layout.SITES].max(initial=1)) // layout.CHUNK_SITES)
    most_blocks = max(1, min(_MOST_BYTES, free_bytes() // 8) // (_BLOCK_GROUPS * 8 * tables.num_words))

    def run(
        key: int, first_group: int, rows: DeviceArray, discarded: DeviceArray, carried: layout.Carried | None
    ) -> None:
        for done in range(0, len(discarded), _BLOCK_GROUPS * most_blocks):
            groups = min(_BLOCK_GROUPS * most_blocks, len(discarded) - done)
            blocks = -(-groups // _BLOCK_GROUPS)
            # A large circuit's groups are too few to fill the device, but its layers have many chunks.
            warps = min(32, most_chunks, -(-_WARPS_PER_MULTIPROCESSOR * multiprocessors() // blocks))
            words = cupy.zeros((tables.num_words, _BLOCK_GROUPS * blocks), np.uint64)
            if carried:
                words[carried.loaded, :groups] = carried.state[done : done + groups].T
            arguments = by_value(on_device), np.uint64(key), np.uint64(first_group + done), words
            kernel(SOURCE, "run_layers", {})((blocks,), (32 * warps,), arguments)
            if carried:
                carried.state[done : done + groups] = words[carried.saved, :groups].T
            discarded[done : done + groups] = words[layout.DISCARDED, :groups]
            if tables.row_words:
                sizes = map(np.uint32, (_BLOCK_GROUPS * blocks, groups, tables.row_words))
                outputs = words[tables.first_output_word :], *sizes, rows[layout.GROUP_SHOTS * done :]
                kernel(SOURCE, "transpose_rows", {})((blocks * -(-tables.row_words // 4),), (128,), outputs)

    return run
