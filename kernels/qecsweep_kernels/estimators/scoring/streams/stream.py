"""Running a plan's windows along the tape, in memory that does not grow with the rounds.

A window needs the carry of the one before. To decode many at once, a small window at each seam guesses that
carry, and a window whose guess was wrong is decoded again.

Invariant: the answer is that of windows decoded one after the other. No guess and no batch changes it.
"""

from collections import Counter
from collections.abc import Iterator
from operator import ior, ixor

import numpy as np

from qecsweep_kernels.circuit.long_loop import LongLoop
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.windows import MARKS
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.scorer import UNSOLVED, Scorer
from qecsweep_kernels.estimators.scoring.streams.draws import Piece, open_draws
from qecsweep_kernels.estimators.scoring.streams.plan import Cut, Series, plan_of
from qecsweep_kernels.estimators.scoring.streams.repetition import ASK_FOR_FEWER, repetition_of
from qecsweep_kernels.estimators.scoring.streams.tape import Tape
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.shots.bits import folded, from_words, to_words, word_count
from qecsweep_kernels.shots.counts import Counts
from qecsweep_kernels.shots.records import DeviceArray, Records

REVISION = 2  # raise it with any change to a stream's draws, or to the windows that it chooses
_BITS_AT_ONCE = {"cpu": 2**25, "gpu": 2**33}
_CARD_SHARE = 32  # The draws and the windows of a tape take several times its memory.
_MOST_GROUPS = 2**12  # of shots whose passes run in turn


