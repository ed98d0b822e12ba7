"""Frames for a CSS circuit with leakage, loss or relaxation, and injected faults for any other that leaks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from itertools import pairwise

import numpy as np

from qecsweep_kernels.circuit.blocks import first_block
from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.circuit.leakage import has_leakage, without_leakage
from qecsweep_kernels.circuit.model import Circuit, Instruction, rewritten, unrolled
from qecsweep_kernels.circuit.relaxation import check_no_pauli_observable, first_state_noise, twirl_of
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.compiler.sharing import collector_paused, compile_shared, grid_key
from qecsweep_kernels.sampler.engine import Engine, open_runner
from qecsweep_kernels.sampler.frames.axes import NotCssError
from qecsweep_kernels.sampler.frames.css import CssFrames
from qecsweep_kernels.sampler.frames.history import add_history
from qecsweep_kernels.sampler.frames.injection import Injection
from qecsweep_kernels.sampler.frames.layers import Layers
from qecsweep_kernels.sampler.frames.layout import GROUP_SHOTS, LayerRunner, LayerTables
from qecsweep_kernels.sampler.frames.mixtures import NoMixtureError, without_excess
from qecsweep_kernels.sampler.gadgets.refusal import check_opening_fits, naming_the_twirl
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.sampler.runner import check_fits
from qecsweep_kernels.sampler.tables.poisson import plain_draws
from qecsweep_kernels.sampler.tables.streams import philox_key
from qecsweep_kernels.shots.records import DeviceArray, Records


@dataclass(frozen=True, eq=False)
class LeakyProgram(Program):
    layers: Layers = field(repr=False)
    stand_in: Circuit = field(repr=False)  # with no leakage, and an empty detector for each herald
    injected_sources: Sequence[int] = field(repr=False)  # as `Injection.sources`

    @staticmethod
    def of(
        task: Task, measurements: bool, layers: Layers, plain: Circuit, sources: Sequence[int]
    ) -> "LeakyProgram":
        stand_in = plain + (Instruction("DETECTOR"),) * layers.contents.num_heralds
        return LeakyProgram(task, compile_shared(stand_in, measurements), layers, stand_in, sources)

    @property
    def contents(self) -> Contents:
        return self.layers.contents

    @property
    def pauli_circuit(self) -> Circuit:
        return self.stand_in

    @property
    def faults_per_shot(self) -> float:
        leaving = (i for i in unrolled(self.task.circuit) if i.name in ("LEAKAGE", "LOSS"))
        return super().faults_per_shot + sum(twirl_of(i).args[0] * len(i.targets) for i in leaving)


def layer_runner(tables: LayerTables, device: Device) -> LayerRunner:
    runner: LayerRunner = import_module(f"qecsweep_kernels.sampler.frames.{device}").layer_runner(tables)
    return runner


class _LayerEngine(Engine):
    uncounted_noise = "Leakage, loss, relaxation and biased readouts"

    def __init__(
        self, program: LeakyProgram, key: int, device: Device, tables: LayerTables, row_words: int
    ) -> None:
        super().__init__(program, key, device, row_words)
        self._run_layers = layer_runner(tables, device)
        self._ends = [*np.cumsum([0, *program.layers.parity_words]).tolist(), tables.row_words]

    def _layer_records(self, shots: int, shot_offset: int, postselects: bool) -> Records:
        """Whole groups run, and the shots that are wanted are cut out of them."""
        xp, (first_group, skipped) = self.xp, divmod(shot_offset, GROUP_SHOTS)
        groups = -(-(skipped + shots) // GROUP_SHOTS)
        rows, words = xp.empty((GROUP_SHOTS * groups, self._ends[-1]), np.uint64), xp.empty(groups, np.uint64)
        self._run_layers(self._key, first_group, rows, words, None)
        wanted = slice(skipped, skipped + shots)
        discarded = xp.zeros(shots, bool)
        if postselects and shots:
            discarded = xp.unpackbits(words.view(np.uint8), bitorder="little").view(bool)[wanted]
        detectors, observables, last = (rows[wanted, a:b] for a, b in pairwise(self._ends))
        return Records(detectors, observables, last, discarded, xp.zeros((shots, 0)))


class FrameEngine(_LayerEngine):
    """The layers give whole shots. The compiled stand-in gives only the reference."""

    name = "frames"

    @staticmethod
    def program_for(task: Task, measurements: bool) -> Program | None:
        if not isinstance(layers := _frames(task.circuit), Layers):
            return None
        plain = rewritten(task.circuit, lambda instruction: [without_leakage(twirl_of(instruction))])
        return LeakyProgram.of(task, measurements, layers, plain, ())

    def __init__(self, program: LeakyProgram, key: int, device: Device, cache_bytes: int | None) -> None:
        layers = program.layers.with_settings(program.reference, program.postselect)
        tables = layers.tables(without_excess(program.task.circuit), program.compiled.num_measurement_columns)
        super().__init__(program, key, device, tables, tables.row_words)

    def _records(self, shots: int, shot_offset: int) -> Records:
        return self._layer_records(shots, shot_offset, self.postselects)


class InjectionEngine(_LayerEngine):
    """The layers give the heralds, and the faults that the compiled sampler then adds to its own."""

    name = "injected faults"

    @staticmethod
    @collector_paused()
    def program_for(task: Task, measurements: bool) -> Program | None:
        if not (has_leakage(task.circuit) and (obstacle := frame_obstacle(task.circuit))):
            return None
        layers = Layers(task.circuit)
        add_history(task.circuit, layers, injection := Injection(layers, obstacle))
        with naming_the_twirl(task.circuit, obstacle):
            plain = tuple(injection.instructions)
            if first_state_noise(task.circuit):
                check_opening_fits(plain)
            program = LeakyProgram.of(task, measurements, layers, plain, injection.sources)
            check_fits(program.compiled.core, program.state_bytes, None)
        return program

    def __init__(self, program: LeakyProgram, key: int, device: Device, cache_bytes: int | None) -> None:
        self._sampler = InjectedSampler(program, device, cache_bytes)
        tables = program.layers.tables(program.task.circuit, program.layers.num_last_bits)
        # The layers' rows are held twice: as they come, and with the injected bits made contiguous.
        super().__init__(program, key, device, tables, 2 * tables.row_words + self._sampler.row_words)

    def _records(self, shots: int, shot_offset: int) -> Records:
        history = self._layer_records(shots, shot_offset, postselects=False)
        return self._sampler.records(self._key, shot_offset, history.detectors, history.measurements)


class InjectedSampler:
    """The compiled sampler of the stand-in, which adds the faults that the layers have drawn to its own."""

    def __init__(self, program: LeakyProgram, device: Device, cache_bytes: int | None) -> None:
        self._runner = runner = open_runner(program, device, cache_bytes)
        self._xp, self.row_words = runner.backend.xp, sum(runner.packed.row_words)
        self._noise = runner.load(program.pauli_rates, plain_draws(program.pauli_rates))
        by_source = {channel.source: channel.mechanisms for channel in program.compiled.mechanisms.channels}
        mechanisms = [np.zeros((0, 1), np.int32), *map(by_source.__getitem__, program.injected_sources)]
        self._effects = self._xp.asarray(np.concatenate(mechanisms).ravel() + runner.packed.first_mechanism)

    def records(
        self, layers_key: int, shot_offset: int, heralds: DeviceArray, faults: DeviceArray
    ) -> Records:
        injected, own_key = (self._xp.ascontiguousarray(faults), self._effects), philox_key(layers_key, b"")
        records = self._runner.records(self._noise, own_key, shot_offset, len(faults), injected)
        detectors = records.detectors
        detectors ^= heralds
        return records


def frame_obstacle(circuit: Circuit) -> NotCssError | None:
    """What keeps frames from a circuit that has leakage, loss or noise that depends on the state."""
    found = _frames(circuit)
    return found if isinstance(found, NotCssError) else None


def _frames(circuit: Circuit) -> Layers | NotCssError | None:
    if not (has_leakage(circuit) or first_state_noise(circuit)):
        return None
    check_no_pauli_observable(circuit)
    if block := first_block(circuit):
        return NotCssError("IF opens a block", block.line)
    try:
        return _css_layers(*grid_key(without_excess(circuit)))
    except NoMixtureError as lack:
        # More dephasing would not help a circuit that is not CSS.
        found = _css_layers(*grid_key(circuit))
        return found if isinstance(found, NotCssError) else lack


@lru_cache(maxsize=4)
@collector_paused()
def _css_layers(circuit: Circuit, lines: tuple[int, ...]) -> Layers | NotCssError:
    layers = Layers(circuit)
    try:
        add_history(circuit, layers, CssFrames(circuit, layers))
    except NotCssError as obstacle:
        return obstacle.with_traceback(None)
    if first_state_noise(circuit):  # others keep their draws, and so their counts for a seed
        layers.pool()
    return layers
