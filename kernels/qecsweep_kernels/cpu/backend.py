"""A plan on one core."""

from functools import cached_property
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from qecsweep_kernels.backend import Noise
from qecsweep_kernels.cpu.branches import run_rotations
from qecsweep_kernels.cpu.lanes import LANES
from qecsweep_kernels.cpu.shots import run_batch, write_events
from qecsweep_kernels.cpu.sieve import GROUPS, MASK_ROWS
from qecsweep_kernels.cpu.state import State
from qecsweep_kernels.tables.batch import Batch
from qecsweep_kernels.tables.noise import NoiseTables
from qecsweep_kernels.tables.plan import Plan
from qecsweep_kernels.tables.streams import SIEVE_GROUP
from qecsweep_kernels.tables.tree import Tree


class CpuBackend:
    xp: Any = np
    cache_bytes = 128 << 20

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # Python handles no signal during a call.
        self.batch_tickets = max(1, 1 << 22 >> plan.structure.core.width * 2 // 3)
        self._heads = np.zeros((2, plan.tables.heads.shape[1]), np.uint64)
        self._masks = np.zeros(MASK_ROWS * GROUPS, np.uint64)
        self._tickets = np.zeros(SIEVE_GROUP * GROUPS, np.int64)

    @staticmethod
    def free_bytes() -> int:
        return int(psutil.virtual_memory().available)

    def load(self, noise: NoiseTables) -> NoiseTables:
        return noise

    def run(self, noise: Noise, tree: Tree, batch: Batch) -> None:
        run_batch(
            self._plan.tables, noise.tables, tree, batch, self._state, self._heads, self._masks, self._tickets
        )

    def write_events(
        self, noise: Noise, batch: Batch, rows: NDArray[np.uint32], events: NDArray[np.int32]
    ) -> None:
        write_events(self._plan.tables, noise.tables, batch, rows, self._heads[0], events)

    def terminal_weights(self) -> NDArray[np.float64]:
        state = new_state(self._plan)
        state[0] = 1
        run_rotations(self._plan.tables, np.zeros_like(self._heads[0]), state, 0, 0)
        parts = state.reshape(-1, 2)
        weights: NDArray[np.float64] = np.einsum("ij,ij->i", parts, parts, dtype=np.float64)
        return weights

    @cached_property
    def _state(self) -> State:
        return new_state(self._plan)


def new_state(plan: Plan) -> State:
    """Aligned, so that no vector straddles two cache lines."""
    size = max(LANES, 2 << plan.structure.core.width)
    padded = np.zeros(size + 16, plan.tables.phasors.dtype)
    return padded[-padded.ctypes.data % 64 // padded.itemsize :][:size]
