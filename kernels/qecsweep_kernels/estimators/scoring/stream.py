"""Shots of a circuit that is too long to write out, drawn and decoded as a stream.

The outputs of a Clifford circuit are the XOR of what its faults do, and every pass of a loop is alike. So a
short copy of the circuit serves. A shot is one draw of the copy's head, many of a *block* of its passes, each
a block later than the last, and one of its tail. The copy's windows decode it, one of them again and again.

Invariant: the answer is that of windows decoded one after the other, however many are decoded at once.
"""

import hashlib
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import stim

from qecsweep_kernels.circuit.long_loop import MOST_PASSES_BACK, SAMPLE_PASSES, LongLoop
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.refusals import RandomOutputError
from qecsweep_kernels.decoders.models.twirl import clifford_proxy
from qecsweep_kernels.decoders.models.windows import HINDSIGHT, Timeline
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import DecodingTask
from qecsweep_kernels.decoders.stages.none import NoFlips
from qecsweep_kernels.decoders.stages.windows import MARKS, Step, Windows, steps_of
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.scorer import UNSOLVED, Scorer
from qecsweep_kernels.sampler.engine import Engine, open_engine
from qecsweep_kernels.sampler.program import compile_task
from qecsweep_kernels.shots.bits import bit_range, from_words, to_words, word_count
from qecsweep_kernels.shots.counts import Counts
from qecsweep_kernels.shots.records import DeviceArray, Records

_DETECTORS_AT_ONCE = {"cpu": 2**25, "gpu": 2**33}
_LEAST_OVERLAP = 4
_ASK_FOR_FEWER = "Use fewer rounds, so that the circuit can be written out."


def check_streamable(task: Task, spec: DecoderSpec) -> None:
    for is_refused, what in (
        (not spec.decodes or spec.abilities.may_crash, "a decoder of ours, such as matching"),
        (spec.model is not None, "its own model, and no decoder_model"),
        (spec.gaps or spec.min_gap, "no gaps"),
        (task.postselect, "no post-selection of detectors"),
        (task.reference != "noiseless", "the noiseless reference"),
    ):
        if is_refused:
            raise InputError(
                f"So long a circuit is decoded as a stream, which takes {what}. {_ASK_FOR_FEWER}"
            )


