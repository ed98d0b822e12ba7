"""Shots with the heralds of their readouts' doubts: recorded ones, and those drawn from two Gaussians."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from importlib import import_module
from itertools import count
from typing import Any

import numpy as np
from scipy.special import ndtri

from qecsweep_kernels.circuit.model import Circuit, rewritten
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.models.conditionals import Floats
from qecsweep_kernels.decoders.models.soft import Heralding, SoftReadout, misread_chances, without_misreads
from qecsweep_kernels.decoders.models.table import Indices
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import DecoderPool, Target
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.counter import ShotCounter, checked_model, open_counter
from qecsweep_kernels.estimators.scoring.exp_vals import uniform_draws
from qecsweep_kernels.estimators.scoring.scorer import Scorer
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.engine import Engine, open_engine
from qecsweep_kernels.sampler.program import Program, compile_task
from qecsweep_kernels.sampler.tables.streams import philox_key
from qecsweep_kernels.shots.bits import pack, to_words
from qecsweep_kernels.shots.conversion import Conversion, Converter
from qecsweep_kernels.shots.records import Records, ShotReader

_DOUBTS_AT_ONCE = {"cpu": 2**20, "gpu": 2**25}


def _in_slices(read: Callable[[int, int], Records], shots: int, first: int, width: int, xp: Any) -> Records:
    """Doubts take many times the memory of the bits by which a batch is sized. A shot has `width` of them."""
    most, parts = 1 + _DOUBTS_AT_ONCE["cpu" if xp is np else "gpu"] // width, []
    for done in range(0, max(shots, 1), most):
        parts.append(read(min(most, shots - done), first + done))
        if len(parts[-1].discarded) < most:
            break
    arrays = (field.name for field in fields(Records) if hasattr(getattr(parts[0], field.name), "shape"))
    return replace(parts[0], **{name: xp.concatenate([getattr(p, name) for p in parts]) for name in arrays})


@dataclass(frozen=True, slots=True)
class WithHeralds:
    """A `ShotReader`, around one whose records have doubts."""

    inner: ShotReader
    heralding: Heralding

    @property
    def postselects(self) -> bool:
        return self.inner.postselects

    def records(self, shots: int, shot_offset: int) -> Records:
        return _in_slices(self._records, shots, shot_offset, self.heralding.width, self.heralding.xp)

    def _records(self, shots: int, shot_offset: int) -> Records:
        records = self.inner.records(shots, shot_offset)
        return replace(
            records, detectors=self.heralding.appended(records.detectors, records.doubts), doubts=None
        )


def soft_readout_for(spec: DecoderSpec, circuit: Circuit, records: Indices | None = None) -> SoftReadout:
    if spec.decodes and not spec.abilities.uses_heralds:
        raise InputError(
            f"The decoder {spec.name!r} takes no priors of a shot's own, which soft readout gives. "
            "Use one that takes heralds, such as 'matching' or 'best'."
        )
    return SoftReadout(circuit, circuit if spec.model is None else spec.model, records)


def mean_doubts(reader: ShotReader, soft: SoftReadout, folds: int) -> Floats:
    """Of each group, in the shots outside each fold."""
    heralding, sums, shots = Heralding(soft, np), np.zeros((folds, soft.groups)), np.zeros((folds, 1))
    size = folds * (1 + _DOUBTS_AT_ONCE["cpu"] // folds // heralding.width)
    for first in count(0, size):
        doubts = heralding.joined(reader.records(size, first).doubts)
        for fold in range(folds):
            sums[fold] += doubts[fold::folds].sum(axis=0)
            shots[fold] += len(doubts[fold::folds])
        if len(doubts) < size:
            break
    return np.asarray((sums.sum(axis=0) - sums) / (shots.sum() - shots))


def gaussian_records(circuit: Circuit) -> Indices:
    chances = misread_chances(circuit)
    if not chances.any():
        raise InputError(
            "The circuit has no M(p), whose p sets the overlap of the two Gaussians. An X_ERROR before a "
            "measurement is no misread. Write M(p), or add a model under [noise]."
        )
    if chances.max() >= 0.5:
        raise InputError(f"A measurement is misread with probability {chances.max():g}. Keep it below 0.5.")
    return np.flatnonzero(chances)


def open_gaussian(
    task: Task, measurements: bool, spec: DecoderSpec, seed: int, device: Device, pool: DecoderPool | None
) -> ShotCounter:
    soft = soft_readout_for(spec, task.circuit, gaussian_records(task.circuit))
    program = compile_task(task, measurements=measurements)
    engine = GaussianEngine(program, seed, device, soft, measurements)
    contents = replace(program.contents, num_detectors=soft.num_detectors)
    if not spec.decodes:
        counter = open_counter(engine, spec, pool)
        return replace(counter, scorer=replace(counter.scorer, contents=contents))
    if checked_model(spec, program).num_detectors > program.contents.num_detectors:
        raise InputError(
            "decoder_model: Soft readout takes no virtual nodes. Give the circuit's own detectors."
        )
    target, model = Target(device, engine.xp, pool), replace(spec, model=soft.with_heralds(soft.base))
    decoder = spec.compile(model.error_model(task.circuit), program.scored, target)
    return ShotCounter(engine, Scorer.of(spec, decoder, contents, program.scored, target))


class GaussianEngine(Engine):
    """Each M(p) gives a signal from one of two Gaussians of equal width, which overlap by p.

    Another engine samples the circuit with no misreads. The signals then flip its outputs, and only after
    that are shots post-selected.
    """

    uncounted_noise = "soft readout"

    @staticmethod
    def program_for(task: Task, measurements: bool) -> None:
        """It takes no circuit unasked."""

    def __init__(
        self, program: Program, seed: int, device: Device, soft: SoftReadout, measurements: bool
    ) -> None:
        circuit, contents = program.task.circuit, program.contents
        key = philox_key(seed, circuit_digest(circuit))
        super().__init__(program, key, device, soft.num_detectors // 64 + 4 * contents.num_measurements)
        xp, soft_records = self.xp, gaussian_records(circuit)
        exact = rewritten(
            without_misreads(circuit), lambda i: [replace(i, name="DETECTOR") if i.name == "DISCARD" else i]
        )
        # The key stands for the seed, so that circuits that differ only in their M(p) get their own draws.
        bare = compile_task(replace(program.task, circuit=exact, postselect=()), measurements=measurements)
        self._inner = open_engine(bare, key, device)
        self._soft_records = xp.asarray(soft_records)
        self._distances = xp.asarray(-ndtri(misread_chances(circuit)[soft_records]))  # of a mean from 0
        self._convert, self._heralding = Converter(Conversion.of_flips(circuit), xp), Heralding(soft, xp)
        self._mask = xp.asarray(pack(np.isin(np.arange(contents.num_detectors), program.postselect)))
        self._ndtri = ndtri if device == "cpu" else import_module("cupyx.scipy.special").ndtri

    def _records(self, shots: int, shot_offset: int) -> Records:
        return _in_slices(self._slice, shots, shot_offset, self._heralding.width, self.xp)

    def _slice(self, shots: int, shot_offset: int) -> Records:
        xp, exact, each = self.xp, self._inner.records(shots, shot_offset), len(self._distances)
        first = np.uint64((self._key + shot_offset * each) % 2**64)
        draws = uniform_draws(xp.arange(shots * each, dtype=np.uint64) + first).reshape(shots, each)
        signals = self._distances + self._ndtri(draws + 2.0**-54)  # positive toward the true outcome
        odds = xp.exp(-2 * self._distances * xp.abs(signals))
        doubts = xp.zeros((shots, self.program.contents.num_measurements))
        misread = xp.zeros(doubts.shape, bool)
        doubts[:, self._soft_records], misread[:, self._soft_records] = odds / (1 + odds), signals < 0
        flips = to_words(misread, False, xp)
        detectors, observables = self._convert(flips)
        detectors ^= exact.detectors
        return replace(
            exact,
            detectors=self._heralding.appended(detectors, doubts),
            observables=observables ^ exact.observables,
            measurements=exact.measurements ^ flips if exact.measurements.shape[1] else exact.measurements,
            discarded=(detectors & self._mask).any(axis=1),
            doubts=doubts if exact.measurements.shape[1] else None,
        )
