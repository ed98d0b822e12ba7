"""Where a point's shots come from: a circuit, an error model or a recording.

A source is plain data, which the driver can send to any worker. Once opened, it gives any range of its shots.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from importlib import import_module

from qecsweep_kernels.circuit.contents import Contents, contents_of
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.size import long_loop
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.models.as_circuit import scale_model
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import CompiledStage, DecoderPool, Target
from qecsweep_kernels.decoders.stages.none import NoFlips
from qecsweep_kernels.decoders.stages.postselection import Postselecting
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.counter import ShotCounter, open_counter
from qecsweep_kernels.estimators.scoring.scorer import Scorer
from qecsweep_kernels.estimators.scoring.stream import Stream, check_streamable
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task
from qecsweep_kernels.shots.bits import word_count
from qecsweep_kernels.shots.census import Census
from qecsweep_kernels.shots.recorded import RecordedShots, Recording


@dataclass(frozen=True)
class PointSource(ABC):
    task: Task  # the circuit that draws its shots, if any does, and which of them are kept

    @property
    def is_streamed(self) -> bool:
        return long_loop(self.task.circuit) is not None

    @property
    def checked_task(self) -> Task:
        """For checks and warnings. A short copy stands in for a circuit that is streamed."""
        loop = long_loop(self.task.circuit)
        return replace(self.task, circuit=loop.sample) if loop else self.task

    def own_model(self) -> Circuit | str | None:
        """What a decoder gets unless it is given another. None stands for the task's circuit."""
        return None

    @property
    def recorded_shots(self) -> int | None:
        """How many there are, if they were read and counted. No seed changes such shots."""
        return None

    @abstractmethod
    def open(
        self, spec: DecoderSpec, seed: int, device: Device, pool: DecoderPool | None = None
    ) -> ShotCounter:
        """Raises InputError for a decoder that does not fit."""


@dataclass(frozen=True)
class CircuitSource(PointSource):
    measurements: bool = False  # whether its records hold them

    def open(
        self, spec: DecoderSpec, seed: int, device: Device, pool: DecoderPool | None = None
    ) -> ShotCounter:
        if loop := long_loop(self.task.circuit):
            check_streamable(self.task, spec)
        program = compile_task(self.checked_task, measurements=self.measurements)
        counter = open_counter(open_engine(program, seed, device), spec, pool)
        if loop:
            return replace(counter, shortcut=Stream(self.task, loop, spec, seed, counter.scorer).counts)
        return counter


@dataclass(frozen=True, kw_only=True)
class ModelSource(CircuitSource):
    """A .dem. Its task holds `model_circuit` of it, so the one compiled sampler draws its errors."""

    text: str
    scale: float = 1  # of the text's probabilities. The task's have it already

    def own_model(self) -> str:
        return scale_model(self.text, self.scale)


@dataclass(frozen=True)
class RecordedSource(PointSource):
    """Shots from elsewhere, which a model describes. Only in a sweep does its task have a circuit."""

    model: Circuit | str
    recording: Recording | None = None  # None if the caller has the shots, and needs only `scorer`
    census: Census | None = None  # a sweep's

    @property
    def recorded_shots(self) -> int | None:
        return self.census.shots if self.census else None

    def own_model(self) -> Circuit | str:
        return self.model

    def open(
        self, spec: DecoderSpec, seed: int, device: Device, pool: DecoderPool | None = None
    ) -> ShotCounter:
        assert self.recording
        scorer = self.scorer(spec, device, pool)
        if self.census:
            self.census.confirm(self.recording, scorer.contents)
        return ShotCounter(RecordedShots(self.recording, scorer.contents, scorer.target.xp), scorer)

    def scorer(self, spec: DecoderSpec, device: Device, pool: DecoderPool | None = None) -> Scorer:
        target = Target(device, import_module("cupy" if device == "gpu" else "numpy"), pool)
        contents = self.checked_contents(spec)
        scored = self.task.observables or tuple(range(contents.num_observables))
        decoder: CompiledStage = NoFlips(word_count(contents.num_observables), target.xp)
        if spec.decodes:
            decoder = spec.compile(spec.error_model(self.task.circuit), scored, target)
        if self.task.postselect:  # no sampler has discarded any
            decoder = Postselecting(decoder, self.task.postselect, contents.num_detectors, target.xp)
        return Scorer(decoder, contents, scored, spec.postselect_observables, target, min_gap=spec.min_gap)

    def checked_contents(self, spec: DecoderSpec) -> Contents:
        """What a shot holds. Raises InputError unless the decoder's model has just that."""
        own = contents_of(self.task.circuit)
        if not spec.decodes:
            if not self.census:
                raise InputError("decoder: 'none' decodes nothing. Name one, such as 'matching'.")
            return Contents(own.num_detectors, own.num_observables, 0, 0, (), ())
        model = spec.error_model(self.task.circuit)
        model.use_shelf()
        found = f"The model has {model.num_detectors} detectors and {model.num_observables} observables"
        if not model.num_detectors or not model.num_observables:
            raise InputError(f"{found}. A decoder needs at least one of each.")
        if self.census and (own.num_detectors, own.num_observables) != (
            model.num_detectors,
            model.num_observables,
        ):
            raise InputError(
                f"{found}, but the shots have {own.num_detectors} and {own.num_observables}. "
                "Give the model of the circuit that was run."
            )
        if model.is_noiseless:
            raise InputError("The model has no errors, so it explains no detection. Give one with its noise.")
        return Contents(model.num_detectors, model.num_observables, 0, 0, (), ())
