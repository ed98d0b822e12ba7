"""Launching the sieve."""

import math
from typing import Any

from qecsweep_kernels.gpu.launch import kernel, max_shared_bytes, multiprocessors
from qecsweep_kernels.records import DeviceArray
from qecsweep_kernels.tables.noise import SURVIVAL_PADDING, NoiseTables

SHOTS_PER_WORD = 64
_THREADS = 1024


class Sieve:
    def __init__(self, noise: NoiseTables) -> None:
        self._shared_bytes = noise.sieve.nbytes if noise.sieve.nbytes <= max_shared_bytes() else 0
        blocks = min(range(1, SURVIVAL_PADDING // 4 + 1), key=lambda eager: _philox_calls(noise, eager))
        self._defines = {"EAGER_BLOCKS": blocks, "TABLE_IN_SHARED": int(self._shared_bytes > 0)}

    def run(self, noise: Any, batch: Any, pending: DeviceArray) -> None:
        blocks = min(multiprocessors(), -(-len(pending) // _THREADS))
        sieve = kernel("sieve.cu", "sieve", self._defines, self._shared_bytes)
        sieve((blocks,), (_THREADS,), (noise, batch, pending), shared_mem=self._shared_bytes)


def _philox_calls(noise: NoiseTables, eager_blocks: int) -> float:
    """Per shot, roughly. A warp waits for its lane with the most unfinished shots, two deviations up."""
    unfinished = float(noise.survival[4 * eager_blocks - 1]) / 2**64
    busiest = unfinished + 2 * math.sqrt(unfinished * (1 - unfinished) / SHOTS_PER_WORD)
    return eager_blocks + min(1, busiest) * max(eager_blocks + 1.5, len(noise.survival) / 16)
