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
from itertools import pairwise

import numpy as np

from qecsweep_kernels.circuit.long_loop import SAMPLE_PASSES, LongLoop
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.models.refusals import RandomOutputError
from qecsweep_kernels.decoders.models.windows import HINDSIGHT, Timeline
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import DecodingTask
from qecsweep_kernels.decoders.stages.none import NoFlips
from qecsweep_kernels.decoders.stages.windows import MARKS, Step, Windows, steps_of
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.scoring.scorer import UNSOLVED, Scorer
from qecsweep_kernels.sampler.engine import Engine, open_engine
from qecsweep_kernels.sampler.program import compile_task
from qecsweep_kernels.shots.bits import from_words, to_words, word_count
from qecsweep_kernels.shots.counts import Counts
from qecsweep_kernels.shots.records import DeviceArray, Records

_DETECTORS_AT_ONCE = {"cpu": 2**23, "gpu": 2**30}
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
        self._block_start = loop.first_detector + head * loop.detectors_per_pass
        self._reach = 1 + -(-3 // plan.commit)  # in blocks, of the detectors that one block's faults flip

        steps = _steps(loop, sum(passes), span, plan, spec, scorer)
        index = before // plan.commit
        self._early, self._repeated, self._late = steps[:index], steps[index], steps[index:]
        following = steps[min(index + 1, len(steps) - 1)]
        if following.stage is not self._repeated.stage or not self._xp.array_equal(
            following.detectors, self._repeated.detectors + self._shift
        ):
            raise InputError(
                f"The loop's errors do not repeat after {block} passes, as when each pass changes the "
                "observables. Put a whole period into the REPEAT block, or use fewer rounds."
            )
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
        xp = self._xp
        lit, wrong = self._bits(self._head.records(shots, first))
        marks = xp.zeros((shots, len(MARKS)), bool)
        for step in self._early:
            step.apply(lit, wrong, marks)
        for done in range(0, self._blocks, most_blocks):
            blocks = min(most_blocks, self._blocks - done)
            lit = xp.concatenate([lit, xp.zeros((shots, blocks * self._shift), bool)], axis=1)
            self._add_blocks(lit, wrong, self._block.records(shots * blocks, first * self._blocks + done))
            self._decode_blocks(lit, wrong, marks, blocks)
            lit = lit[:, blocks * self._shift :].copy()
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

    def _add_blocks(self, lit: DeviceArray, wrong: DeviceArray, drawn: Records) -> None:
        xp, shots, shift, start = self._xp, len(lit), self._shift, self._block_start
        end = min(start + self._reach * shift, self._contents.num_detectors)
        if drawn.detectors[:, word_count(end) :].any():
            raise InputError(f"A fault of the loop flips detectors many passes later. {_ASK_FOR_FEWER}")
        words = drawn.detectors[:, start // 64 : word_count(end)]
        bits = from_words(words, 64 * words.shape[1], False, xp)[:, start % 64 :]
        blocks = len(bits) // shots
        for ahead, behind in pairwise([*range(0, bits.shape[1], shift), bits.shape[1]]):
            part = xp.zeros((len(bits), shift), bool)
            part[:, : behind - ahead] = bits[:, ahead:behind]
            place = lit[:, start + ahead : start + ahead + blocks * shift]
            place ^= part.reshape(shots, -1)[:, : place.shape[1]]
        flips = from_words(drawn.observables, wrong.shape[1], False, xp)
        wrong ^= flips.reshape(shots, blocks, -1).sum(axis=1) % 2 == 1

    def _decode_blocks(self, lit: DeviceArray, wrong: DeviceArray, marks: DeviceArray, blocks: int) -> None:
        """All at once, and again wherever the carry from the block before has changed, until none does."""
        xp, step, (shots, own) = self._xp, self._repeated, wrong.shape
        columns = step.detectors + self._shift * xp.arange(blocks)[:, None]
        syndromes = to_words(lit.take(columns.ravel(), axis=1).reshape(shots * blocks, -1), False, xp)
        places = xp.searchsorted(step.detectors, step.carry - self._shift)
        flips, own_marks = (xp.zeros((len(syndromes), n), bool) for n in (own + len(places), len(MARKS)))
        rows = xp.arange(len(syndromes))
        while len(rows):
            found, own_marks[rows] = step.answers(syndromes[rows], own)
            change, flips[rows] = (found ^ flips[rows])[:, own:], found
            is_passed = change.any(axis=1) & (rows % blocks < blocks - 1)
            rows = rows[is_passed] + 1
            carried = xp.zeros((len(rows), len(step.detectors)), bool)
            carried[:, places] = change[is_passed]
            syndromes[rows] ^= to_words(carried, False, xp)
        flips = flips.reshape(shots, blocks, -1)
        wrong ^= flips[:, :, :own].sum(axis=1) % 2 == 1
        marks |= own_marks.reshape(shots, blocks, -1).any(axis=1)
        lit[:, step.carry + (blocks - 1) * self._shift] ^= flips[:, -1, own:]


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
    span = int((passes[lit.indptr[1:] - 1] - passes[lit.indptr[:-1]]).max(initial=1)) or 1
    if span > len(np.unique(passes)) // 3 and lit.nnz:
        raise InputError(
            f"A fault flips detectors {span} passes apart, so no window can hold it. {_ASK_FOR_FEWER}"
        )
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


def _steps(
    loop: LongLoop, passes: int, span: int, plan: Windows, spec: DecoderSpec, scorer: Scorer
) -> list[Step]:
    model = spec.error_model(loop.with_passes(passes))
    model = model if plan.abilities.uses_heralds else model.blind
    # All that comes before the loop is in the first layer.
    layers = (np.arange(model.num_detectors) - loop.first_detector) // (span * loop.detectors_per_pass)
    timeline = Timeline(model, layers.clip(0, passes // span))
    task = DecodingTask(model, scorer.scored)
    return steps_of(timeline, plan.window, plan.commit, plan.stage.compile, task, scorer.target)
