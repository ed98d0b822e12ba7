"""Compiling a point ahead of its run, and the warnings that it gives cause for."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial

from qecsweep.points.lines import quoting
from qecsweep.points.point import Label, Point
from qecsweep_actors.local.decoder_trial import DecoderTrials
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.errors import located
from qecsweep_kernels.estimators.scoring.cautions import circuit_warnings, model_warnings, program_warnings
from qecsweep_kernels.estimators.scoring.counter import checked_model
from qecsweep_kernels.sampler.program import Program, compile_task

MAX_NAMED = 12


class OutputWatch:
    """Collects one warning of each kind for each circuit."""

    def __init__(self) -> None:
        self._warnings: dict[tuple[str, str], str] = {}
        self._references: dict[Hashable, tuple[Label, list[int]]] = {}

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings.values())

    def add(self, label: Label, warnings: Iterable[tuple[str, str]]) -> None:
        for kind, message in warnings:
            self._warnings.setdefault((label.circuit, kind), f"{label}: {message}")

    def unsaid(self, warnings: Iterable[tuple[str, str]]) -> list[str]:
        """Those of a kind that it has not seen for any circuit. It then has."""
        said = {key[1] for key in self._warnings}
        new = {("", kind): message for kind, message in warnings if kind not in said}
        self._warnings |= new
        return list(new.values())

    def compare_reference(self, label: Label, program: Program) -> None:
        bits = [int(bit) for bit in program.reference]
        shape = program.contents.num_detectors, program.contents.num_observables
        first, first_bits = self._references.setdefault((label.circuit, shape), (label, bits))
        names = [f"{kind}{index}" for kind, count in zip("DL", shape, strict=True) for index in range(count)]
        if changed := [name for name, a, b in zip(names, bits, first_bits, strict=True) if a != b]:
            self._warnings.setdefault(
                (label.circuit, "changes"),
                f"The noiseless reference changes across the grid: {named(changed)} between ({first}) and "
                f"({label}). If a rotation is noise, tag it, as in R_Z[noise](0.02); "
                "or give the reference's bits.",
            )


def compile_point(point: Point, watch: OutputWatch, trials: DecoderTrials | None = None) -> Program:
    """Without `trials`, only the decoder's model is checked."""
    with located(point.label):
        with quoting(partial(format_circuit, point.task.circuit) if point.is_generated else None):
            program = compile_task(point.source.checked_task)
        point.source.check(point.decoder)
        if trials:
            trials.check(point.decoder, program)
        elif point.decoder.decodes:
            checked_model(point.decoder, program)
        watch.add(point.label, point_warnings(point, program))
    if point.task.reference == "noiseless":
        watch.compare_reference(point.label, program)
    return program


def point_warnings(point: Point, program: Program | None) -> Iterator[tuple[str, str]]:
    """Each with a key for its kind. Recorded shots have no program."""
    yield from circuit_warnings(point.task)
    yield from model_warnings(point.decoder, point.source.checked_task)
    yield from program_warnings(point.decoder, program) if program else ()
    if program and point.task.reference == "noiseless" and (random := random_outputs(program)):
        advice = 'If that is not meant, check the circuit, or set reference = "raw".'
        effect = "Discards and errors are counted against one arbitrary outcome."
        yield "random", f"Random even without noise: {named(random)}. {effect} {advice}"


def random_outputs(program: Program) -> list[str]:
    """The post-selected detectors and scored observables that are random in the reference run."""
    task = program.task
    detectors = sorted(set(program.random_detectors).intersection(task.postselect))
    observables = [i for i in program.random_observables if task.observables is None or i in task.observables]
    return [f"D{index}" for index in detectors] + [f"L{index}" for index in observables]


def named(outputs: Sequence[str]) -> str:
    words = {"D": "detector", "L": "observable"}
    shown = [f"{words[name[0]]} {name[1:]}" for name in outputs]
    if len(shown) > MAX_NAMED + 1:
        shown[MAX_NAMED // 2 : -MAX_NAMED // 2] = [f"{len(shown) - MAX_NAMED} more"]
    return ", ".join(shown)