class Stream:
    def __init__(self, task: Task, loop: LongLoop, spec: DecoderSpec, seed: int, scorer: Scorer) -> None:
        """`scorer` is that of the loop's sample, and has no decoder."""
        assert spec.stage
        self._scorer, self._xp, self._tape = scorer, scorer.target.xp, Tape(loop)
        repetition = repetition_of(self._tape, model := spec.error_model(loop.sample))
        if spec.stage.postselected(model):
            raise InputError(f"{spec.name} post-selects detectors, which a stream cannot. {ASK_FOR_FEWER}")
        self._draws = open_draws(task, self._tape, repetition, seed, scorer.target.device)
        self._plan = plan_of(self._tape, repetition, spec, scorer.scored, scorer.target)
        self._spare: tuple[int, DeviceArray] | None = None  # a group's first shot, and its verdicts

    def counts(self, shots: int, shot_offset: int) -> Counts:
        return sum(map(self._counted, self._batches(shot_offset, shot_offset + shots)), Counts())

    def _batches(self, first: int, end: int) -> Iterator[DeviceArray]:
        """Shots that were drawn only to fill a group are kept, as the next call is likely to want them."""
        group, cells = self._draws.group, _bits_at_once(self._scorer.target.device) // self._tape.cell_bits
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

    def _counted(self, verdicts: DeviceArray) -> Counts:
        xp, shots = self._xp, len(verdicts)
        unsolved, discarded = verdicts[:, -len(MARKS) :].T.copy()
        mistakes = to_words(verdicts[:, : -len(MARKS)] | unsolved[:, None], False, xp)
        records = Records(mistakes[:, :0], mistakes, mistakes[:, :0], discarded, xp.zeros((shots, 0)))
        own = Counter({f"to windows of {self._plan.window}": shots, UNSOLVED: int(unsolved.sum())})
        return self._scorer.score(records, postselects=True).counts + Counts(custom_counts=own)

    def _verdicts(self, shots: int, first: int, most_cells: int) -> DeviceArray:
        """For each shot, which observables are wrong, and then its `MARKS`."""
        xp, observables = self._xp, self._scorer.contents.num_observables
        verdicts = xp.zeros((shots, observables + len(MARKS)), bool)
        wrong, marks = verdicts[:, :observables], verdicts[:, observables:]
        left = list(self._plan.series)
        cells, start = xp.zeros((shots, 0), self._tape.cell), 0  # the part of the tape that is still needed
        for pieces in _gathered(self._draws.pieces(shots, first, most_cells), most_cells // 2):
            cells = xp.concatenate([cells, *(piece.cells for piece in pieces)], axis=1)
            for flips in [piece.flips for piece in pieces]:
                wrong ^= from_words(flips, observables, False, xp)
            pieces.clear()
            while left and (count := self._ready(left[0], start + cells.shape[1])):
                flips, own_marks = self._decoded(_part(left[0], 0, count, -start), cells)
                wrong ^= flips
                marks |= own_marks
                left[:1] = [_part(left[0], count, left[0].windows, 0)] * (count < left[0].windows)
            # A cut's start is rounded to its first detector, so a later one's may be the lowest.
            needed = min((cut.start for series in left for cut in _cuts(series)), default=start)
            dropped = min(needed - start, cells.shape[1])
            cells, start = cells[:, dropped:].copy() if left else cells[:, :0], start + dropped
        assert not left
        return verdicts

    def _ready(self, series: Series, end: int) -> int:
        """How many of its windows end by that cell."""
        room = end - max(cut.start - (-cut.bits // self._tape.cell_bits) for cut in _cuts(series))
        return 0 if room < 0 else min(room // max(series.step, 1) + 1, series.windows)

    def _decoded(self, series: Series, cells: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """What its windows predict of each shot, and their marks. The last one's carry is put on the tape."""
        xp, (cut, count, step, seam), shots = self._xp, series, len(cells)
        syndromes = self._windows(cut, count, step, cells)
        is_followed = xp.arange(shots * count) % count < count - 1

        def pass_on(rows: DeviceArray, change: DeviceArray) -> DeviceArray:
            """Gives the rows that follow these, which it has changed. They ignore what lies outside them."""
            offset = cut.carry_start - cut.start - step
            low, high = max(offset, 0), min(offset + change.shape[1], syndromes.shape[1])
            passed = xp.flatnonzero(folded(ior, change) != 0) if low < high else rows[:0]
            passed = passed[is_followed[rows[passed]]]
            syndromes[rows[passed] + 1, low:high] ^= change[passed, low - offset : high - offset]
            return rows[passed] + 1

        rows = xp.arange(shots * count)
        carries = xp.zeros((len(rows), len(cut.carry_columns) // self._tape.cell_bits), self._tape.cell)
        if seam and count > 1:
            carries = self._answers(seam, self._windows(seam, count, step, cells))[1]
            pass_on(rows, carries)
        verdicts, found = self._answers(cut, syndromes.copy())
        while count > 1:
            change, carries[rows] = found ^ carries[rows], found
            if not len(rows := pass_on(rows, change)):
                break
            verdicts[rows], found = self._answers(cut, syndromes[rows])
        last = (carries if count > 1 else found)[count - 1 :: count]
        cells[:, cut.carry_start + (count - 1) * step :][:, : last.shape[1]] ^= last
        verdicts = verdicts.reshape(shots, count, -1)
        return folded(ixor, verdicts[:, :, : -len(MARKS)]), folded(ior, verdicts[:, :, -len(MARKS) :])

    def _windows(self, cut: Cut, count: int, step: int, cells: DeviceArray) -> DeviceArray:
        """A row of cells for each shot and window, which fills whole words."""
        xp, bits = self._xp, self._tape.cell_bits
        shape = len(cells), count, -(-cut.bits // bits)
        rows = xp.zeros((*shape[:2], word_count(cut.bits) * 64 // bits), self._tape.cell)
        strides = cells.strides[0], step * cells.strides[1], cells.strides[1]
        rows[:, :, : shape[2]] = xp.lib.stride_tricks.as_strided(cells[:, cut.start :], shape, strides)
        return rows.reshape(len(cells) * count, -1)

    def _answers(self, cut: Cut, syndromes: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """As bools, the flips of the observables and the `MARKS`. Then the carry, as cells."""
        xp, observables, words = self._xp, self._scorer.contents.num_observables, syndromes.view(np.uint64)
        words[:, -1] &= np.uint64(2 ** ((cut.bits - 1) % 64 + 1) - 1)
        decoded = cut.stage.decode(words)
        flips = xp.zeros((len(words), cut.predictions + 1), bool)
        flips[:, :-1] = from_words(decoded.predictions, cut.predictions, False, xp)
        carry = xp.zeros((len(words), 0), self._tape.cell)
        if len(cut.carry_columns):
            carry = to_words(flips.take(cut.carry_columns, axis=1), False, xp).view(self._tape.cell)
        columns = [flips[:, :observables], *(decoded.flags(name)[:, None] for name in MARKS)]
        return xp.concatenate(columns, axis=1), carry[:, : len(cut.carry_columns) // self._tape.cell_bits]


def _bits_at_once(device: Device) -> int:
    if device == "cpu":
        return _BITS_AT_ONCE[device]
    import cupy

    return min(_BITS_AT_ONCE[device], 8 * int(cupy.cuda.Device().mem_info[1]) // _CARD_SHARE)


def _gathered(pieces: Iterator[Piece], least_cells: int) -> Iterator[list[Piece]]:
    """So that the head and the tail, which are short, mostly cost no call of a decoder of their own."""
    gathered: list[Piece] = []
    for piece in pieces:
        if piece.cells.size >= least_cells / 8 and sum(each.cells.size for each in gathered) >= least_cells:
            yield gathered
            gathered = []
        gathered.append(piece)
    yield gathered


def _cuts(series: Series) -> list[Cut]:
    return [series.cut, *filter(None, [series.seam])]


def _part(series: Series, first: int, end: int, moved: int) -> Series:
    """Those of its windows, moved by so many cells."""
    cut, _, step, seam = series
    moved += first * step
    return Series(cut.moved(moved), end - first, step, seam and seam.moved(moved))
