"""A packed circuit on one core."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.hardware.host_memory import host_memory
from qecsweep_kernels.sampler.cpu.ancillas import with_ancillas
from qecsweep_kernels.sampler.cpu.branches import run_first_rotations
from qecsweep_kernels.sampler.cpu.leaves import Leaves, list_leaves
from qecsweep_kernels.sampler.cpu.minibatch import MINIBATCH_SHOTS, Minibatch, sums_of_four
from qecsweep_kernels.sampler.cpu.shortcut import shortcut_for
from qecsweep_kernels.sampler.cpu.shots import BatchScratch, run_batch, write_events
from qecsweep_kernels.sampler.cpu.sieve import GROUPS, MASK_ROWS
from qecsweep_kernels.sampler.cpu.state import SPARE_BLOCKS, State
from qecsweep_kernels.sampler.cpu.tiles import TILE_SIZE, TILED_FROM, tiled
from qecsweep_kernels.sampler.cpu.vectors import LANES
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.noise import LoadedNoise, NoiseTables
from qecsweep_kernels.sampler.tables.packed import PackedCircuit
from qecsweep_kernels.sampler.tables.streams import SIEVE_GROUP
from qecsweep_kernels.sampler.tables.tree import Tree

_NO_EVENTS = np.zeros((0, 0), np.int32)


class CpuBackend:
    xp: Any = np
    cache_bytes = 128 << 20

    def __init__(self, packed: PackedCircuit) -> None:
        self._packed = packed
        # Python handles no signal during a call.
        self.batch_queued = max(1, 1 << 22 >> packed.compiled.core.width * 2 // 3)
        # A terminal core's state is read whole, before any measurement.
        steps = packed.tables.steps if packed.compiled.is_terminal else with_ancillas(packed.tables.steps)
        signatures = packed.tables.signatures
        coins = signatures[1 + packed.tables.num_readings :][: packed.compiled.mechanisms.num_deciding_coins]
        signatures = _padded(np.vstack([signatures, sums_of_four(coins)]) if len(coins) else signatures)
        self._tables = packed.tables._replace(signatures=signatures, steps=tiled(steps))
        has_coins = bool(packed.compiled.mechanisms.coins)
        self._mini = Minibatch(
            queued=np.zeros(MINIBATCH_SHOTS, np.int64),
            signatures=_padded(np.zeros((MINIBATCH_SHOTS, packed.tables.signatures.shape[1]), np.uint64)),
            blocks=np.zeros((MINIBATCH_SHOTS, 2), np.uint64),
            first_blocks=np.zeros((MINIBATCH_SHOTS, 2), np.uint64),
            effects=np.zeros(MINIBATCH_SHOTS, np.int64),
            links=np.zeros(MINIBATCH_SHOTS, np.int64),
            left_at=np.zeros(MINIBATCH_SHOTS, np.int64),
            toss_masks=_aligned_zeros(MINIBATCH_SHOTS, np.uint64),
            in_order=_aligned_zeros(2 * MINIBATCH_SHOTS, np.uint64),
            columns=_aligned_zeros(MINIBATCH_SHOTS * sum(packed.row_words) * has_coins, np.uint64),
        )

    @staticmethod
    def free_bytes() -> int:
        return host_memory().free

    def load(self, noise: NoiseTables) -> NoiseTables:
        return noise

    def run(self, noise: LoadedNoise, tree: Tree, batch: Batch) -> None:
        run_batch(self._tables, noise.tables, tree, batch, self._mini, self._scratch, _NO_EVENTS)

    def write_events(
        self, noise: LoadedNoise, batch: Batch, rows: NDArray[np.uint32], events: NDArray[np.int32]
    ) -> None:
        write_events(self._tables, noise.tables, batch, self._mini, rows, events)

    def terminal_weights(self) -> NDArray[np.float64]:
        state = self._new_state()
        state[0] = 1
        run_first_rotations(self._tables, np.zeros_like(self._tables.signatures[0]), state)
        parts = state[: max(LANES, 2 << self._packed.compiled.core.width)].reshape(-1, 2)
        weights: NDArray[np.float64] = np.einsum("ij,ij->i", parts, parts, dtype=np.float64)
        return weights

    def leaves(self, signatures: NDArray[np.uint64], most: int) -> Leaves | None:
        """Every path through the core from each of these signatures, or None if they number over `most`."""
        results = np.zeros((most, signatures.shape[1] - self._tables.first_result_word), np.uint64)
        leaves = Leaves(np.zeros(most, np.int64), np.zeros(most), results)
        path = np.zeros(self._tables.num_readings, np.int8)
        count = list_leaves(
            self._tables, _padded(signatures), self._scratch.state, self._mini.signatures, path, leaves
        )
        return None if count < 0 else Leaves(leaves.owners[:count], leaves.chances[:count], results[:count])

    @cached_property
    def _scratch(self) -> BatchScratch:
        masks = np.zeros(MASK_ROWS * GROUPS, np.uint64)
        queued = np.zeros(SIEVE_GROUP * GROUPS + MINIBATCH_SHOTS, np.int64)
        before_core = _padded(self._mini.signatures)
        return BatchScratch(self._new_state(), before_core, masks, queued, shortcut_for(self._tables))

    def _new_state(self) -> State:
        width = self._packed.compiled.core.width
        size = max(LANES, 2 << width) + TILE_SIZE * (width >= TILED_FROM) + SPARE_BLOCKS * LANES
        return _aligned_zeros(size, self._tables.phasors.dtype)


def _padded(signatures: NDArray[np.uint64]) -> NDArray[np.uint64]:
    words = -(-signatures.shape[1] // LANES) * LANES
    padded = _aligned_zeros(len(signatures) * words, np.uint64).reshape(-1, words)
    padded[:, : signatures.shape[1]] = signatures
    return padded


def _aligned_zeros(size: int, dtype: Any) -> NDArray[Any]:
    """So that no vector straddles two cache lines."""
    larger = np.zeros(size + 16, dtype)
    return larger[-larger.ctypes.data % 64 // larger.itemsize :][:size]
