"""The tape of a long circuit's shots, piece by piece. A shot is a head, many *blocks* of passes, and a tail.

Invariant: a shot depends on the seed, the circuit and its index alone, however its tape is cut into pieces.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.leakage import has_leakage
from qecsweep_kernels.circuit.long_loop import SAMPLE_PASSES
from qecsweep_kernels.circuit.relaxation import first_state_noise
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.streams.repetition import Repetition, flips_too_late
from qecsweep_kernels.estimators.scoring.streams.tape import Tape, spaced
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.backend import backend_type
from qecsweep_kernels.sampler.compiler.sharing import compile_shared
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.frames.engines import frame_obstacle
from qecsweep_kernels.sampler.frames.layout import GROUP_SHOTS
from qecsweep_kernels.sampler.frames.looped import LoopedFrames, LoopedInjection, Outputs, UnsettledError
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.sampler.tables.streams import philox_key
from qecsweep_kernels.shots.bits import odd_bits
from qecsweep_kernels.shots.records import DeviceArray

BLOCK_PASSES = 2 * SAMPLE_PASSES  # a multiple of every period, and more than any fault's reach
_LEAST_GPU_GROUPS = 64  # A shot's passes run one after the other, so a core is faster for fewer.


class Piece(NamedTuple):
    cells: DeviceArray  # [shot][cell]: the next of the tape
    flips: DeviceArray  # [shot][observable]: whether it flips it


class Draws(ABC):
    group = 1  # so many shots are always drawn together

    def __init__(self, tape: Tape, head: int, reach: int, device: Device) -> None:
        self._tape, self._xp = tape, backend_type(device).xp
        self._observables = contents_of(tape.loop.sample).num_observables
        self._blocks, rest = divmod(tape.loop.count - head - reach, BLOCK_PASSES)
        if self._blocks < 1:
            raise InputError(
                f"So large a circuit is a stream, whose loop needs {head + BLOCK_PASSES + reach} passes "
                f"or more, and not {tape.loop.count}. Use more rounds, or so few that it can be written out."
            )
        self._passes = head, BLOCK_PASSES, reach + rest
        assert reach <= BLOCK_PASSES
        self._spill = reach * tape.cells[1]  # of a block's faults, into the cells after it
        # In the tape of the copy, which has one block.
        self._block_start, self._tail_start = tape.start(head), tape.start(head + BLOCK_PASSES)
        self._block_cells, self._end = self._tail_start - self._block_start, tape.length(sum(self._passes))

    @abstractmethod
    def pieces(self, shots: int, first: int, most_cells: int) -> Iterator[Piece]:
        """Of whole groups. A piece has about `most_cells` in all, or else one block of each shot."""

    def _flips(self, observables: DeviceArray, shots: int) -> DeviceArray:
        return odd_bits(self._xp.asarray(observables), shots, self._observables, self._xp)


def open_draws(task: Task, tape: Tape, repetition: Repetition, seed: int, device: Device) -> Draws:
    # Circuits of different lengths can have the same copy, and must not have the same draws.
    key, reach = philox_key(seed, circuit_digest(task.circuit)), repetition.reach
    if not (has_leakage(task.circuit) or first_state_noise(task.circuit)):
        return _FaultDraws(task, tape, reach, key, device)
    with suppress(UnsettledError):
        return _LayerDraws(tape, reach, reach, key, device)
    return _LayerDraws(tape, reach + BLOCK_PASSES, reach, key, device)  # leakage may take long to spread


class _FaultDraws(Draws):
    """Outputs are the XOR of what each Pauli fault does, so every block is a shot of its own of the copy."""

    def __init__(self, task: Task, tape: Tape, reach: int, key: int, device: Device) -> None:
        super().__init__(tape, reach, reach, device)
        copies = (tape.padded.in_segments(self._passes, np.arange(3) == noisy) for noisy in range(3))
        self._head, self._block, self._tail = (
            open_engine(Program(replace(task, circuit=copy), compile_shared(copy, False)), key, device)
            for copy in copies
        )

    def pieces(self, shots: int, first: int, most_cells: int) -> Iterator[Piece]:
        xp, cells_of, spill = self._xp, self._tape.cells_of, self._spill
        start, end, size = self._block_start, self._tail_start, self._block_cells
        # The blocks of a piece are consecutive draws: all those of several shots, or some of one shot's.
        most_blocks = self._blocks if shots > 1 else max(most_cells // size, 1)
        head = self._head.records(shots, first)
        drawn, flips = cells_of(head.detectors, xp), self._flips(head.observables, shots)
        opening, spilt = drawn[:, :start], drawn[:, start : start + spill]
        for done in range(0, self._blocks, most_blocks):
            blocks = min(most_blocks, self._blocks - done)
            is_last, ends = done + blocks == self._blocks, opening.shape[1] + blocks * size
            cells = xp.empty((shots, ends + is_last * (self._end - end)), self._tape.cell)
            cells[:, : opening.shape[1]] = opening
            own = spaced(cells[:, opening.shape[1] :], blocks, size, size, xp)
            records = self._block.records(shots * blocks, first * self._blocks + done)
            drawn = cells_of(records.detectors, xp).reshape(shots, blocks, -1)
            own[...] = drawn[:, :, start:end]
            own[:, 0, :spill] ^= spilt
            own[:, 1:, :spill] ^= drawn[:, :-1, end : end + spill]
            opening, spilt = opening[:, :0], drawn[:, -1, end : end + spill].copy()
            flips = flips ^ self._flips(records.observables, shots)
            del records, drawn
            if is_last:
                tail = self._tail.records(shots, first)
                cells[:, ends:] = cells_of(tail.detectors, xp)[:, end : self._end]
                cells[:, ends : ends + spill] ^= spilt
                flips ^= self._flips(tail.observables, shots)
            yield Piece(cells, flips)
            flips = xp.zeros_like(flips)


class _LayerDraws(Draws):
    """What a fault does depends on which qubits are out, so a shot's blocks run in turn."""

    group = GROUP_SHOTS

    def __init__(self, tape: Tape, head: int, reach: int, key: int, device: Device) -> None:
        super().__init__(tape, head, reach, device)
        self._key, self._device = key, device
        copy = tape.padded, self._passes, self._blocks, tape.places(sum(self._passes))[1].tolist()
        obstacle = frame_obstacle(tape.loop.sample)
        self._looped = LoopedInjection(*copy, obstacle) if obstacle else LoopedFrames(*copy)

    def pieces(self, shots: int, first: int, most_cells: int) -> Iterator[Piece]:
        groups, size = shots // GROUP_SHOTS, self._block_cells
        device: Device = self._device if groups >= _LEAST_GPU_GROUPS else "cpu"
        xp, runs = backend_type(device).xp, self._runs(first // GROUP_SHOTS, groups, device)

        def piece(cells: DeviceArray, observables: DeviceArray) -> Piece:
            return Piece(self._xp.asarray(cells), self._flips(observables, shots))

        yield piece(*next(runs))
        most_blocks = max(most_cells // (shots * size), 1)
        for done in range(0, self._blocks, most_blocks):
            own, flips = xp.empty((shots, min(most_blocks, self._blocks - done), size), self._tape.cell), None
            for index, (cells, observables) in enumerate(islice(runs, own.shape[1])):
                own[:, index], flips = cells, observables if flips is None else flips ^ observables
            yield piece(own.reshape(shots, -1), flips)
        yield piece(*next(runs))

    def _runs(self, first_group: int, groups: int, device: Device) -> Iterator[Outputs]:
        """For each run of the layers, its cells and its packed observables."""
        xp, cuts = backend_type(device).xp, (0, self._block_start, self._tail_start, self._end)
        spilt = xp.zeros((GROUP_SHOTS * groups, 0), self._tape.cell)
        for run, detectors, observables in self._looped.runs(self._key, first_group, groups, device):
            cells, end = self._tape.cells_of(detectors, xp), cuts[run + 1]
            own = cells[:, cuts[run] : end]
            if self._looped.spills:
                if cells[
                    :, end + self._spill :
                ].any():  # the decoder's model, which was checked, is not exact
                    raise flips_too_late()
                own[:, : spilt.shape[1]] ^= spilt
                spilt = cells[:, end : end + self._spill]
            yield own, observables
