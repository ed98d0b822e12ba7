"""A task, which has the probabilities and settings, with the compiled circuit that a grid of p shares."""

from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.circuit.leakage import has_leakage
from qecsweep_kernels.circuit.model import Circuit, unrolled, written
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.sampler.compiler.sharing import collector_paused, compile_shared
from qecsweep_kernels.sampler.compiler.stages import ALL_PASSES, CompiledCircuit, Passes
from qecsweep_kernels.sampler.frames.compiling import LeakyCircuit, compile_leaky
from qecsweep_kernels.sampler.reference import ReferenceRun, run_reference
from qecsweep_kernels.sampler.runner import check_fits
from qecsweep_kernels.sampler.tables.fault_rates import Rates, noise_rates
from qecsweep_kernels.sampler.tables.tree import TERMINAL_BYTES_PER_AMPLITUDE

_REFERENCE_RUNS: WeakKeyDictionary[CompiledCircuit, ReferenceRun] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Program:
    task: Task
    compiled: CompiledCircuit = field(repr=False)  # of `pauli_circuit`
    leaky: LeakyCircuit | None = field(default=None, repr=False)

    @property
    def contents(self) -> Contents:
        return self.leaky.layers.contents if self.leaky else self.compiled.contents

    @property
    def pauli_circuit(self) -> Circuit:
        return self.leaky.pauli_circuit if self.leaky else self.task.circuit

    @property
    def width(self) -> int:
        return self.compiled.core.width

    @property
    def peak_line(self) -> int | None:
        return self.compiled.core.peak_line

    @property
    def state_bytes(self) -> int:
        if self.compiled.is_terminal:
            return TERMINAL_BYTES_PER_AMPLITUDE << self.width
        return (16 if self.task.precision == "double" else 8) << self.width

    @cached_property
    def pauli_rates(self) -> Rates:
        return noise_rates(self.compiled.mechanisms, list(written(self.pauli_circuit)))

    @property
    def rates(self) -> Rates:
        """Of all the noise."""
        if self.leaky:
            raise InputError(
                "Leakage and loss are not independent Pauli faults, so they cannot be counted or listed one "
                'by one. Sample this circuit with method = "direct".'
            )
        return self.pauli_rates

    @property
    def faults_per_shot(self) -> float:
        leaving = (
            i for i in unrolled(self.task.circuit if self.leaky else ()) if i.name in ("LEAKAGE", "LOSS")
        )
        return self.pauli_rates.faults_per_shot + sum(i.args[0] * len(i.targets) for i in leaving)

    @property
    def _reference_run(self) -> ReferenceRun:
        if self.compiled not in _REFERENCE_RUNS:
            with collector_paused():
                run = run_reference(self.pauli_circuit, self.compiled)
            _REFERENCE_RUNS[self.compiled] = run
        return _REFERENCE_RUNS[self.compiled]

    @property
    def reference(self) -> tuple[int, ...]:
        """The bits that are XORed into the detectors, then into the observables."""
        if self.task.reference == "noiseless":
            return self._reference_run.bits
        if self.task.reference == "raw":
            return (0,) * (self.contents.num_detectors + self.contents.num_observables)
        bits, own = self.task.reference, self.contents.num_detectors - self.contents.num_heralds
        return (
            bits[:own] + (0,) * self.contents.num_heralds + bits[len(bits) - self.contents.num_observables :]
        )

    @property
    def random_detectors(self) -> tuple[int, ...]:
        return tuple(sorted(i for i in self._reference_run.random if i < self.contents.num_detectors))

    @property
    def random_observables(self) -> tuple[int, ...]:
        first = self.contents.num_detectors
        return tuple(sorted(i - first for i in self._reference_run.random if i >= first))

    @property
    def postselect(self) -> tuple[int, ...]:
        return tuple(sorted({*self.task.postselect, *self.contents.discard_detectors}))

    @property
    def scored(self) -> tuple[int, ...]:
        return (
            tuple(range(self.contents.num_observables))
            if self.task.observables is None
            else self.task.observables
        )


def compile_task(task: Task, *, measurements: bool = False, passes: Passes = ALL_PASSES) -> Program:
    leaky = compile_leaky(task.circuit) if has_leakage(task.circuit) else None
    compiled = compile_shared(leaky.pauli_circuit if leaky else task.circuit, measurements, passes)
    program = Program(task, compiled, leaky)
    _check_settings(task, program.contents)
    check_fits(program.compiled.core, program.state_bytes, None)
    return program


def _check_settings(task: Task, contents: Contents) -> None:
    detectors = contents.num_detectors - contents.num_heralds
    for setting, indices, count, kind in (
        ("postselect", task.postselect, detectors, "detectors"),
        ("observables", task.observables or (), contents.num_observables, "observables"),
    ):
        if outside := [index for index in indices if not 0 <= index < count]:
            raise InputError(
                f"{setting} lists {outside[0]}, but the circuit has {count} {kind}, counted from 0."
            )
    if task.precision not in ("double", "single"):
        raise InputError(f"precision is {task.precision!r}, but must be 'double' or 'single'.")
    outputs = detectors + contents.num_observables
    if task.reference not in ("noiseless", "raw") and (
        len(task.reference) not in (outputs, outputs + contents.num_heralds) or set(task.reference) - {0, 1}
    ):
        raise InputError(
            f"reference must be 'noiseless', 'raw' or {outputs} bits: one for each of the "
            f"{detectors} detectors, then for each of the {contents.num_observables} "
            "observables."
        )
