"""A packed circuit on the current GPU: sieve, then rounds of walking and simulating until no shot waits."""

from functools import cached_property
from typing import Any

import cupy
import numpy as np

from qecsweep_kernels.sampler.gpu.launch import (
    by_value,
    expect_kernel,
    free_bytes,
    kernel,
    max_shared_bytes,
    multiprocessors,
    uploaded,
)
from qecsweep_kernels.sampler.gpu.simulators import (
    GlobalSimulator,
    OnChipSimulator,
    signature_defines,
    simulator_for,
)
from qecsweep_kernels.sampler.gpu.unrolled import UnrolledSimulator
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.noise import LoadedNoise, NoiseTables
from qecsweep_kernels.sampler.tables.packed import PackedCircuit
from qecsweep_kernels.sampler.tables.streams import SIEVE_GROUP
from qecsweep_kernels.sampler.tables.tree import Tree
from qecsweep_kernels.shots.records import DeviceArray

_THREADS = 256
_FIRST_QUEUED, _MOST_QUEUED = 1 << 18, 1 << 25
_TEAMS = (8, 16, 32)  # those that `_team_size` gives
_FAULTS_PER_LANE = 8
_WORDS_PER_LANE = 16  # more staged than this leaves too few threads on a multiprocessor


class GpuBackend:
    xp: Any = cupy

    def __init__(self, packed: PackedCircuit) -> None:
        self.cache_bytes = min(512 << 20, free_bytes() // 16)
        # Batches grow with the branch cache. A large first one would fill it with a path for every rare root,
        # before the common roots had all of theirs.
        fills_cache = packed.tables.num_readings and not packed.compiled.is_terminal
        self.batch_queued = _FIRST_QUEUED if fills_cache else _MOST_QUEUED
        self._packed = packed
        signatures = packed.tables.signatures
        in_pairs = np.pad(signatures, ((0, 0), (0, signatures.shape[1] % 2)))  # as signature.cuh loads them
        self._tables = uploaded(packed.tables._replace(signatures=in_pairs))
        self._core = by_value(self._tables)
        self._unrolled = UnrolledSimulator(packed.tables)
        expect_kernel("sieve.cu", {})
        expect_kernel("records.cu", {})
        for team in _TEAMS:  # a grid of p soon needs them all
            expect_kernel("long_rows.cu", {"TEAM": team, "IS_STAGED": 1})
        if packed.postselects or packed.tables.num_readings:
            expect_kernel("walk.cu", signature_defines(packed.tables))
        if fills_cache:
            _ = self._simulator  # which expects its own kernel

    @staticmethod
    def free_bytes() -> int:
        return free_bytes()

    def load(self, noise: NoiseTables) -> NoiseTables:
        return uploaded(noise)

    def run(self, noise: LoadedNoise, tree: Tree, batch: Batch) -> None:
        core, noise_struct, batch_struct = self._core, by_value(noise.on_device), by_value(batch)
        structs = core, noise_struct, by_value(tree), batch_struct
        capacity = noise.tables.most_queued(batch.shots, bool(batch.skips_clean))
        self.batch_queued = min(_MOST_QUEUED, self.batch_queued + capacity // 2)
        queue = (cupy.empty(capacity, np.uint32), cupy.zeros(1, np.uint32), capacity)
        sieve = kernel("sieve.cu", "sieve", {})
        sieve(
            _grid(batch.shots // SIEVE_GROUP + 2), (_THREADS,), (noise_struct, batch_struct, by_value(queue))
        )
        keeps_all = batch.wants_records and not (self._packed.postselects or self._tables.num_readings)
        if not keeps_all:
            self._decide(structs, tree, queue, batch.tallies.nbytes)
        if batch.wants_records:
            arguments = core, noise_struct, batch_struct, by_value(queue)
            self._write_rows(noise.tables, batch.row_words, arguments, capacity, np.int32(keeps_all))

    def write_events(self, noise: LoadedNoise, batch: Batch, rows: DeviceArray, events: DeviceArray) -> None:
        sizes = np.uint32(len(rows)), np.int32(self._tables.signatures.shape[1]), np.int32(events.shape[1])
        arguments = (self._core, by_value(noise.on_device), by_value(batch), rows, *sizes, events)
        kernel("records.cu", "write_events", {})((-(-len(rows) // _THREADS),), (_THREADS,), arguments)

    def terminal_weights(self) -> DeviceArray:
        return GlobalSimulator(self._packed).terminal_weights(self._core)

    def _write_rows(
        self, noise: NoiseTables, row_words: int, arguments: tuple[Any, ...], shots: int, keeps_all: np.int32
    ) -> None:
        team = _team_size(noise, row_words)
        grid = (-(-shots * team // _THREADS),)
        if team == 1:
            size = np.int32(self._tables.signatures.shape[1])
            kernel("records.cu", "write_rows", {})(grid, (_THREADS,), (*arguments, size, keeps_all))
            return
        shared_bytes = _THREADS // team * 8 * row_words
        shared_bytes *= shared_bytes <= max_shared_bytes()
        defines = {"TEAM": team, "IS_STAGED": int(shared_bytes > 0)}
        kernel("long_rows.cu", "write_long_rows", defines, shared_bytes)(
            grid, (_THREADS,), (*arguments, np.int32(len(noise.survival)), keeps_all), shared_mem=shared_bytes
        )

    def _decide(
        self, structs: tuple[Any, Any, Any, Any], tree: Tree, queue: tuple[Any, Any, int], tally_bytes: int
    ) -> None:
        """Each round walks the shots that wait, and simulates the first to reach each unexplored branch."""
        while size := queue[2]:
            capacity = size if self._tables.num_readings else 0
            waiting, jobs = cupy.empty(capacity, np.uint32), cupy.empty((capacity, 3), np.uint32)
            lengths = cupy.zeros(2, np.uint32)
            this_round = by_value((waiting, jobs, lengths[:1], lengths[1:]))
            self._walk(
                _grid(size), (_THREADS,), (*structs, by_value(queue), this_round), shared_mem=tally_bytes
            )
            num_waiting, num_jobs = lengths.tolist()
            self._simulate(structs, tree, jobs[:num_jobs])
            queue = (waiting, lengths[:1], num_waiting)

    def _simulate(self, structs: tuple[Any, Any, Any, Any], tree: Tree, jobs: DeviceArray) -> None:
        if len(jobs) and int(tree.used[0]) >= tree.capacity:
            core, noise, _, batch = structs
            jobs = self._unrolled.run(core, noise, batch, jobs)
        if len(jobs):
            self._simulator.run(*structs, jobs)

    @cached_property
    def _walk(self) -> Any:
        return kernel("walk.cu", "walk", signature_defines(self._packed.tables))

    @cached_property
    def _simulator(self) -> OnChipSimulator | GlobalSimulator:
        return simulator_for(self._packed)


def _team_size(noise: NoiseTables, row_words: int) -> int:
    """How many lanes write a row."""
    if noise.closing_shift or noise.has_sites:  # a fault then depends on those before it
        return 1
    lanes = max(noise.faults_per_candidate() / _FAULTS_PER_LANE, row_words / _WORDS_PER_LANE)
    return min(32, 1 << int(lanes).bit_length()) if lanes >= 4 else 1  # smaller teams gain nothing


def _grid(threads: int) -> tuple[int]:
    """For a kernel that loops over its work."""
    return (min(40 * multiprocessors(), -(-threads // _THREADS)),)
