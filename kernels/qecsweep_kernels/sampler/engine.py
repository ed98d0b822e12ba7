"""Counts and records of any range of shots of one program, under one seed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import ClassVar
from weakref import WeakValueDictionary

import numpy as np

from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.hardware.counting import count_true
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.backend import backend_type
from qecsweep_kernels.sampler.compiler.sharing import compile_shared
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.sampler.runner import Runner, check_fits
from qecsweep_kernels.sampler.tables.batch import DISCARDS, ERRORS, FIRST_OBSERVABLE
from qecsweep_kernels.sampler.tables.poisson import poisson_draws
from qecsweep_kernels.sampler.tables.streams import philox_key
from qecsweep_kernels.shots.counts import Counts
from qecsweep_kernels.shots.records import Records

_RECORD_BYTES = {"cpu": 8 << 20, "gpu": 1 << 30}
# A branch cache lives as long as any engine that uses it.
_RUNNERS: WeakValueDictionary[tuple[object, ...], Runner] = WeakValueDictionary()


class Engine(ABC):
    """One way to sample, and one line of `ENGINES`. It declares what it can do, and nothing else asks which.

    A subclass is opened with its program, the key of the draws, the device and the size of the branch cache.
    """

    name: ClassVar[str]  # as `check` shows it
    # Its noise that is not independent Pauli faults, in a user's words. Only direct sampling takes that.
    uncounted_noise: ClassVar[str] = ""

    @staticmethod
    @abstractmethod
    def program_for(task: Task, measurements: bool) -> Program | None:
        """None for a circuit that it leaves to the next engine."""

    def __init__(self, program: Program, key: int, device: Device, row_words: int) -> None:
        self.program, self._key, self.device = program, key, device
        self.xp = backend_type(device).xp
        self.postselects = bool(program.postselect)
        # A number of records that fills the device and is a small part of its memory.
        row_bytes = 8 * (row_words + program.contents.num_exp_vals) + 2
        self.batch_rows = max(1, _RECORD_BYTES[device] // row_bytes)

    def counts(self, shots: int, shot_offset: int) -> Counts:
        return sum(map(self._counted, self.record_batches(shots, shot_offset)), Counts())

    def records(self, shots: int, shot_offset: int) -> Records:
        _check_range(shots, shot_offset)
        return self._records(shots, shot_offset)

    def record_batches(self, shots: int, shot_offset: int, most_rows: int | None = None) -> Iterator[Records]:
        """In bounded memory. There is always a first batch, if only an empty one."""
        _check_range(shots, shot_offset)
        rows = min(self.batch_rows, most_rows or self.batch_rows)
        for done in range(0, max(1, shots), rows):
            yield self.records(min(rows, shots - done), shot_offset + done)

    @abstractmethod
    def _records(self, shots: int, shot_offset: int) -> Records: ...

    def _counted(self, records: Records) -> Counts:
        xp, kept, scored = self.xp, ~records.discarded, set(self.program.scored)
        failed, by_observable = xp.zeros(len(kept), bool), []
        for index in range(self.program.contents.num_observables):
            wrong = (records.observables[:, index // 64] & np.uint64(1 << index % 64) != 0) & kept
            by_observable.append(count_true(wrong))
            if index in scored:
                failed |= wrong
        discards, errors = (count_true(rows) for rows in (records.discarded, failed))
        counts = Counts(len(kept), discards, errors, tuple(by_observable))
        return counts + exp_val_sums(records) if records.exp_vals.shape[1] else counts


class PauliEngine(Engine):
    """The compiled sampler, for any gates under Pauli noise. It counts without writing records."""

    name = "Pauli faults"

    @staticmethod
    def program_for(task: Task, measurements: bool) -> Program | None:
        return Program(task, compile_shared(task.circuit, measurements))

    def __init__(self, program: Program, key: int, device: Device, cache_bytes: int | None) -> None:
        self._runner = runner = open_runner(program, device, cache_bytes)
        super().__init__(program, key, device, sum(runner.packed.row_words))
        self._noise = runner.load(
            program.pauli_rates, poisson_draws(runner.packed, program.pauli_rates, runner.keeps_clean)
        )

    def counts(self, shots: int, shot_offset: int) -> Counts:
        _check_range(shots, shot_offset)
        tallies = self._runner.tallies(self._noise, self._key, shot_offset, shots).tolist()
        counts = Counts(shots, tallies[DISCARDS], tallies[ERRORS], tuple(tallies[FIRST_OBSERVABLE:]))
        if self.program.contents.num_exp_vals:
            return sum(map(exp_val_sums, self.record_batches(shots, shot_offset)), counts)
        return counts

    def _records(self, shots: int, shot_offset: int) -> Records:
        return self._runner.records(self._noise, self._key, shot_offset, shots)


def exp_val_sums(records: Records) -> Counts:
    # Transposed, so that each sum runs along memory and is pairwise.
    values = records.exp_vals[~records.discarded].T.copy()
    return Counts(
        exp_val_sum=tuple(values.sum(axis=1).tolist()),
        exp_val_square_sum=tuple((values * values).sum(axis=1).tolist()),
    )


def open_engine(program: Program, seed: int, device: Device, cache_bytes: int | None = None) -> Engine:
    key = philox_key(seed, circuit_digest(program.task.circuit))
    engine: Engine = resolve_name(program.engine)(program, key, device, cache_bytes)
    return engine


def open_runner(program: Program, device: Device, cache_bytes: int | None = None) -> Runner:
    """With `cache_bytes`, it gets a branch cache of its own, which 0 disables."""
    task = program.task
    key = program.compiled, program.postselect, program.scored, task.reference, task.precision, device
    runners = _RUNNERS if cache_bytes is None else {}
    if (runner := runners.get(key)) is None:
        check_fits(program.compiled.core, program.state_bytes, device)
        runner = runners[key] = Runner(program.packed(task.precision), device, cache_bytes)
    return runner


def _check_range(shots: int, shot_offset: int) -> None:
    if shots < 0 or shot_offset < 0 or shots + shot_offset >= 1 << 63:
        raise InputError(f"{shots} shots from shot {shot_offset} do not lie between 0 and 2**63.")
