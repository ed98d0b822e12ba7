"""Decoders that run on the CPU, whatever the device: behind a cache, and on the workers of a pool."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any

from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.stages.cache import Cached
from qecsweep_kernels.decoders.stages.copies import WithCopies
from qecsweep_kernels.decoders.stages.explained import OnlyExplained
from qecsweep_kernels.decoders.stages.interface import (
    CompiledStage,
    Decoded,
    DecodingTask,
    Stage,
    Target,
    Wrapper,
)
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.bits import Words
from qecsweep_kernels.shots.records import DeviceArray, on_host


class CpuStage(Stage):
    def compile_on_cpu(self, task: DecodingTask) -> CompiledStage:
        """It gets only syndromes that its errors explain."""
        raise NotImplementedError

    def errors(self, model: ErrorModel) -> ErrorMatrix:
        """Those that it chooses from."""
        return model.merged_errors

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        model = task.model.for_matching
        stage = self.compile_for_device(replace(task, model=model), target)
        return stage if model is task.model else WithCopies(stage, task.model, target.xp)

    def compile_for_device(self, task: DecodingTask, target: Target) -> CompiledStage:
        return Cached(_FromDevice(Portable(self, task), target), task.model.num_detectors, target)


class Portable(Wrapper):
    """Pickles as its inputs, and compiles again where it is unpickled: few decoders pickle after use."""

    def __init__(self, stage: CpuStage, task: DecodingTask) -> None:
        self._inputs = stage, task
        task = replace(task, model=stage.abilities.view_of(task.model))
        with failure_as_bad_input("compile"):
            super().__init__(OnlyExplained(stage.compile_on_cpu(task), stage.errors(task.model)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._inputs

    def decode(self, syndromes: Words) -> Decoded:
        with failure_as_bad_input("decode"):
            return self.inner.decode(syndromes)


class _FromDevice(Wrapper):
    def __init__(self, inner: Portable, target: Target) -> None:
        super().__init__(inner)
        self._target = target

    def decode(self, syndromes: DeviceArray) -> Decoded:
        pool, rows = self._target.pool, on_host(syndromes)
        decoded = self.inner.decode(rows) if pool is None else pool.decode(self.inner, rows)
        return decoded.map(self._target.xp.asarray)


@contextmanager
def failure_as_bad_input(action: str) -> Iterator[None]:
    """A decoder's failure would recur on every worker, so it is bad input and no reason to retry."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"The decoder failed to {action}: {type(error).__name__}: {error}") from error


def imported(module: str) -> ModuleType:
    """Of an optional package, which pip knows by the same name."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"The decoder needs the package {module}, but: {error}. "
            f"Install it on every node: pip install {module.replace('_', '-')}"
        ) from error
