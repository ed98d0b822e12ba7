"""A task, which has the probabilities and settings, with the compiled circuit that a grid of p shares."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pkgutil import resolve_name
from weakref import WeakKeyDictionary

from qecsweep_kernels.circuit.contents import Contents, output_line
from qecsweep_kernels.circuit.gates import IF
from qecsweep_kernels.circuit.model import Circuit, written
from qecsweep_kernels.circuit.size import check_unrolled
from qecsweep_kernels.circuit.task import Precision, Task
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.errors import CircuitError, InputError
from qecsweep_kernels.hardware.shelf import current_shelf, key_of
from qecsweep_kernels.sampler.compiler.stages import CompiledCircuit
from qecsweep_kernels.sampler.reference import ReferenceRun, run_reference
from qecsweep_kernels.sampler.runner import check_fits
from qecsweep_kernels.sampler.tables.fault_rates import Rates, noise_rates
from qecsweep_kernels.sampler.tables.packed import PackedCircuit, pack_circuit
from qecsweep_kernels.sampler.tables.tree import TERMINAL_BYTES_PER_AMPLITUDE

# The first that takes a circuit samples it. They go by name, because they build on this module.
ENGINES = (
    "qecsweep_kernels.sampler.frames.engines:FrameEngine",
    "qecsweep_kernels.sampler.frames.engines:InjectionEngine",
    "qecsweep_kernels.sampler.gadget_engine:GadgetEngine",
    "qecsweep_kernels.sampler.engine:PauliEngine",
)

_REFERENCE_RUNS: WeakKeyDictionary[CompiledCircuit, ReferenceRun] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Program:
    """An engine for noise that the compiler does not take adds what it needs in a subclass."""

    task: Task
    compiled: CompiledCircuit = field(repr=False)  # of `pauli_circuit`
    engine: str = field(default=ENGINES[-1], kw_only=True)

    @property
    def contents(self) -> Contents:
        return self.compiled.contents

    @property
    def pauli_circuit(self) -> Circuit:
        """With the same outputs as the task's, and only Pauli noise."""
        return self.task.circuit

    @property
    def engine_name(self) -> str:
        return str(resolve_name(self.engine).name)

    @property
    def width(self) -> int:
        return self.compiled.core.width

    @property
    def state_bytes(self) -> int:
        if self.compiled.is_terminal:
            return TERMINAL_BYTES_PER_AMPLITUDE << self.width
        return (16 if self.task.precision == "double" else 8) << self.width

    @cached_property
    def pauli_rates(self) -> Rates:
        find = partial(noise_rates, self.compiled.mechanisms, self.pauli_circuit)
        if (shelf := current_shelf()) is None:
            return find()
        key = key_of("rates", circuit_digest(self.pauli_circuit), self.compiled.num_measurement_columns)
        return shelf.fetch(key, find)

    @property
    def rates(self) -> Rates:
        """Of all the noise."""
        if other_noise := resolve_name(self.engine).uncounted_noise:
            raise InputError(
                f"{other_noise} are not independent Pauli faults, so they cannot be counted or listed one by "
                'one. Sample this circuit with method = "direct".'
            )
        return self.pauli_rates

    @property
    def faults_per_shot(self) -> float:
        return self.pauli_rates.faults_per_shot

    @property
    def _reference_run(self) -> ReferenceRun:
        if self.compiled not in _REFERENCE_RUNS:
            _REFERENCE_RUNS[self.compiled] = run_reference(self.pauli_circuit, self.compiled)
        return _REFERENCE_RUNS[self.compiled]

    @property
    def reference(self) -> tuple[int, ...]:
        """The bits that are XORed into the detectors, then into the observables."""
        if self.task.reference == "noiseless":
            self._check_discards()
            return self._reference_run.bits
        if self.task.reference == "raw":
            return (0,) * (self.contents.num_detectors + self.contents.num_observables)
        bits, heralds = self.task.reference, self.contents.num_heralds  # it may leave out theirs, which are 0
        observables = bits[len(bits) - self.contents.num_observables :]
        return bits[: self.contents.num_detectors - heralds] + (0,) * heralds + observables

    def _check_discards(self) -> None:
        """Where a WHILE usually fails, so does the reference run, and DISCARD would keep the failures."""
        run, circuit = self._reference_run, self.task.circuit
        for index in self.contents.discard_detectors:
            if run.bits[index] and index in run.random and any(i.name == IF for i in written(circuit)):
                raise CircuitError(
                    "this DISCARD is random, and odd in the noiseless run, so the shots in which it is odd "
                    'would be kept. To discard those, set reference = "raw".',
                    output_line(circuit, f"D{index}"),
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
        chosen = self.task.observables
        return tuple(range(self.contents.num_observables)) if chosen is None else chosen

    def packed(self, precision: Precision) -> PackedCircuit:
        return pack_circuit(self.compiled, self.postselect, self.scored, self.reference, precision)


def compile_task(task: Task, *, measurements: bool = False) -> Program:
    check_unrolled(task.circuit)
    for engine in ENGINES:
        program: Program | None = resolve_name(engine).program_for(task, measurements)
        if program is not None:
            _check_settings(task, program.contents)
            check_fits(program.compiled.core, program.state_bytes, None)
            return replace(program, engine=engine)
    raise AssertionError("the last engine takes every circuit")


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
            f"{detectors} detectors, then for each of the {contents.num_observables} observables."
        )
