"""Decoding a recorded file as a stream."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from qecsweep.inputs.values import MAX_COUNT
from qecsweep.shot_files.writing import NumberedRows, ShotFormat, write_shots
from qecsweep.statistics.intervals import exact_interval
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.arrays import scored_columns
from qecsweep_kernels.estimators.scoring.counter import ShotCounter
from qecsweep_kernels.estimators.scoring.scorer import UNSOLVED, Scored
from qecsweep_kernels.shots.counts import Counts
from qecsweep_kernels.shots.recorded import Recording
from qecsweep_kernels.shots.records import Records, on_host

# Of packed detectors, and of predictions as text. With small batches a GPU's time goes into launches.
_BATCH_BYTES = {"cpu": 64 << 20, "gpu": 256 << 20}


def _read_ahead(batches: Iterator[Records]) -> Iterator[Records]:
    """The next batch is read while this one is decoded."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while (records := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield records


class Decoding:
    def __init__(self, counter: ShotCounter, recording: Recording) -> None:
        self._reader, self._scorer, self._counts = counter.reader, counter.scorer, Counts()
        self._may_lack_flips = recording.may_lack_flips

    def count(self) -> None:
        for _ in self._batches():
            pass

    def write(self, path: Path, form: ShotFormat) -> None:
        write_shots(path, form, self._rows(), {"num_observables": self._scorer.contents.num_observables})
        counts = self._counts
        if form != "parquet" and (marked := counts.discards + counts.custom_counts.get(UNSOLVED, 0)):
            warnings.warn(
                f"The {form} format cannot mark the {marked:,} discarded or unsolved shots, whose "
                "predictions mean nothing. Write Parquet to keep them apart.",
                stacklevel=1,
            )

    def report(self, has_truth: bool) -> str:
        counts = self._counts
        kept = counts.shots - counts.discards
        lines = [f"shots: {counts.shots}", f"discards: {counts.discards}"]
        if unsolved := counts.custom_counts.get(UNSOLVED):
            lines.append(f"unsolved: {unsolved}")
        if has_truth:
            lines.append(f"errors: {counts.errors}")
        if has_truth and kept:
            low, high = exact_interval(counts.errors, kept)
            lines.append(f"error rate: {counts.errors / kept:.4g}, 95% interval {low:.4g} to {high:.4g}")
        if has_truth and len(counts.observable_errors) > 1:
            lines.append(f"errors by observable: {' '.join(map(str, counts.observable_errors))}")
        return "\n".join(lines)

    def _batches(self) -> Iterator[tuple[int, Scored]]:
        contents = self._scorer.contents
        row_bytes = contents.num_detectors // 8 + 16 * contents.num_observables + 150
        rows = max(1, _BATCH_BYTES[self._scorer.target.device] // row_bytes)
        for records in _read_ahead(self._scorer.record_batches(self._reader, MAX_COUNT, 0, rows)):
            first, scored = self._counts.shots, self._scorer.score(records, self._reader.postselects)
            self._counts += scored.counts
            self._may_lack_flips &= not scored.records.observables.any()
            yield first, scored
        if (
            self._may_lack_flips
            and (wrong := self._counts.errors - self._counts.custom_counts.get(UNSOLVED, 0)) > 0
        ):
            raise InputError(
                f"No shot has a flipped observable, but the decoder predicts one in {wrong:,}, so the file "
                "seems to hold no observables. Give the true flips in a 01 file, with --observables."
            )

    def _rows(self) -> Iterator[NumberedRows]:
        for first, scored in self._batches():
            columns = scored_columns(
                scored, self._scorer.contents.num_observables, False, self._scorer.target.xp
            )
            yield first + np.arange(scored.counts.shots), {name: on_host(a) for name, a in columns.items()}