class Stream:
    def __init__(self, task: Task, loop: LongLoop, spec: DecoderSpec, seed: int, scorer: Scorer) -> None:
        """`scorer` is that of the loop's `sample`."""
        self._xp, self._device = scorer.target.xp, scorer.target.device
        plan, span = _plan(loop, spec)
        # Whole layers: before the window that repeats, in the head's noise, and in all the copy.
        before = -(-(HINDSIGHT + 2) // plan.commit) * plan.commit
        head, block = (before + plan.window) * span, plan.commit * span
        least = head + 2 * block + 3 * span
        self._blocks, rest = divmod(loop.count - least, block)
        if self._blocks < 1:
            raise InputError(
                f"The loop has too few passes for windows of {plan.window}. Use smaller windows."
            )
        passes = head, block, least + rest - head - block

        def engine(*is_noisy: bool) -> Engine:
            circuit = loop.in_segments(passes, is_noisy)
            return open_engine(compile_task(replace(task, circuit=circuit)), own_seed, self._device)

        # Circuits of different lengths can have the same copy, and must not have the same draws.
        digest = hashlib.sha256(circuit_digest(task.circuit) + seed.to_bytes(8, "little")).digest()
        own_seed = int.from_bytes(digest[:8], "little")
        self._head, self._block = engine(True, False, False), engine(False, True, False)
        self._tail = engine(False, True, True)
        self._shift, self._contents = block * loop.detectors_per_pass, self._head.program.contents
        self._loop_end = loop.first_detector + sum(passes) * loop.detectors_per_pass

        _check_repeats(loop, passes)
        steps = _steps(loop, sum(passes), span, plan, spec, scorer)
        index = before // plan.commit
        self._early, self._repeated, self._late = steps[:index], steps[index], steps[index:]
        following = steps[min(index + 1, len(steps) - 1)]
        if following.stage is not self._repeated.stage or not self._xp.array_equal(
            following.detectors, self._repeated.detectors + self._shift
        ):
            raise _no_repeat(block)
        self._window = int(self._repeated.detectors[0]), len(self._repeated.detectors)
        assert int(self._repeated.detectors[-1]) + 1 == sum(self._window), "its detectors are one range"
        self._carry_width = max(self._repeated.carry.tolist(), default=0) + 1 - self._shift - self._window[0]
        self._carry_width = max(self._carry_width, 0)
        self._title = f"to windows of {plan.window}"
        self._scorer = replace(scorer, decoder=NoFlips(word_count(self._contents.num_observables), self._xp))

    def counts(self, shots: int, shot_offset: int) -> Counts:
        fitting = max(_DETECTORS_AT_ONCE[self._device] // self._contents.num_detectors, 1)
        # The blocks of a batch are consecutive draws: all those of several shots, or some of one shot's.
        rows, blocks = max(fitting // self._blocks, 1), min(fitting, self._blocks)
        firsts = range(shot_offset, shot_offset + shots, rows)
        return sum(
            (self._counts(min(rows, firsts.stop - first), first, blocks) for first in firsts), Counts()
        )

    def _counts(self, shots: int, first: int, most_blocks: int) -> Counts:
        xp, count = self._xp, self._contents.num_detectors
        lit, wrong = self._bits(self._head.records(shots, first))
        marks = xp.zeros((shots, len(MARKS)), bool)
        for step in self._early:
            step.apply(lit, wrong, marks)
        for done in range(0, self._blocks, most_blocks):
            blocks = min(most_blocks, self._blocks - done)
            drawn = self._block.records(shots * blocks, first * self._blocks + done)
            syndromes, ahead = self._joined(to_words(lit, False, xp), drawn.detectors, blocks)
            flips, own_marks = self._decoded(syndromes, blocks, own := wrong.shape[1])
            lit = from_words(ahead, count, False, xp)
            lit[:, self._repeated.carry - self._shift] ^= flips[blocks - 1 :: blocks, own:]
            wrong ^= _sums(flips[:, :own] ^ from_words(drawn.observables, own, False, xp), shots) % 2 == 1
            marks |= _sums(own_marks, shots) > 0
        last_lit, last_wrong = self._bits(self._tail.records(shots, first))
        lit, wrong = lit ^ last_lit, wrong ^ last_wrong
        for step in self._late:
            step.apply(lit, wrong, marks)

        unsolved, discarded = marks.T.copy()
        mistakes = to_words(wrong | unsolved[:, None], False, xp)
        records = Records(mistakes[:, :0], mistakes, mistakes[:, :0], discarded, xp.zeros((shots, 0)))
        own = Counter({self._title: shots, UNSOLVED: int(unsolved.sum())})
        return self._scorer.score(records, postselects=True).counts + Counts(custom_counts=own)

    def _bits(self, records: Records) -> tuple[DeviceArray, DeviceArray]:
        return (
            from_words(records.detectors, self._contents.num_detectors, False, self._xp),
            from_words(records.observables, self._contents.num_observables, False, self._xp),
        )

    def _joined(self, lit: DeviceArray, drawn: DeviceArray, blocks: int) -> tuple[DeviceArray, DeviceArray]:
        """Each block's window, and what is lit after the last. A block lies `_shift` after the one before."""
        xp, count, shift, shots = self._xp, self._contents.num_detectors, self._shift, len(lit)
        start, width = self._window
        syndromes = xp.zeros((shots, blocks, word_count(width)), np.uint64)
        ahead = bit_range(lit, blocks * shift, count, xp)
        for later in range(min(blocks + 1, -(-count // shift))):
            if later < blocks:
                syndromes[:, later] ^= bit_range(lit, start + later * shift, width, xp)
            if 0 < later < blocks and start + later * shift < self._loop_end:
                seen = bit_range(drawn, start + later * shift, width, xp).reshape(syndromes.shape)
                syndromes[:, later:] ^= seen[:, :-later]
            if later:
                ahead ^= bit_range(drawn[blocks - later :: blocks], later * shift, count, xp)
        return syndromes.reshape(shots * blocks, -1), ahead

    def _decoded(self, syndromes: DeviceArray, blocks: int, own: int) -> tuple[DeviceArray, DeviceArray]:
        """All at once, and again wherever the carry from the block before has changed, until none does."""
        xp, step = self._xp, self._repeated
        places = step.carry - self._shift - self._window[0]
        flips, marks = (xp.zeros((len(syndromes), n), bool) for n in (own + len(places), len(MARKS)))
        rows = xp.arange(len(syndromes))
        while len(rows):
            found, marks[rows] = step.answers(syndromes[rows], own)
            change, flips[rows] = (found ^ flips[rows])[:, own:], found
            carried = xp.zeros((len(rows), self._carry_width), bool)
            carried[:, places] = change
            carried = to_words(carried, False, xp)
            passed = xp.flatnonzero(carried.any(axis=1) & (rows % blocks < blocks - 1))
            rows = rows[passed] + 1
            syndromes[rows, : carried.shape[1]] ^= carried[passed]
        return flips, marks


def _sums(rows: DeviceArray, shots: int) -> DeviceArray:
    """Over the blocks of each shot. Transposed, so that each sum runs along memory."""
    return rows.T.copy().reshape(rows.shape[1], shots, len(rows) // shots).sum(axis=2).T


def _plan(loop: LongLoop, spec: DecoderSpec) -> tuple[Windows, int]:
    """Also gives the passes in a layer."""
    assert spec.stage
    model = spec.error_model(loop.sample)
    if len(model.likely_errors) or model.for_matching is not model:
        raise InputError(
            f"A stream takes no error likelier than 1/2, and matches no transversal gate. {_ASK_FOR_FEWER}"
        )
    lit = model.listed_errors.rows(model.listed_errors.degrees > 0).detectors
    passes = (lit.indices - loop.first_detector) // loop.detectors_per_pass
    if SAMPLE_PASSES // 2 not in passes:
        raise InputError(
            f"No fault flips a detector in the middle of the loop, so there is nothing to decode. "
            f"{_ASK_FOR_FEWER}"
        )
    span = int((passes[lit.indptr[1:] - 1] - passes[lit.indptr[:-1]]).max(initial=1)) or 1
    if span > len(np.unique(passes)) // 3:
        raise InputError(
            f"A fault flips detectors {span} passes apart, so no window can hold it. {_ASK_FOR_FEWER}"
        )
    if spec.stage.postselected(model):
        raise InputError(f"{spec.name} post-selects detectors, which a stream cannot. {_ASK_FOR_FEWER}")
    if isinstance(spec.stage, Windows):
        return spec.stage, span
    overlap, period = max(Timeline(model).distance + 1, _LEAST_OVERLAP), _period(loop, spec)
    commit = -(-overlap // period) * period
    return Windows(stage=spec.stage, window=commit + overlap, commit=commit), span


def _period(loop: LongLoop, spec: DecoderSpec) -> int:
    """So many passes more leave the outputs certain, as three do where each pass turns X to Y to Z."""
    for period in (1, 2, 3, 4, 6):
        with suppress(RandomOutputError):
            _ = spec.error_model(loop.with_passes(period + loop.count % SAMPLE_PASSES)).unmended
            return period
    return SAMPLE_PASSES


def _check_repeats(loop: LongLoop, passes: tuple[int, int, int]) -> None:
    """A fault must do what it does a block later, or the copy would not stand for the whole.

    What flips each output follows from the later passes alone. So if that is the same a block apart, it is
    the same for all earlier blocks. With feedback it must hold for as many passes as a record is kept.
    """
    head, block, _ = passes
    compared = range(head - MOST_PASSES_BACK * loop.has_feedback, head + 1)
    ticks = sorted({*compared, *(tick + block for tick in compared)})
    loop_end = loop.first_detector + sum(passes) * loop.detectors_per_pass
    flipping: dict[int, dict[int | str, stim.PauliString]] = {tick: {} for tick in ticks}
    reaches_past = loop.is_read_across
    probe = clifford_proxy(loop.with_ticks(sum(passes), ticks))
    for output, regions in probe.detecting_regions(ignore_anticommutation_errors=True).items():
        is_detector = output.is_relative_detector_id()
        moves = is_detector and output.val < loop_end
        reaches_past |= is_detector and not moves
        for index, pauli in regions.items():
            name = output.val - ticks[index] * loop.detectors_per_pass if moves else str(output)
            flipping[ticks[index]][name] = pauli
    if any(flipping[tick] != flipping[tick + block] for tick in compared):
        raise _no_repeat(block)
    if reaches_past:
        early = ErrorModel(loop.in_segments(passes, (True, True, False)), "whole")
        if early.table.detectors.max(initial=0) >= loop_end:
            raise InputError(
                f"A fault long before the loop's end flips a detector after it, so no window can hold it. "
                f"{_ASK_FOR_FEWER}"
            )


def _no_repeat(block: int) -> InputError:
    return InputError(
        f"The loop's errors do not repeat after {block} passes, as when each pass changes the "
        "observables. Put a whole period into the REPEAT block, or use fewer rounds."
    )


def _steps(
    loop: LongLoop, passes: int, span: int, plan: Windows, spec: DecoderSpec, scorer: Scorer
) -> list[Step]:
    model = spec.error_model(loop.with_passes(passes))
    # All that comes before the loop is in the first layer.
    layers = (np.arange(model.num_detectors) - loop.first_detector) // (span * loop.detectors_per_pass)
    timeline = Timeline(model, layers.clip(0, passes // span))
    task = DecodingTask(model, scorer.scored)
    return steps_of(timeline, plan.window, plan.commit, plan.stage.compile, task, scorer.target)
