"""The part of a job's setup that needs no device, and that another process can therefore do ahead of time."""

from contextlib import suppress

from qecsweep_actors.worker.job import Job
from qecsweep_kernels.circuit.once import answers_about
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.hardware.shelf import Shelf, current_shelf, key_of
from qecsweep_kernels.sampler.program import compile_task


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
    if shelf := current_shelf():
        with suppress(OSError):
            answers_about(job.source.task.circuit).update(shelf.load(key_of("answers", packed)))
    return job
