"""Running a plan's windows along the tape, in memory that does not grow with the rounds.

A window needs the carry of the one before. To decode many at once, a small window at each seam guesses that
carry, and a window whose guess was wrong is decoded again.

Invariant: the answer is that of windows decoded one after the other. No guess and no batch changes it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from qecsweep_kernels.circuit.long_loop import LongLoop
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import Decoded
from qecsweep_kernels.decoders.stages.windows import MARKS
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.scorer import UNSOLVED, Scorer
from qecsweep_kernels.estimators.scoring.streams.draws import open_draws
from qecsweep_kernels.estimators.scoring.streams.plan import Cut, Series, plan_of
from qecsweep_kernels.estimators.scoring.streams.repetition import ASK_FOR_FEWER, repetition_of
from qecsweep_kernels.estimators.scoring.streams.tape import Tape, spaced
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.shots.bits import from_words, odd_bits, pack, to_words, word_count
from qecsweep_kernels.shots.counts import Counts
from qecsweep_kernels.shots.records import DeviceArray, Records

REVISION = 3  # raise it with any change to a stream's draws, or to the windows that it chooses
_BITS_AT_ONCE = {"cpu": 2**25, "gpu": 2**33}
_CARD_SHARE = 32  # The draws and the windows of a tape take several times its memory.
_WINDOW_BITS = 1024  # of memory for a window's answers
_BATCHES_COUNTED = 16  # at once, as each count waits for a GPU
_MOST_GROUPS = 2**12  # of shots whose passes run in turn


class Stream:
    def __init__(self, task: Task, loop: LongLoop, spec: DecoderSpec, seed: int, scorer: Scorer) -> None:
        """`scorer` is that of the loop's sample, and has no decoder."""
        assert spec.stage
        self._scorer, self._xp, self._tape = scorer, scorer.target.xp, Tape(loop)
        self._observables = scorer.contents.num_observables
        repetition = repetition_of(self._tape, model := spec.error_model(loop.sample))
        if spec.stage.postselected(model):
            raise InputError(f"{spec.name} post-selects detectors, which a stream cannot. {ASK_FOR_FEWER}")
        self._draws = open_draws(task, self._tape, repetition, seed, scorer.target.device)
        self._plan = plan_of(self._tape, repetition, spec, scorer.scored, scorer.target)
        self._spare: tuple[int, DeviceArray] | None = None  # a group's first shot, and its verdicts

    @property
    def group(self) -> int:
        return self._draws.group

    def counts(self, shots: int, shot_offset: int) -> Counts:
        total, batches = Counts(), self._batches(shot_offset, shot_offset + shots)
        while some := [*islice(batches, _BATCHES_COUNTED)]:
            total += self._counted(self._xp.concatenate(some))
        return total

    def _batches(self, first: int, end: int) -> Iterator[DeviceArray]:
        """Shots that were drawn only to fill a group are kept, as the next call is likely to want them."""
        group, cells = self._draws.group, self._cells_at_once()
        most = max(cells // self._tape.length(self._tape.loop.count), 1)
        if group > 1:  # then a piece need not hold whole shots, but should hold several windows of each
            windows = max(series.cut.bits for series in self._plan.series) * 4 // self._tape.cell_bits
            most = group * min(max(cells // (windows * group), 1), _MOST_GROUPS)
        if (spare := self._spare) and spare[0] == first - first % group:
            yield spare[1][first % group : end - spare[0]]
            first = spare[0] + group
        for start in range(first - first % group, end, most) if first < end else ():
            verdicts = self._verdicts(min(most, end - start + (start - end) % group), start, cells)
            if start + len(verdicts) > end:
                self._spare = start + len(verdicts) - group, verdicts[-group:]
            yield verdicts[max(first - start, 0) : end - start]

    def _cells_at_once(self) -> int:
        """Fewer where the windows would take more than twice the tape's memory."""
        cut, _, step, _ = max(self._plan.series, key=lambda series: series.windows)
        share = min(2 * step * self._tape.cell_bits / (cut.bits + _WINDOW_BITS), 1) if step else 1
        return int(share * _bits_at_once(self._scorer.target.device)) // self._tape.cell_bits

    def _counted(self, verdicts: DeviceArray) -> Counts:
        xp, shots = self._xp, len(verdicts)
        unsolved, discarded = verdicts[:, -len(MARKS) :].T.copy()
        mistakes = to_words(verdicts[:, : -len(MARKS)] | unsolved[:, None], False, xp)
        records = Records(mistakes[:, :0], mistakes, mistakes[:, :0], discarded, xp.zeros((shots, 0)))
        own = Counter({f"to windows of {self._plan.window}": shots, UNSOLVED: int(unsolved.sum())})
        return self._scorer.score(records, postselects=True).counts + Counts(custom_counts=own)

    def _verdicts(self, shots: int, first: int, most_cells: int) -> DeviceArray:
        """For each shot, which observables are wrong, and then its `MARKS`."""
        xp, left = self._xp, list(self._plan.series)
        verdicts = xp.zeros((shots, self._observables + len(MARKS)), bool)
        cells, start = xp.zeros((shots, 0), self._tape.cell), 0  # the part of the tape that is still needed
        for piece in self._draws.pieces(shots, first, most_cells):
            cells = xp.concatenate([cells, piece.cells], axis=1) if cells.size else piece.cells
            verdicts[:, : self._observables] ^= piece.flips
            while left and (count := self._ready(left[0], start + cells.shape[1])):
                self._decode(_part(left[0], 0, count, -start), cells, verdicts)
                left[:1] = [_part(left[0], count, left[0].windows, 0)] * (count < left[0].windows)
            if left:
                dropped = min(
                    *(cut.start - start for series in left for cut in _cuts(series)), cells.shape[1]
                )
                cells, start = cells[:, dropped:].copy(), start + dropped
        assert not left
        return verdicts

    def _ready(self, series: Series, end: int) -> int:
        """How many of its windows end by that cell."""
        room = end - max(cut.start - (-cut.bits // self._tape.cell_bits) for cut in _cuts(series))
        return 0 if room < 0 else min(room // max(series.step, 1) + 1, series.windows)

    def _decode(self, series: Series, cells: DeviceArray, verdicts: DeviceArray) -> None:
        """Adds its windows' answers to the verdicts, and puts the last one's carry on the tape."""
        xp, cut, count, shots = self._xp, series.cut, series.windows, len(cells)
        syndromes = self._windows(cut, count, series.step, cells)
        found = _answers(cut, syndromes) if count == 1 else self._in_turn(series, cells, syndromes)
        if len(cut.carry_mask):
            carry = self._carry(cut, found.predictions[count - 1 :: count])
            cells[:, cut.carry_start + (count - 1) * series.step :][:, : carry.shape[1]] ^= carry
        verdicts[:, : self._observables] ^= odd_bits(found.predictions, shots, self._observables, xp)
        for column, name in enumerate(MARKS, self._observables):
            if name in found.columns:
                verdicts[:, column] |= found.columns[name].reshape(shots, count).any(axis=1)

    def _in_turn(self, series: Series, cells: DeviceArray, syndromes: DeviceArray) -> Decoded:
        """The answers that each shot's windows would give one after the other."""
        xp, (cut, count, step, seam) = self._xp, series
        # Where a window's carry lies in the next, which ignores the rest of it.
        offset = cut.carry_start - cut.start - step
        low, high = max(offset, 0), min(offset + len(cut.carry_mask), syndromes.shape[1])
        if low >= high:
            return _answers(cut, syndromes)
        within, guessed = slice(low - offset, high - offset), np.uint64(0)
        if seam:
            guessed = _answers(seam, self._windows(seam, count, step, cells)).predictions
            carry = self._carry(cut, guessed).reshape(len(cells), count, -1)
            syndromes.reshape(len(cells), count, -1)[:, 1:, low:high] ^= carry[:, :-1, within]
        found = _answers(cut, syndromes.copy())  # a decoder may write over its input
        rows, change = xp.arange(len(syndromes)), found.predictions ^ guessed
        is_carry = xp.asarray(pack(np.arange(64 * change.shape[1]) >= self._observables))
        while len(passed := xp.flatnonzero((change & is_carry).any(axis=1) & (rows % count < count - 1))):
            rows = rows[passed] + 1
            syndromes[rows, low:high] ^= self._carry(cut, change[passed])[:, within]
            again = _answers(cut, syndromes[rows])
            change = again.predictions ^ found.predictions[rows]
            if marks := (found.columns.keys() | again.columns.keys()) & {*MARKS}:
                found, again = (replace(d, **{m: d.flags(m) for m in marks}) for d in (found, again))
            found.put(rows, again)
        return found

    def _windows(self, cut: Cut, count: int, step: int, cells: DeviceArray) -> DeviceArray:
        """A row of cells for each shot and window, which fills whole words. Its last may hold any bits."""
        xp, bits = self._xp, self._tape.cell_bits
        rows, width = (
            xp.empty((len(cells), count, word_count(cut.bits) * 64 // bits), self._tape.cell),
            -(-cut.bits // bits),
        )
        rows[:, :, :width] = spaced(cells[:, cut.start :], count, step, width, xp)
        return rows.reshape(len(cells) * count, -1)

    def _carry(self, cut: Cut, predictions: DeviceArray) -> DeviceArray:
        """As cells."""
        xp = self._xp
        bits = from_words(predictions, 64 * predictions.shape[1], False, xp).take(cut.carry_columns, axis=1)
        packed = xp.packbits(bits.ravel().view(np.uint8), bitorder="little")
        return packed.view(self._tape.cell).reshape(len(bits), -1) & cut.carry_mask


def _answers(cut: Cut, syndromes: DeviceArray) -> Decoded:
    words = syndromes.view(np.uint64)
    words[:, -1] &= np.uint64(2 ** ((cut.bits - 1) % 64 + 1) - 1)
    decoded = cut.stage.decode(words)
    return Decoded(decoded.predictions, discarded=decoded.discarded, unsolved=decoded.unsolved)


def _bits_at_once(device: Device) -> int:
    if device == "cpu":
        return _BITS_AT_ONCE[device]
    import cupy

    return min(_BITS_AT_ONCE[device], 8 * int(cupy.cuda.Device().mem_info[1]) // _CARD_SHARE)


def _cuts(series: Series) -> list[Cut]:
    return [series.cut, *filter(None, [series.seam])]


def _part(series: Series, first: int, end: int, moved: int) -> Series:
    """Those of its windows, moved by so many cells."""
    cut, _, step, seam = series
    moved += first * step
    return Series(cut.moved(moved), end - first, step, seam and seam.moved(moved))
