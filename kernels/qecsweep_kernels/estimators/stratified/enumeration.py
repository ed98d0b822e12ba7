"""The lowest strata, summed exactly over their faults and over the core's outcomes.

Which strata are small enough depends on the program and the decoder alone, never on a device.
A time limit can only end the list early.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.estimators.stratified.deadline import Deadline
from qecsweep_kernels.estimators.stratified.fault_sets import EnumeratedSets, SetFinder, concatenated_ranges
from qecsweep_kernels.estimators.stratified.sampler import StrataSampler
from qecsweep_kernels.estimators.stratified.weights import Measured, Weights
from qecsweep_kernels.sampler.tables.packed import PackedCircuit
from qecsweep_kernels.shots.bits import bit_column
from qecsweep_kernels.shots.counts import Counts

MOST_SETS = 1 << 24
FEW_SETS = 1 << 16  # for a slow decoder, and once errors are common enough for sampling to find them
MOST_FAULTS = 6
FAILING_PER_STRATUM = 1024
_WORDS_PER_SET = 8  # longer rows lower the limit on sets
_CORE_WORK = 1 << 32  # amplitudes updated, a few seconds of one core
_SETS_PER_SECOND, _CORE_WORK_PER_SECOND = 5e6, 1e9  # roughly, on one core
_MOST_LEAVES = 1 << 22
_WORDS_AT_ONCE = 1 << 22


@dataclass(frozen=True, slots=True)
class _Leaves:
    """The paths through the core that keep a shot, in the order of their sets."""

    owners: NDArray[np.int64]
    chances: NDArray[np.float64]
    results: NDArray[np.uint64]  # the result words of the signature
    keep_all: bool


def sets_allowed(decoder: DecoderSpec) -> int:
    return MOST_SETS if decoder.abilities.is_fast else FEW_SETS


def enumerate_strata(sampler: StrataSampler, most_sets: int, seconds: float = math.inf) -> Iterator[Measured]:
    """A stratum for which the time does not suffice comes last, and has no weights."""
    faults, enumerator = sampler.faults[0], _Enumerator(sampler, Deadline(seconds))
    if faults.rates.deciding:  # uncounted channels have no place in a set
        return
    for stratum in range(MOST_FAULTS + 1 if faults.mean else 1):
        try:
            measured = enumerator.measure(stratum, most_sets)
        except TimeoutError:
            yield Measured(stratum, Counts(), (), ())
            return
        if measured is None:
            return
        yield measured
        if measured.weights[0].errors > 1e-6:
            most_sets = min(most_sets, FEW_SETS)


def set_of_index(index: int, stratum: int, num_events: int) -> list[int]:
    """An enumerated set's index has its events as digits."""
    return [index // num_events**fault % num_events for fault in range(stratum)]


class _Enumerator:
    def __init__(self, sampler: StrataSampler, deadline: Deadline) -> None:
        self._sampler, self._packed, self._deadline = sampler, sampler.runner.packed, deadline
        self._finder = SetFinder(self._packed, sampler.faults[0].rates.events)
        self._shares = np.array([faults.shares for faults in sampler.faults])
        record_words = sum(self._packed.row_words) if sampler.scorer else 0
        self._words = self._packed.tables.signatures.shape[1] + record_words  # of one set

    def measure(self, stratum: int, most_sets: int) -> Measured | None:
        """None if the stratum is too large. Raises TimeoutError if only the time is too short."""
        most_words, num_events = most_sets * _WORDS_PER_SET * 2, self._shares.shape[1]
        if num_events**stratum >= 1 << 63 or len(self._packed.tables.signatures) * self._words > most_words:
            return None
        most_sets = min(most_sets, most_words // self._words)
        affordable = self._deadline.affords(most_sets, _SETS_PER_SECOND)
        sets = self._finder.find(stratum, affordable)
        if sets is None and affordable < most_sets:
            raise TimeoutError
        leaves = None if sets is None else self._leaves(sets, most_sets)
        if sets is None or leaves is None:
            return None
        sums, keeps_all = np.zeros((2, len(self._shares))), sets.all_pass and leaves.keep_all
        indices, weights = [np.zeros(0, np.int64)], [np.zeros(0)]
        step = max(1, _WORDS_AT_ONCE // (self._words + len(self._shares)))
        for rows in (slice(start, start + step) for start in range(0, len(leaves.owners), step)):
            part, results = sets.part(leaves.owners[rows]), leaves.results[rows]
            pieces = [
                self._kept_and_failed(part.part(some), results[some])
                for some in self._deadline.slices(len(part))
            ]
            kept, failed = map(np.concatenate, zip(*pieces, strict=True))
            chances = self._finder.chances(part, self._shares) * leaves.chances[rows]
            sums += [chances[:, failed].sum(axis=1), chances[:, kept & ~failed].sum(axis=1)]
            keeps_all &= bool(kept.all())
            indices.append(part.events[failed] @ num_events ** np.arange(stratum, dtype=np.int64))
            weights.append(chances[0, failed])
        by_point = (
            Weights(errors, 0, correct, 0, 0 if keeps_all else max(0, 1 - errors - correct))
            for errors, correct in sums.T.tolist()
        )
        failing = _spread_by_weight(np.concatenate(indices), np.concatenate(weights)) if stratum else ()
        return Measured(stratum, Counts(), tuple(by_point), failing)

    def _leaves(self, sets: EnumeratedSets, most: int) -> _Leaves | None:
        """None if they are too many. Sets with one signature share their paths, which are simulated once."""
        tables = self._packed.tables
        if not tables.num_readings:
            results = self._finder.total(sets, tables.signatures[:, tables.first_result_word :])
            return _Leaves(np.arange(len(sets)), np.ones(len(sets)), results, True)
        work = sum(32 + (1 << step.width) for step in self._packed.compiled.core.steps)
        capacity = min(most, _MOST_LEAVES, _CORE_WORK // work)
        if len(sets) > _MOST_LEAVES or not capacity:
            return None
        signatures = self._finder.total(sets, tables.signatures)
        _, firsts, signature_of = np.unique(signatures.view(f"V{8 * signatures.shape[1]}")[:, 0], True, True)
        if len(firsts) > capacity:
            return None
        from qecsweep_kernels.sampler.cpu.backend import CpuBackend  # it loads Numba

        affordable = self._deadline.affords(capacity, _CORE_WORK_PER_SECOND / work)
        paths = CpuBackend(self._double_packed).leaves(signatures[firsts], affordable) if affordable else None
        if paths is None and affordable < capacity:
            raise TimeoutError
        if paths is None:
            return None
        kept = np.flatnonzero(paths.chances > 0)
        starts = np.searchsorted(paths.owners[kept], np.arange(len(firsts) + 1))
        counts = np.diff(starts)[signature_of]
        if counts.sum() > most:
            return None
        chosen = kept[concatenated_ranges(starts[signature_of], counts)]
        owners = np.arange(len(sets)).repeat(counts)
        return _Leaves(owners, paths.chances[chosen], paths.results[chosen], len(kept) == len(paths.owners))

    def _kept_and_failed(
        self, sets: EnumeratedSets, results: NDArray[np.uint64]
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        scorer, tables = self._sampler.scorer, self._packed.tables
        if scorer is None:
            return np.ones(len(sets), bool), np.asarray((results & tables.scored).any(axis=1))
        rows = self._finder.total(sets, self._record_bits)
        for reading in range(tables.num_readings):
            rows[bit_column(results, tables.num_observables + reading) != 0] ^= self._record_bits[1 + reading]
        rows, detector_words = self._sampler.runner.backend.xp.asarray(rows), self._packed.row_words[0]
        return scorer.kept_and_failed(rows[:, :detector_words], rows[:, detector_words:])

    @cached_property
    def _double_packed(self) -> PackedCircuit:
        """An enumerated stratum has no interval, so it needs the branches that single precision loses."""
        program = self._sampler.program
        return self._packed if program.task.precision == "double" else program.packed("double")

    @cached_property
    def _record_bits(self) -> NDArray[np.uint64]:
        tables = self._packed.tables
        dense = np.zeros((len(tables.signatures), sum(self._packed.row_words)), np.uint64)
        effects = np.arange(len(dense)).repeat(np.diff(tables.record_starts))
        dense[effects, tables.record_words] = tables.record_masks
        return dense


def _spread_by_weight(indices: NDArray[np.int64], weights: NDArray[np.float64]) -> tuple[int, ...]:
    """A systematic sample, in which a heavy set can stand several times."""
    if not len(indices):
        return ()
    ends = weights.cumsum()
    marks = (np.arange(FAILING_PER_STRATUM) + 0.5) / FAILING_PER_STRATUM * ends[-1]
    return tuple(indices[np.searchsorted(ends, marks)].tolist())
