"""A plan on the current GPU: sieve, then rounds of walking and simulating until no shot is pending."""

from functools import cached_property
from typing import Any, NamedTuple

import cupy
import numpy as np

from qecsweep_kernels.gpu.homes import GlobalHome, OnChipHome, head_defines, home_for
from qecsweep_kernels.gpu.launch import by_value, free_bytes, kernel, multiprocessors, uploaded
from qecsweep_kernels.gpu.sieve import SHOTS_PER_WORD, Sieve
from qecsweep_kernels.records import DeviceArray
from qecsweep_kernels.tables.batch import MAX_SHOTS, Batch
from qecsweep_kernels.tables.noise import NoiseTables
from qecsweep_kernels.tables.plan import Plan
from qecsweep_kernels.tables.tree import Tree

_THREADS = 256
_MAX_JOBS = 1 << 20


class _LoadedNoise(NamedTuple):
    tables: NoiseTables
    struct: Any
    sieve: Sieve


class GpuBackend:
    xp: Any = cupy
    batch_shots = MAX_SHOTS
    free_bytes = staticmethod(free_bytes)

    def __init__(self, plan: Plan) -> None:
        self.cache_bytes = min(512 << 20, free_bytes() // 16)
        self._plan = plan
        self._tables = uploaded(plan.tables)
        self._core = by_value(self._tables)

    def load(self, noise: NoiseTables) -> _LoadedNoise:
        tables = uploaded(noise)
        return _LoadedNoise(tables, by_value(tables), Sieve(noise))

    def run(self, noise: _LoadedNoise, tree: Tree, batch: Batch) -> None:
        if batch.wants_records and not (self._plan.postselects or self._tables.num_levels):
            batch.kept[: batch.shots].fill(1)
        else:
            self._decide(noise, tree, batch)
        if batch.wants_records:
            write_rows = kernel("records.cu", "write_rows", {})
            write_rows(
                (-(-batch.shots // _THREADS),), (_THREADS,), (self._core, noise.struct, by_value(batch))
            )

    def terminal_weights(self) -> DeviceArray:
        return GlobalHome(self._plan).terminal_weights(self._core)

    def _decide(self, noise: _LoadedNoise, tree: Tree, batch: Batch) -> None:
        structs = (self._core, noise.struct, by_value(tree), by_value(batch))
        sifts = not (batch.wants_records or noise.tables.num_deciding_groups)
        # Unsifted, a small batch is spread thinner, so that it still fills the card.
        shots_per_word = SHOTS_PER_WORD if sifts else min(SHOTS_PER_WORD, max(1, batch.shots >> 20))
        pending = cupy.empty(-(-batch.shots // shots_per_word), np.uint64)
        if sifts:
            noise.sieve.run(noise.struct, structs[-1], pending)
        else:
            pending.fill((1 << shots_per_word) - 1)
        jobs = cupy.empty((min(batch.shots, _MAX_JOBS), 3), np.uint32)
        blocks = min(6 * multiprocessors(), -(-len(pending) // _THREADS))
        some_pending = True
        while some_pending:
            progress = cupy.zeros(2, np.uint32)
            this_round = by_value((pending, jobs, progress, len(pending), shots_per_word, len(jobs)))
            self._walk((blocks,), (_THREADS,), (*structs, this_round), shared_mem=batch.tallies.nbytes)
            num_jobs, some_pending = progress.tolist()
            if num_jobs:
                self._home.run(*structs, jobs[:num_jobs])

    @cached_property
    def _walk(self) -> Any:
        return kernel("walk.cu", "walk", head_defines(self._plan.tables))

    @cached_property
    def _home(self) -> OnChipHome | GlobalHome:
        return home_for(self._plan)
