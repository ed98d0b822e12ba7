"""The part of a job's setup that needs no device, and that another process can therefore do ahead of time."""

from contextlib import suppress

from qecsweep_actors.worker.job import SMALL_BYTES, Job
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.once import answers_about
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.hardware.shelf import Shelf, current_shelf, key_of
from qecsweep_kernels.sampler.compiler.sharing import shape_of
from qecsweep_kernels.sampler.program import compile_task


def parse_ahead(text: str, shelf: Shelf) -> None:
    """Leaves the circuit on the shelf, with the answers that the driver's checks ask for."""
    with suppress(InputError):
        circuit = parse_circuit(text)
        for question in (contents_of, format_circuit, shape_of):
            question(circuit)
        shelf.store(key_of("parsed", text), (circuit, answers_about(circuit)))


def parsed(text: str) -> Circuit:
    """As `parse_circuit`, unless another process has done it."""
    if len(text) > SMALL_BYTES and (shelf := current_shelf()):
        with suppress(OSError):
            found: tuple[Circuit, dict[str, object]] = shelf.load(key_of("parsed", text))
            circuit, answers = found
            answers_about(circuit).update(answers)
            return circuit
    return parse_circuit(text)


def analyse(packed: bytes, shelf: Shelf) -> None:
    """Leaves what it finds on the shelf, which must be this process's own."""
    job = Job.unpacked(packed)
    answers = answers_about(job.source.task.circuit)
    with suppress(InputError):
        _ = compile_task(task := job.source.checked_task).pauli_rates
        shelf.store(key_of("answers", packed), answers)
        if job.decoder.decodes:
            job.decoder.error_model(task.circuit).use_shelf()


def with_answers(packed: bytes) -> Job:
    """Unpacks it, and takes what has been found out about its circuit."""
    job = Job.unpacked(packed)
    if len(packed) > SMALL_BYTES and (shelf := current_shelf()):
        with suppress(OSError):
            answers_about(job.source.task.circuit).update(shelf.load(key_of("answers", packed)))
    return job
