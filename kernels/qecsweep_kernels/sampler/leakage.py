"""A leaky circuit's shots: whole from its layers, or from the sampler whose faults they switch on."""

from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.frames.compiling import tabulate_slices
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.sampler.runner import Runner
from qecsweep_kernels.sampler.tables.noise import tabulate_noise
from qecsweep_kernels.sampler.tables.poisson import plain_draws
from qecsweep_kernels.sampler.tables.slices import GROUP_SHOTS, SliceTables
from qecsweep_kernels.sampler.tables.streams import philox_key
from qecsweep_kernels.shots.records import DeviceArray, Records


class Slices(Protocol):
    xp: Any

    def run(self, key: int, first_group: int, rows: DeviceArray, discarded: DeviceArray) -> None:
        """Fill a row for each shot, and a word of `discarded` for each group."""


class FramedShots:
    def __init__(self, program: Program, key: int, device: Device) -> None:
        assert program.leaky is not None
        measurements = program.compiled.num_measurement_columns > 0
        tables = tabulate_slices(program.leaky, program.reference, program.postselect, measurements)
        self.row_words = tables.row_words
        self._slices = _open_slices(tables, device)
        self.xp = self._slices.xp
        self._key, self._postselects = key, bool(program.postselect)
        self._ends = np.cumsum([0, *program.leaky.layers.parity_words]).tolist()

    def records(self, shots: int, shot_offset: int) -> Records:
        xp, (first_group, skipped) = self.xp, divmod(shot_offset, GROUP_SHOTS)
        groups = -(-(skipped + shots) // GROUP_SHOTS)
        rows, words = xp.empty((GROUP_SHOTS * groups, self.row_words), np.uint64), xp.empty(groups, np.uint64)
        self._slices.run(self._key, first_group, rows, words)
        wanted = slice(skipped, skipped + shots)
        discarded = xp.zeros(shots, bool)
        if self._postselects and shots:
            discarded = xp.unpackbits(words.view(np.uint8), bitorder="little").view(bool)[wanted]
        detectors, observables, last = (rows[wanted, a:b] for a, b in pairwise([*self._ends, None]))
        return Records(detectors, observables, last, discarded, xp.zeros((shots, 0)))


class SwitchedShots:
    def __init__(self, program: Program, key: int, device: Device, runner: Runner) -> None:
        assert program.leaky is not None
        assert program.leaky.switch_sources is not None
        self._history = FramedShots(program, key, device)  # its rows end in switches, not measurements
        self.xp, self.row_words = self._history.xp, 2 * self._history.row_words + sum(runner.packed.row_words)
        self._runner, self._key = runner, philox_key(key, b"")
        rates = program.pauli_rates
        self._noise = runner.load(tabulate_noise(runner.packed, rates, plain_draws(rates)))
        by_source = {channel.source: channel.mechanisms for channel in program.compiled.mechanisms.channels}
        mechanisms = [np.zeros((0, 1), np.int32), *map(by_source.__getitem__, program.leaky.switch_sources)]
        self._effects = self.xp.asarray(np.concatenate(mechanisms).ravel() + runner.packed.first_mechanism)

    def records(self, shots: int, shot_offset: int) -> Records:
        history = self._history.records(shots, shot_offset)
        switches = self.xp.ascontiguousarray(history.measurements), self._effects
        records = self._runner.records(self._noise, self._key, shot_offset, shots, switches)
        detectors = records.detectors
        detectors ^= history.detectors  # the heralds
        return records


def _open_slices(tables: SliceTables, device: Device) -> Slices:
    if device == "gpu":
        from qecsweep_kernels.sampler.gpu.slices import GpuSlices

        return GpuSlices(tables)
    from qecsweep_kernels.sampler.cpu.slices import CpuSlices

    return CpuSlices(tables)
