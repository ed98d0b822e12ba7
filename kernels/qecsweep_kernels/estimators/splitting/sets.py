"""A batch of fault sets on a device, and the move that keeps them failing.

Invariant: a set's draws depend only on the key, its number and how many moves it has made.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.decoders.models.logicals import sets_of
from qecsweep_kernels.decoders.stages.interface import watched_by
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.scorer import Scorer
from qecsweep_kernels.estimators.splitting.hops import HopTables, hop_tables
from qecsweep_kernels.estimators.splitting.noise import EventTables, ScalableNoise, scalable_noise
from qecsweep_kernels.estimators.splitting.proposal import EVENT, ORIGINAL, propose
from qecsweep_kernels.estimators.stratified.deadline import Deadline
from qecsweep_kernels.hardware.cuda import load_module
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.sampler.tables.thresholds import alias_table, poisson_thresholds, thresholds
from qecsweep_kernels.shots.bits import word_count
from qecsweep_kernels.shots.records import DeviceArray, Records, on_host

SOURCE = Path(__file__).with_name("proposal.cu")
HOPS_PER_DROP = 1
TRIES = 8  # of a thinning, and as many back
_WARPS = 4
_BATCH_BYTES = {"cpu": 2**26, "gpu": 2**31}


def propose_with(kernel: Any) -> Callable[..., None]:
    """A launch of proposal.cu that takes the arguments of its twin."""

    def launch(tables: tuple[Any, ...], *arguments: Any) -> None:
        cuts, picks, events, hops, bucket_shift = tables
        flat = cuts, picks, *events, *hops, bucket_shift
        *_, survival, faults, _, _, chosen, rows = arguments
        lengths = map(np.int64, (len(survival), len(rows) // len(chosen), *faults.shape[1:], *rows.shape))
        kernel((-(-len(rows) // _WARPS),), (32 * _WARPS,), (*flat, *arguments, *lengths))

    return launch


@dataclass(frozen=True, slots=True)
class Mover:
    """What all batches of one point share."""

    noise: ScalableNoise
    scorer: Scorer
    propose: Callable[..., None]
    deadline: Deadline  # past it, a move raises TimeoutError
    tables: tuple[Any, ...] = ()  # as `propose` takes them
    mean_faults: float = 0.0

    @staticmethod
    def of(program: Program, scorer: Scorer) -> "Mover":
        noise = scalable_noise(program, watched_by(scorer.decoder, program.contents.num_detectors))
        on_gpu = scorer.target.device == "gpu"
        proposer = propose_with(load_module(SOURCE, {}).get_function("propose")) if on_gpu else propose
        return Mover(noise, scorer, proposer, Deadline()).with_rates(noise.rates)

    def with_rates(self, rates: NDArray[np.float64]) -> "Mover":
        """The same events, at these rates for a scale of 1."""
        noise, (bits, cuts, picks) = self.noise._replace(rates=rates), alias_table(rates)
        load = self.scorer.target.xp.asarray
        events, hops = (
            EventTables(*map(load, noise.tables)),
            HopTables(*map(load, hop_tables(noise.detectors, rates))),
        )
        tables = load(cuts), load(picks.ravel()), events, hops, np.uint64(64 - bits)
        return replace(self, noise=noise, tables=tables, mean_faults=float(rates.sum()))

    def capacity(self, scale: float) -> int:
        """A set has more faults than this less than once in 1e20 draws, and then loses the rest."""
        mean = scale * self.mean_faults
        return math.ceil(mean + 10 * math.sqrt(mean)) + 32

    def most_sets(self, scale: float, tries: int = 1) -> int:
        set_bytes = (1 + tries) * (8 * self.capacity(scale) + self.scorer.contents.num_detectors // 8)
        return max(1, _BATCH_BYTES[self.scorer.target.device] // set_bytes)

    def survival(self, scale: float) -> DeviceArray:
        """For drawing the number of faults at this scale."""
        return self.scorer.target.xp.asarray(poisson_thresholds(scale * self.mean_faults, least=0)[1])


class FaultSets:
    """They start empty. Only those made with `TRIES` tries can be thinned."""

    def __init__(
        self, mover: Mover, key: int, numbers: range, top_scale: float, tries: int = 1, capacity: int = 0
    ) -> None:
        contents, count = mover.scorer.contents, len(numbers)
        self.mover, self._key, self._first, self._moves = mover, key, numbers.start, 0
        xp = self._xp = mover.scorer.target.xp
        self._faults = xp.zeros((count, 1 + tries, capacity or mover.capacity(top_scale)), np.uint64)
        self._sizes, self._slots = xp.zeros((count, 1 + tries), np.int32), xp.zeros(count, np.int64)
        self._all, self._words = xp.arange(count, dtype=np.int64), word_count(contents.num_detectors)
        self._rows = xp.zeros((count * tries, self._words + word_count(contents.num_observables)), np.uint64)

    @staticmethod
    def holding(mover: Mover, key: int, first: int, sets: csr_array) -> "FaultSets":
        """These rows of events, which cannot grow."""
        sizes = np.diff(sets.indptr)
        batch = FaultSets(mover, key, range(first, first + len(sizes)), 0, capacity=int(sizes.max(initial=1)))
        faults = np.zeros((len(sizes), batch._faults.shape[2]), np.uint64)
        faults[np.arange(faults.shape[1]) < sizes[:, None]] = sets.indices
        batch._faults[:, 0], batch._sizes[:, 0] = batch._xp.asarray(faults), batch._xp.asarray(sizes)
        return batch

    def move(self, scale: float, dropped: float, times: int) -> NDArray[np.int32]:
        """How many of its moves each set accepted. With `dropped` 1, each move is a fresh shot."""
        survival, accepted = self.mover.survival(dropped * scale), self._xp.zeros(len(self._all), np.int32)
        chances = dropped, min(HOPS_PER_DROP * dropped, 1)
        for _ in range(times):
            failed = self._try(self._all, 1, chances, survival, self._key)[:, 0]
            self._take(failed)
            accepted += failed
            self._moves += 1
        return on_host(accepted)

    def thin(self, scale: float, lower: float) -> NDArray[np.float64]:
        """Go to the lower scale by dropping faults. Gives the factor for each set's weight.

        That is the chance that a thinning fails, over the chance q that the thinned set fails again once
        fresh faults have restored the scale. Both are estimated without bias. For 1 / q, n tries of which c
        fail give (n + 1) / (c + 1), and if none fails, the further tries before one does are added.
        """
        xp, restoring = self._xp, self.mover.survival(scale - lower)
        failed = self._try(self._all, TRIES, (1 - lower / scale, 0), self.mover.survival(0), self._key)
        self._take((failed * xp.arange(1, TRIES + 1)).max(axis=1))
        forward = on_host(failed).mean(axis=1)
        self._moves += TRIES
        back = on_host(self._try(self._all, TRIES, (0, 0), restoring, self._key)).sum(axis=1)
        inverses = (TRIES + 1) / (back + 1)
        waiting, key = np.flatnonzero((back == 0) & (forward > 0)), self._key
        while len(waiting):
            key = (key + 1) % 2**64  # the count of moves must not depend on the other sets
            failed = on_host(self._try(xp.asarray(waiting), TRIES, (0, 0), restoring, key))
            inverses[waiting] += (failed.cumsum(axis=1) == 0).sum(axis=1)
            waiting = waiting[~failed.any(axis=1)]
        self._moves += TRIES
        return np.asarray(forward * inverses)

    def events(self) -> csr_array:
        """A row for each set."""
        faults, is_held = map(on_host, self._held())
        shape = len(faults), len(self.mover.noise.rates)
        return sets_of(is_held.nonzero()[0], (faults[is_held] & EVENT).astype(np.intp), shape)

    def sizes(self) -> NDArray[np.int32]:
        return on_host(self._sizes[self._all, self._slots])

    def copy(self, sources: NDArray[np.intp], targets: NDArray[np.intp]) -> None:
        here, there = self._xp.asarray(sources), self._xp.asarray(targets)
        for array in (self._faults, self._sizes):
            array[there, self._slots[there]] = array[here, self._slots[here]]

    def mark_original(self) -> None:
        self._faults |= ORIGINAL

    def sums(self, by_event: NDArray[np.int32], only_original: bool = False) -> NDArray[np.int64]:
        """Over each set's faults, or over those that were there when they were marked."""
        faults, counts = self._held()
        if only_original:
            counts &= faults & ORIGINAL != 0
        return on_host((self._xp.asarray(by_event)[(faults & EVENT).astype(np.int32)] * counts).sum(axis=1))

    def _held(self) -> tuple[DeviceArray, DeviceArray]:
        """Each set's slot, and which of its places hold a fault."""
        faults, sizes = self._faults[self._all, self._slots], self._sizes[self._all, self._slots]
        return faults, self._xp.arange(faults.shape[1]) < sizes[:, None]

    def _try(
        self, chosen: DeviceArray, tries: int, chances: tuple[float, float], survival: DeviceArray, key: int
    ) -> DeviceArray:
        """Whether each proposal fails, by set and try. The chances are to drop a fault, and that it hops."""
        mover, rows = self.mover, self._rows[: len(chosen) * tries]
        stream = np.uint64(key), np.uint64(self._first), np.int64(self._moves)
        state = self._faults, self._sizes, self._slots, chosen, rows
        mover.propose(mover.tables, *stream, *thresholds(chances), survival, *state)
        failed = [self._fail(rows[part]) for part in mover.deadline.batch(len(rows))]
        return (self._xp.concatenate(failed) if len(failed) > 1 else failed[0]).reshape(len(chosen), tries)

    def _fail(self, rows: DeviceArray) -> DeviceArray:
        xp, words = self._xp, self._words
        discarded, no_values = xp.zeros(len(rows), bool), xp.zeros((len(rows), 0))
        records = Records(rows[:, :words], rows[:, words:], rows[:, :0], discarded, no_values)
        scored = self.mover.scorer.score(records, postselects=False)
        if scored.counts.discards:
            raise InputError(
                "Splitting keeps every shot, but this point's decoder discards some. "
                'Use method = "stratified" or "direct".'
            )
        return scored.failed

    def _take(self, tries: DeviceArray) -> None:
        """Counted from 1. With 0 a set stays as it is."""
        self._slots += tries
        self._slots %= self._sizes.shape[1]
