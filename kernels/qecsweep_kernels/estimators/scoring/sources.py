"""Where a point's shots come from: a circuit, an error model or a recording.

A source is plain data, which the driver can send to any worker. Once opened, it gives any range of its shots.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module

import numpy as np

from qecsweep_kernels.circuit.contents import Contents, contents_of
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.size import long_loop
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.models.as_circuit import scale_model
from qecsweep_kernels.decoders.models.soft import Heralding, SoftReadout
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import CompiledStage, DecoderPool, Target
from qecsweep_kernels.decoders.stages.none import NoFlips
from qecsweep_kernels.decoders.stages.postselection import Postselecting
from qecsweep_kernels.errors import InputError, located
from qecsweep_kernels.estimators.learning.learner import FOLDS, LearnedModels, check_learnable, learned_models
from qecsweep_kernels.estimators.scoring.counter import ShotCounter, checked_model, open_counter
from qecsweep_kernels.estimators.scoring.folds import ByFold, WithFolds
from qecsweep_kernels.estimators.scoring.scorer import Scorer
from qecsweep_kernels.estimators.scoring.soft_shots import (
    WithHeralds,
    gaussian_records,
    mean_doubts,
    open_gaussian,
    soft_readout_for,
)
from qecsweep_kernels.estimators.scoring.streams.repetition import check_streamable
from qecsweep_kernels.estimators.scoring.streams.stream import Stream
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task
from qecsweep_kernels.shots.bits import word_count
from qecsweep_kernels.shots.census import Census
from qecsweep_kernels.shots.recorded import RecordedShots, Recording
from qecsweep_kernels.shots.records import ShotReader


@dataclass(frozen=True)
class PointSource(ABC):
    task: Task  # the circuit that draws its shots, if any does, and which of them are kept
    soft_readout: bool = field(default=False, kw_only=True)  # its decoder gets each measurement's doubt

    @property
    def is_streamed(self) -> bool:
        return not self.soft_readout and long_loop(self.task.circuit) is not None

    @property
    def checked_task(self) -> Task:
        """For checks and warnings. A short copy stands in for a circuit that is streamed."""
        loop = long_loop(self.task.circuit) if self.is_streamed else None
        return replace(self.task, circuit=loop.sample) if loop else self.task

    def own_model(self) -> Circuit | str | None:
        """What a decoder gets unless it is given another. None stands for the task's circuit."""
        return None

    @property
    def recorded_shots(self) -> int | None:
        """How many there are, if they were read and counted. No seed changes such shots."""
        return None

    @abstractmethod
    def check(self, spec: DecoderSpec) -> None:
        """Raises InputError for what `open` would refuse, beyond the circuit and its model."""

    @abstractmethod
    def open(
        self, spec: DecoderSpec, seed: int, device: Device, pool: DecoderPool | None = None
    ) -> ShotCounter:
        """Raises InputError for a decoder that does not fit."""


@dataclass(frozen=True)
class CircuitSource(PointSource):
    measurements: bool = False  # whether its records hold them

    def check(self, spec: DecoderSpec) -> None:
        if self.soft_readout:
            soft_readout_for(spec, self.task.circuit, gaussian_records(self.task.circuit))

    def open(
        self, spec: DecoderSpec, seed: int, device: Device, pool: DecoderPool | None = None
    ) -> ShotCounter:
        if self.soft_readout:
            return open_gaussian(self.task, self.measurements, spec, seed, device, pool)
        if loop := long_loop(self.task.circuit):
            check_streamable(self.task, spec)
        program = compile_task(self.checked_task, measurements=self.measurements)
        engine = open_engine(program, seed, device)
        if not loop:
            return open_counter(engine, spec, pool)
        checked_model(spec, program)
        no_flips = NoFlips(word_count(program.contents.num_observables), engine.xp)
        scorer = Scorer.of(spec, no_flips, program.contents, program.scored, Target(device, engine.xp, pool))
        stream = Stream(self.task, loop, spec, seed, scorer)
        return ShotCounter(engine, scorer, stream.counts, stream.group)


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
    learns: bool = False  # the decoder's model gives only the errors, and the shots their rates

    @property
    def is_streamed(self) -> bool:
        return False

    @property
    def recorded_shots(self) -> int | None:
        return self.census.shots if self.census else None

    def own_model(self) -> Circuit | str:
        return self.model

    def check(self, spec: DecoderSpec) -> None:
        self._checked_contents(spec)
        self.soft(spec)
        if self.learns and self.census:
            with located("decoder_model"):
                check_learnable(self.model, self.census)

    def open(
        self, spec: DecoderSpec, seed: int, device: Device, pool: DecoderPool | None = None
    ) -> ShotCounter:
        assert self.recording
        contents, soft = self._checked_contents(spec), self.soft(spec)
        scorer = self.scorer(spec, device, pool, soft)
        if self.census:
            self.census.confirm(self.recording, contents)
        xp = scorer.target.xp
        reader: ShotReader = RecordedShots(self.recording, contents, xp)
        reader = WithHeralds(reader, Heralding(soft, xp)) if soft else reader
        return ShotCounter(WithFolds(reader, FOLDS, xp) if self.learns else reader, scorer)

    def learned(self) -> LearnedModels:
        assert self.recording
        assert self.census
        return learned_models(self.model, self.recording, contents_of(self.task.circuit), self.census)

    def soft(self, spec: DecoderSpec) -> SoftReadout | None:
        if not self.soft_readout:
            return None
        assert not isinstance(self.model, str), "measurements need a circuit"
        return soft_readout_for(spec, self.model)

    def scorer(
        self,
        spec: DecoderSpec,
        device: Device,
        pool: DecoderPool | None = None,
        soft: SoftReadout | None = None,
    ) -> Scorer:
        """With `soft`, it takes rows that end with the heralds."""
        target = Target(device, import_module("cupy" if device == "gpu" else "numpy"), pool)
        contents = self._checked_contents(spec)
        contents = replace(contents, num_detectors=soft.num_detectors) if soft else contents
        scored = self.task.observables or tuple(range(contents.num_observables))

        def compiled(model: Circuit | str | None) -> CompiledStage:
            decoder: CompiledStage = NoFlips(word_count(contents.num_observables), target.xp)
            if spec.decodes:
                decoder = spec.compile(
                    replace(spec, model=model).error_model(self.task.circuit), scored, target
                )
            if self.task.postselect:  # no sampler has discarded any
                decoder = Postselecting(decoder, self.task.postselect, contents.num_detectors, target.xp)
            return decoder

        if self.learns:
            decoder: CompiledStage = ByFold([*map(compiled, self._fold_models(soft))], target.xp)
        else:
            decoder = compiled(soft.with_heralds(soft.base) if soft else spec.model)
        return Scorer.of(spec, decoder, contents, scored, target)

    def _fold_models(self, soft: SoftReadout | None) -> Sequence[str]:
        assert self.recording
        texts = self.learned().for_fold
        if not soft:
            return texts
        means = mean_doubts(RecordedShots(self.recording, contents_of(self.task.circuit), np), soft, FOLDS)
        return [soft.with_heralds(soft.without_mean_doubts(*own)) for own in zip(texts, means, strict=True)]

    def _checked_contents(self, spec: DecoderSpec) -> Contents:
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
        if model.is_noiseless and not self.soft_readout:
            raise InputError("The model has no errors, so it explains no detection. Give one with its noise.")
        return Contents(model.num_detectors, model.num_observables, 0, 0, (), ())
