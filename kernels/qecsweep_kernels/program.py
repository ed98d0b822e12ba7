"""A compiled task. All that does not depend on a probability is shared by the points of a grid."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from qecsweep_kernels.circuit.census import Census, census
from qecsweep_kernels.circuit.gates import GATES
from qecsweep_kernels.circuit.model import Circuit, Instruction, rewritten, written
from qecsweep_kernels.compiler.structure import ALL_PASSES, Passes, Structure, compile_structure
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.reference import ReferenceRun, run_reference
from qecsweep_kernels.runner import check_fits
from qecsweep_kernels.tables.rates import Rates, noise_rates
from qecsweep_kernels.tables.tree import TERMINAL_BYTES_PER_AMPLITUDE
from qecsweep_kernels.task import Task


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects and no cycles. Looking for those would take a third of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True)
class _Skeleton:
    """A circuit with every probability 0. Lines are part of its identity, as errors name them."""

    circuit: Circuit
    lines: tuple[int, ...]
    measurements: bool
    passes: Passes


@dataclass(frozen=True, eq=False)
class _Shared:
    circuit: Circuit
    structure: Structure

    @cached_property
    @_collector_paused()
    def reference_run(self) -> ReferenceRun:
        return run_reference(self.circuit, self.structure.census)


@dataclass(frozen=True, eq=False)
class Program:
    task: Task
    _shared: _Shared = field(repr=False)

    @property
    def structure(self) -> Structure:
        return self._shared.structure

    @property
    def census(self) -> Census:
        return self.structure.census

    @property
    def width(self) -> int:
        return self.structure.core.width

    @property
    def peak_line(self) -> int | None:
        return self.structure.core.peak_line

    @property
    def state_bytes(self) -> int:
        if self.structure.is_terminal:
            return TERMINAL_BYTES_PER_AMPLITUDE << self.width
        return (16 if self.task.precision == "double" else 8) << self.width

    @cached_property
    def rates(self) -> Rates:
        return noise_rates(self.structure.mechanisms, list(written(self.task.circuit)))

    @property
    def faults_per_shot(self) -> float:
        return self.rates.faults_per_shot

    @property
    def reference(self) -> tuple[int, ...]:
        """The bits that are XORed into the detectors, then into the observables."""
        if self.task.reference == "noiseless":
            return self._shared.reference_run.bits
        if self.task.reference == "raw":
            return (0,) * (self.census.num_detectors + self.census.num_observables)
        return self.task.reference

    @property
    def random_detectors(self) -> tuple[int, ...]:
        return tuple(sorted(i for i in self._shared.reference_run.random if i < self.census.num_detectors))

    @property
    def random_observables(self) -> tuple[int, ...]:
        first = self.census.num_detectors
        return tuple(sorted(i - first for i in self._shared.reference_run.random if i >= first))

    @property
    def postselect(self) -> tuple[int, ...]:
        return tuple(sorted({*self.task.postselect, *self.census.discard_detectors}))

    @property
    def scored(self) -> tuple[int, ...]:
        return (
            tuple(range(self.census.num_observables))
            if self.task.observables is None
            else self.task.observables
        )


def compile_task(task: Task, *, measurements: bool = False, passes: Passes = ALL_PASSES) -> Program:
    lines = tuple(instruction.line for instruction in written(task.circuit))
    program = Program(
        task, _compile(_Skeleton(without_probabilities(task.circuit), lines, measurements, passes))
    )
    _check_settings(task, program.census)
    check_fits(program.structure.core, program.state_bytes, None)
    return program


def without_probabilities(circuit: Circuit) -> Circuit:
    return rewritten(circuit, _blanked)


def _blanked(instruction: Instruction) -> list[Instruction]:
    if GATES[instruction.name].args_are_probabilities:
        return [replace(instruction, args=(0.0,) * len(instruction.args))]
    return [instruction]


@lru_cache(maxsize=8)
@_collector_paused()
def _compile(skeleton: _Skeleton) -> _Shared:
    circuit = skeleton.circuit
    return _Shared(
        circuit, compile_structure(circuit, census(circuit), skeleton.measurements, skeleton.passes)
    )


def _check_settings(task: Task, census: Census) -> None:
    for setting, indices, count, kind in (
        ("postselect", task.postselect, census.num_detectors, "detectors"),
        ("observables", task.observables or (), census.num_observables, "observables"),
    ):
        if outside := [index for index in indices if not 0 <= index < count]:
            raise InputError(
                f"{setting} lists {outside[0]}, but the circuit has {count} {kind}, counted from 0."
            )
    if task.precision not in ("double", "single"):
        raise InputError(f"precision is {task.precision!r}, but must be 'double' or 'single'.")
    outputs = census.num_detectors + census.num_observables
    if task.reference not in ("noiseless", "raw") and (
        len(task.reference) != outputs or set(task.reference) - {0, 1}
    ):
        raise InputError(
            f"reference must be 'noiseless', 'raw' or {outputs} bits: one for each of the "
            f"{census.num_detectors} detectors, then for each of the {census.num_observables} observables."
        )
