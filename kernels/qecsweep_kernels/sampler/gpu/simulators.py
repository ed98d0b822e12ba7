"""Running jobs with the state in registers, in shared memory or in global memory."""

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
    uploaded,
)
from qecsweep_kernels.sampler.gpu.passes import PASS_KIND, PASS_WIDTH, TILE_QUBITS, group_passes
from qecsweep_kernels.sampler.tables.packed import CoreTables, PackedCircuit
from qecsweep_kernels.sampler.tables.steps import MEASURE, ROTATE
from qecsweep_kernels.shots.records import DeviceArray

_THREADS = 128
_LARGEST_TEAM = 512  # a thread needs 128 registers
_STATES_BYTES = 4 << 30
_MAX_PARTS = 2048


def signature_defines(tables: CoreTables) -> dict[str, int | str]:
    return {
        "SIGN_WORDS": tables.first_filter_word,
        "FILTER_WORDS": tables.first_result_word - tables.first_filter_word,
        "RESULT_WORDS": tables.signatures.shape[1] - tables.first_result_word,
    }


def _state_defines(tables: CoreTables) -> dict[str, int | str]:
    return signature_defines(tables) | {"REAL": "double" if tables.phasors.dtype == np.float64 else "float"}


def simulator_for(packed: PackedCircuit) -> "OnChipSimulator | GlobalSimulator":
    team = 1 << max(0, packed.compiled.core.width - TILE_QUBITS)
    if team == 1:
        return OnChipSimulator(packed, "in_registers.cu", team, _THREADS, shared_bytes=0)
    threads = _THREADS if team <= 32 else team
    amplitudes = (team << TILE_QUBITS) + team % 8  # as STATE_STRIDE in in_shared.cu
    job_bytes = amplitudes * 2 * packed.tables.phasors.itemsize + packed.tables.signatures[0].nbytes
    shared_bytes = threads // team * job_bytes
    if team <= _LARGEST_TEAM and shared_bytes <= max_shared_bytes():
        return OnChipSimulator(packed, "in_shared.cu", team, threads, shared_bytes)
    return GlobalSimulator(packed)


class OnChipSimulator:
    def __init__(self, packed: PackedCircuit, file: str, team: int, threads: int, shared_bytes: int) -> None:
        self._passes = uploaded(group_passes(packed.tables.steps))
        self._team, self._threads, self._shared_bytes = team, threads, shared_bytes
        self._file, self._defines = file, _state_defines(packed.tables) | {"TEAM": team, "THREADS": threads}
        expect_kernel(file, self._defines)

    @cached_property
    def _simulate(self) -> Any:
        return kernel(self._file, "simulate", self._defines, self._shared_bytes)

    def run(self, core: Any, noise: Any, tree: Any, batch: Any, jobs: DeviceArray) -> None:
        blocks = -(-len(jobs) * self._team // self._threads)
        arguments = (core, noise, tree, batch, by_value(self._passes), jobs, np.uint32(len(jobs)))
        self._simulate((blocks,), (self._threads,), arguments, shared_mem=self._shared_bytes)


class GlobalSimulator:
    def __init__(self, packed: PackedCircuit) -> None:
        passes = group_passes(packed.tables.steps)
        self._outline = passes.passes[:, [PASS_KIND, PASS_WIDTH]].tolist()
        self._passes = uploaded(passes)
        self._tables = packed.tables
        self._stride = 1 << max(TILE_QUBITS, packed.compiled.core.width)
        self._start, self._rotate, self._sum, self._settle, self._collapse = (
            kernel("in_global.cu", name, _state_defines(packed.tables))
            for name in ("start", "rotate_pass", "sum_pass", "settle_reading", "collapse_pass")
        )

    def run(self, core: Any, noise: Any, tree: Any, batch: Any, jobs: DeviceArray) -> None:
        states, passes, capacity = by_value(self._states), by_value(self._passes), len(self._states[0])
        for first in range(0, len(jobs), capacity):
            count, reading = min(capacity, len(jobs) - first), 0
            self._start((1, count), (1,), (core, noise, batch, states, jobs[first:]))
            for index, (kind, width) in enumerate(self._outline):
                if kind == ROTATE:
                    self._rotate_pass(core, passes, states, index, count)
                    continue
                # The parts depend on the width alone, so a sum has one order whatever else is in the launch.
                parts = min(_MAX_PARTS, max(1, (1 << width) // (32 * _THREADS)))
                self._sum((parts, count), (_THREADS,), (passes, states, np.int32(index)))
                self._settle(
                    (1, count), (32,), (core, tree, batch, states, np.int32(reading), np.int32(parts))
                )
                if kind == MEASURE:
                    self._collapse((parts, count), (_THREADS,), (passes, states, np.int32(index)))
                reading += 1

    def terminal_weights(self, core: Any) -> DeviceArray:
        states = self._allocate(1)
        parts = states[0][0]
        parts[0, 0] = 1
        for index, (kind, _) in enumerate(self._outline):
            if kind == ROTATE:
                self._rotate_pass(core, by_value(self._passes), by_value(states), index, 1)
        parts *= parts
        return cupy.add(parts[:, 0], parts[:, 1], dtype=np.float64)

    def _rotate_pass(self, core: Any, passes: Any, states: Any, index: int, count: int) -> None:
        tiles = 1 << self._outline[index][1] - TILE_QUBITS
        self._rotate((-(-tiles // _THREADS), count), (_THREADS,), (core, passes, states, np.int32(index)))

    @cached_property
    def _states(self) -> tuple[Any, ...]:
        state_bytes = 2 * self._tables.phasors.itemsize * self._stride
        return self._allocate(min(4096, max(1, min(_STATES_BYTES, free_bytes() // 8) // state_bytes)))

    def _allocate(self, count: int) -> tuple[Any, ...]:
        """As the struct States in in_global.cu."""
        return (
            cupy.zeros((count, self._stride, 2), self._tables.phasors.dtype),
            cupy.zeros((count, self._tables.signatures.shape[1] + 3), np.uint64),
            cupy.empty((count, _MAX_PARTS, 2), np.float64),
            self._stride,
        )
