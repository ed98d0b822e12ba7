"""The shots of each stratum of one program, weighed for every point that they serve."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.estimators.scoring.scorer import Scorer
from qecsweep_kernels.estimators.stratified.faults import counted_faults
from qecsweep_kernels.estimators.stratified.weights import FAILING_PER_SHARD, Measured, Weights
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.engine import open_runner
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.sampler.tables.batch import DISCARDS, ERRORS, LIST_ERRORS, LIST_KEPT, LIST_NONE, LISTED
from qecsweep_kernels.sampler.tables.noise import LoadedNoise
from qecsweep_kernels.sampler.tables.poisson import counted_draws
from qecsweep_kernels.sampler.tables.streams import philox_key
from qecsweep_kernels.sampler.tables.thresholds import CERTAIN
from qecsweep_kernels.shots.counts import Counts
from qecsweep_kernels.shots.records import DeviceArray, Records

_WEIGHED_AT_ONCE = {"cpu": 1 << 18, "gpu": 1 << 25}  # shots, times faults and points


@dataclass(frozen=True, slots=True)
class _Outcomes:
    """Of one batch. The rows ascend. They are those of its errors, or of all its kept shots if asked for."""

    first_shot: int
    counts: Counts
    rows: DeviceArray
    failed: DeviceArray


class StrataSampler:
    def __init__(self, programs: Sequence[Program], seed: int, device: Device, scorer: Scorer | None) -> None:
        """Shots are drawn from the first program. The others must have its structure and layout."""
        self.program, self.scorer = programs[0], scorer
        self.faults = [counted_faults(program) for program in programs]
        self.runner = open_runner(self.program, device)
        self._seed, self._device, self._xp = seed, device, self.runner.backend.xp
        self._digest = circuit_digest(self.program.task.circuit)
        ratios = np.array([faults.ratios_to(self.faults[0]) for faults in self.faults])
        assert np.isfinite(ratios).all()
        assert len({faults.layout for faults in self.faults}) == 1
        self._ratios = self._xp.asarray(ratios)
        self._heaviest = np.maximum(ratios.max(axis=1), 1)
        self._mean_squares = np.array([faults.mean_square_ratio(self.faults[0]) for faults in self.faults])

    def measure(self, stratum: int, shots: int, shot_offset: int) -> Measured:
        weighs = stratum > 0 and len(self.faults) > 1
        counts, sums = Counts(), np.zeros((5, len(self.faults)))
        failing: list[int] = []
        for outcomes in self._outcomes(stratum, shots, shot_offset, lists_kept=weighs):
            counts += outcomes.counts
            sums += self._weighed(stratum, outcomes) if weighs else _unweighed(outcomes.counts)
            if len(failing) < FAILING_PER_SHARD and outcomes.counts.errors:
                rows = outcomes.rows[outcomes.failed][: FAILING_PER_SHARD - len(failing)]
                failing += [outcomes.first_shot + row for row in rows.tolist()]
        columns = np.vstack([sums, shots / self._mean_squares**stratum, self._heaviest**stratum])
        return Measured(
            stratum, counts, tuple(Weights(*point) for point in columns.T.tolist()), tuple(failing)
        )

    def records(self, stratum: int, shots: int, shot_offset: int) -> Records:
        return self.runner.records(self._noise(stratum), self._key(stratum), shot_offset, shots)

    def events(self, stratum: int, first_shot: int, rows: DeviceArray) -> DeviceArray:
        return self.runner.events(self._noise(stratum), self._key(stratum), first_shot, rows, stratum)

    def kept_rows(self, stratum: int, shots: int) -> DeviceArray:
        """Of the first shots. In stratum 0, whose shots may go unlisted, only their number holds."""
        batches = list(self._outcomes(stratum, shots, 0, lists_kept=True))
        if not stratum:
            return self._xp.arange(shots - sum(batch.counts.discards for batch in batches))
        return self._xp.concatenate([batch.first_shot + batch.rows for batch in batches])

    def _key(self, stratum: int) -> int:
        return philox_key(self._seed, self._digest, stratum)

    @cached_property
    def _faulty_noise(self) -> LoadedNoise:
        rates = self.faults[0].rates
        return self.runner.load(rates, counted_draws(self.runner.packed, rates.events))

    def _noise(self, stratum: int) -> LoadedNoise:
        if stratum == 0:
            return self.runner.changed(self._faulty_noise, faulty=np.uint64(0), candidate=np.uint64(0))
        return self.runner.changed(
            self._faulty_noise, survival=np.array([CERTAIN] * stratum + [0], np.uint64)
        )

    def _outcomes(self, stratum: int, shots: int, shot_offset: int, lists_kept: bool) -> Iterator[_Outcomes]:
        if self.scorer is not None:
            for first, scored in self.scorer.batches(Stratum(self, stratum), shots, shot_offset):
                whole = scored.counts
                # Unweighed, a stratum's gaps and errors by observable would pass for the point's.
                counts = Counts(whole.shots, whole.discards, whole.errors, (), scored.decoder_counts)
                rows = self._xp.arange(whole.shots) if scored.kept_rows is None else scored.kept_rows
                yield _Outcomes(first, counts, rows, scored.failed)
            return
        lists = LIST_KEPT if lists_kept else LIST_ERRORS if stratum else LIST_NONE
        batches = self.runner.batches(self._noise(stratum), self._key(stratum), shot_offset, shots, lists)
        for batch, tallies in batches:
            listed = self._xp.sort(batch.listed[: tallies[LISTED]])  # so that sums have one order
            counts = Counts(batch.shots, int(tallies[DISCARDS]), int(tallies[ERRORS]))
            yield _Outcomes(batch.first_shot, counts, listed >> 1, listed & 1 == 1)

    def _weighed(self, stratum: int, outcomes: _Outcomes) -> DeviceArray:
        errors = self._ratio_sums(stratum, outcomes.first_shot, outcomes.rows[outcomes.failed])
        correct = self._ratio_sums(stratum, outcomes.first_shot, outcomes.rows[~outcomes.failed])
        if self._faulty_noise.tables.closing_shift:
            # Most discards have no faults drawn. But they are most of the shots, and ratios average 1.
            return np.vstack([errors, correct, outcomes.counts.shots - errors[0] - correct[0]])
        discarded = self._xp.ones(outcomes.counts.shots, bool)
        discarded[outcomes.rows] = False
        discards = self._ratio_sums(stratum, outcomes.first_shot, self._xp.flatnonzero(discarded))
        return np.vstack([errors, correct, discards[0]])

    def _ratio_sums(self, stratum: int, first_shot: int, rows: DeviceArray) -> DeviceArray:
        """On the host: per point, the sum of these shots' likelihood ratios, then of their squares."""
        xp = self._xp
        sums = xp.zeros((2, len(self.faults)))
        most = max(1, _WEIGHED_AT_ONCE[self._device] // (stratum + len(self.faults)))
        for start in range(0, len(rows), most):
            events = self.events(stratum, first_shot, rows[start : start + most])
            ratios = self._ratios.take(events[:, 0], axis=1)
            for fault in range(1, stratum):
                ratios *= self._ratios.take(events[:, fault], axis=1)
            sums += xp.stack([ratios.sum(axis=1), (ratios * ratios).sum(axis=1)])
        return np.array(sums.tolist())


@dataclass(frozen=True, slots=True)
class Stratum:
    """The shots with one number of faults, as a `ShotSource`."""

    sampler: StrataSampler
    faults: int

    @property
    def postselects(self) -> bool:
        return bool(self.sampler.program.postselect)

    def records(self, shots: int, shot_offset: int) -> Records:
        return self.sampler.records(self.faults, shots, shot_offset)


def _unweighed(counts: Counts) -> DeviceArray:
    correct = counts.shots - counts.discards - counts.errors
    return np.array([counts.errors, counts.errors, correct, correct, counts.discards], float)[:, None]
