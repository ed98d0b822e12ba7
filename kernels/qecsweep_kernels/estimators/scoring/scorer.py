"""The scoring loop: read a batch, decode its kept shots, and count the mistakes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, Target
from qecsweep_kernels.estimators.scoring.exp_vals import ExpValRule
from qecsweep_kernels.hardware.counting import count_true
from qecsweep_kernels.shots.bits import bit_column, from_words, pack, word_count
from qecsweep_kernels.shots.counts import Counts
from qecsweep_kernels.shots.records import DeviceArray, Records, ShotReader, on_host

UNSOLVED = "unsolved"
COMBINATION = (
    "obs_mistake_mask="  # sinter's key, before an E for each wrong observable and a _ for the others
)
BATCH_BYTES = {"cpu": 2**22, "gpu": 2**29}
_MOST_GROWTH = 4  # of a batch that would leave the decoder idle: with stragglers, or with few kept shots


@dataclass(frozen=True, slots=True)
class Scored:
    """Of one batch. `decoded`, `exp_vals` and `failed` have a row for each kept shot."""

    records: Records
    kept_rows: DeviceArray | None  # ascending; None if all are kept
    decoded: Decoded
    exp_vals: DeviceArray  # corrected
    failed: DeviceArray
    counts: Counts
    decoder_counts: Mapping[str, int]  # the custom counts but for the histogram of gaps


@dataclass(frozen=True, slots=True)
class Scorer:
    decoder: CompiledStage
    contents: Contents
    scored: tuple[int, ...]
    postselect_observables: tuple[int, ...]
    target: Target
    exp_vals: ExpValRule = field(default_factory=ExpValRule)
    min_gap: int = 0
    counts_combinations: bool = False

    @staticmethod
    def of(
        spec: DecoderSpec, decoder: CompiledStage, contents: Contents, scored: tuple[int, ...], target: Target
    ) -> "Scorer":
        """Every source of shots scores through this, so that none leaves out a setting."""
        return Scorer(
            decoder,
            contents,
            scored,
            spec.postselect_observables,
            target,
            min_gap=spec.min_gap,
            counts_combinations=spec.counts_combinations,
        )

    def batches(
        self, reader: ShotReader, shots: int, shot_offset: int, most_rows: int | None = None
    ) -> Iterator[tuple[int, Scored]]:
        """Each with the index of its first shot."""
        for records in self.record_batches(reader, shots, shot_offset, most_rows):
            yield shot_offset, self.score(records, reader.postselects)
            shot_offset += len(records.discarded)

    def record_batches(
        self, reader: ShotReader, shots: int, shot_offset: int, most_rows: int | None = None
    ) -> Iterator[Records]:
        """Of the size that suits the decoder. There is always a first, if only an empty one."""
        contents = self.contents
        words = word_count(contents.num_detectors) + word_count(contents.num_observables)
        usual = max(BATCH_BYTES[self.target.device] // (8 * (words + contents.num_exp_vals + 1)), 1)
        done, most = 0, usual * _MOST_GROWTH if self.decoder.has_stragglers else usual
        while True:
            wanted = min(most, most_rows or most, shots - done)
            yield (records := reader.records(wanted, shot_offset + done))
            done += wanted
            if done == shots or len(records.discarded) < wanted:
                return
            if reader.postselects and done == usual:
                passed = wanted - count_true(records.discarded)
                most = usual * min(_MOST_GROWTH, wanted // max(passed, 1))

    def score(self, records: Records, postselects: bool) -> Scored:
        xp, shots = self.target.xp, len(records.discarded)
        rows = xp.flatnonzero(~records.discarded) if postselects else None
        decoded = self.decoder.decode(_taken(records.detectors, rows))
        decoder_counts = dict(decoded.custom_counts)
        if decoded.unsolved is not None and (unsolved := count_true(decoded.unsolved)):
            decoder_counts[UNSOLVED] = unsolved
        exp_vals = self.exp_vals.corrected(_taken(records.exp_vals, rows), decoded.predictions, xp)
        if self.exp_vals.correctors:
            decoded = replace(decoded, predictions=self._of_observables(decoded.predictions))
        kept = _Kept(rows, decoded, _taken(records.observables, rows) ^ decoded.predictions, exp_vals)
        kept = kept.without(self._discarded(kept), xp)

        failed = self._failed(kept, records)
        custom_counts = dict(decoder_counts)
        if (gaps := kept.decoded.gaps) is not None and len(failed):
            bins = on_host(xp.bincount((gaps + gaps + failed).astype(np.int32)))
            custom_counts |= {f"{'CE'[i % 2]}{i // 2}": int(bins[i]) for i in np.flatnonzero(bins)}
            if self.min_gap:
                kept, failed = kept.without(gaps < self.min_gap, xp), failed[gaps >= self.min_gap]
        if self.counts_combinations:
            custom_counts |= kept.combinations(failed, self.contents.num_observables)
        counts = Counts(
            shots,
            shots - len(failed),
            count_true(failed),
            tuple(count_true(kept.wrong(i)) for i in range(self.contents.num_observables)),
            custom_counts,
            *kept.exp_val_sums(),
        )
        return Scored(records, kept.rows, kept.decoded, kept.exp_vals.T, failed, counts, decoder_counts)

    def kept_and_failed(
        self, detectors: DeviceArray, observables: DeviceArray
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """On the host, for each of these shots, which have passed the post-selection of detectors."""
        xp, shots = self.target.xp, len(detectors)
        records = Records(
            detectors, observables, observables[:, :0], xp.zeros(shots, bool), xp.zeros((shots, 0))
        )
        scored = self.score(records, postselects=False)
        rows = slice(None) if scored.kept_rows is None else on_host(scored.kept_rows)
        kept, failed = np.zeros((2, shots), bool)
        kept[rows], failed[rows] = True, on_host(scored.failed)
        return kept, failed

    def _of_observables(self, predictions: DeviceArray) -> DeviceArray:
        """Those of expectation values follow them."""
        own = pack(np.ones(self.contents.num_observables, bool))
        return predictions[:, : len(own)] & self.target.xp.asarray(own)

    def _discarded(self, kept: "_Kept") -> DeviceArray | None:
        discarded = kept.decoded.discarded
        for observable in self.postselect_observables:
            wrong = bit_column(kept.mistakes, observable) != 0
            discarded = wrong if discarded is None else discarded | wrong
        return discarded

    def _failed(self, kept: "_Kept", records: Records) -> DeviceArray:
        xp = self.target.xp
        failed = xp.zeros(len(kept.mistakes), bool)
        for observable in self.scored:
            failed |= kept.wrong(observable)
        if self.exp_vals.noiseless:
            rows = xp.arange(len(failed)) if kept.rows is None else kept.rows
            failed |= self.exp_vals.wrong(
                kept.exp_vals, rows.astype(np.uint64) + np.uint64(records.first_draw), xp
            )
            if kept.decoded.unsolved is not None:
                failed |= kept.decoded.unsolved
        return failed


@dataclass(frozen=True, slots=True)
class _Kept:
    rows: DeviceArray | None
    decoded: Decoded
    mistakes: DeviceArray
    exp_vals: DeviceArray  # corrected, with a column for each shot

    def without(self, discarded: DeviceArray | None, xp: Any) -> "_Kept":
        if discarded is None or not count_true(discarded):
            return self
        kept = xp.flatnonzero(~discarded)
        rows = kept if self.rows is None else self.rows[kept]
        return _Kept(rows, self.decoded.take(kept), self.mistakes[kept], self.exp_vals.take(kept, axis=1))

    def wrong(self, observable: int) -> DeviceArray:
        """An unsolved shot is wrong in every observable, so that no rate takes it for a success."""
        wrong = self.mistakes[:, observable // 64] & np.uint64(1 << observable % 64) != 0
        return wrong if self.decoded.unsolved is None else wrong | self.decoded.unsolved

    def combinations(self, failed: DeviceArray, observables: int) -> dict[str, int]:
        mistakes = on_host(self.mistakes[failed])
        mistakes[on_host(self.decoded.flags("unsolved")[failed])] = pack(np.ones(observables, bool))
        distinct, counts = np.unique(mistakes, axis=0, return_counts=True)
        masks = np.where(from_words(distinct, observables, False, np), "E", "_")
        return {COMBINATION + "".join(mask): int(count) for mask, count in zip(masks, counts, strict=True)}

    def exp_val_sums(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        if not len(values := self.exp_vals):
            return (), ()
        return tuple(values.sum(axis=1).tolist()), tuple((values * values).sum(axis=1).tolist())


def _taken(array: DeviceArray, rows: DeviceArray | None) -> DeviceArray:
    return array if rows is None else array[rows]
