"""The windows that decode a stream, compiled: the first few, one that repeats, and the last few."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from qecsweep_kernels.circuit.leakage import has_leakage
from qecsweep_kernels.decoders.models.windows import HINDSIGHT, Window
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import CompiledStage, DecodingTask, Stage, Target
from qecsweep_kernels.decoders.stages.windows import Windows
from qecsweep_kernels.estimators.scoring.streams.model import LongModel
from qecsweep_kernels.estimators.scoring.streams.repetition import Repetition, no_repeat
from qecsweep_kernels.estimators.scoring.streams.tape import Tape
from qecsweep_kernels.shots.records import DeviceArray

_LEAST_OVERLAP = 4
# Matching costs the same for each layer of any window, so it commits more layers than it sees twice.
_MATCHING_COMMITS = 3  # overlaps
_MOST_MATCHING_BITS = 2**18  # of such a window
_SEAM_REACH = 4


@dataclass(frozen=True, eq=False)
class Cut:
    """A window, as a range of the tape."""

    stage: CompiledStage
    start: int  # a cell
    bits: int
    carry_start: int  # a cell
    carry_mask: DeviceArray  # the cells from there on, with the bits that it carries
    carry_columns: DeviceArray  # for each bit of those cells, which of the stage's predictions it is

    def moved(self, cells: int) -> "Cut":
        return replace(self, start=self.start + cells, carry_start=self.carry_start + cells)


class Series(NamedTuple):
    """So many windows, each `step` cells after the one before."""

    cut: Cut
    windows: int = 1
    step: int = 0
    seam: Cut | None = None  # a small window, which guesses the first one's carry


@dataclass(frozen=True, slots=True)
class Plan:
    series: list[Series]
    window: int  # layers


def plan_of(
    tape: Tape, repetition: Repetition, spec: DecoderSpec, scored: tuple[int, ...], target: Target
) -> Plan:
    assert spec.stage
    stage = spec.stage.stage if isinstance(spec.stage, Windows) else spec.stage
    model, span = LongModel(tape, repetition, spec, stage), repetition.span
    window, commit = _sizes(tape, repetition, spec.stage, model)

    # The copy is as short as leaves one window wholly among the errors that repeat.
    index = -(-(model.first_repeated + model.margin + HINDSIGHT * span) // (commit * span))
    least = max((index * commit + window) * span + 2 * model.margin, model.passes)
    further = max((tape.loop.count - least) // (commit * span), 0)
    timeline = model.timeline(tape.loop.count - further * commit * span)
    compiled = cache(lambda own: stage.compile(DecodingTask(own, scored, cut_from=timeline), target))

    def cut(own: Window) -> Cut:
        bits, carry, xp = tape.cell_bits, own.carry, target.xp
        first, end = (int(carry[0]) // bits, int(carry[-1]) // bits + 1) if len(carry) else (0, 0)
        columns = np.full((end - first) * bits, -1)
        columns[carry - first * bits] = own.model.num_observables + np.arange(-len(carry), 0)
        mask = np.packbits(columns >= 0, bitorder="little").view(tape.cell)
        decoder, start = compiled(own.model), int(own.detectors[0]) // bits
        return Cut(decoder, start, len(own.detectors), first, xp.asarray(mask), xp.asarray(columns.clip(0)))

    series, step = [], commit * span * tape.cells[1]
    for number, own in enumerate(timeline.windows(window, commit)):
        if not len(own.detectors):
            continue
        if number == index and further:
            seam = timeline.seam((index + 1) * commit, min(_SEAM_REACH, commit, window - commit))
            guess = cut(seam) if len(own.carry) and np.array_equal(seam.carry, own.carry) else None
            series.append(Series(cut(own), further + 1, step, guess))
        else:
            series.append(Series(cut(own).moved(further * step * (number > index))))
    return Plan(series, window)


def _sizes(tape: Tape, repetition: Repetition, stage: Stage, model: LongModel) -> tuple[int, int]:
    """The layers of a window, and those that it commits."""
    if isinstance(stage, Windows):
        if stage.commit * repetition.span % repetition.period:
            raise no_repeat(stage.commit * repetition.span)
        return stage.window, stage.commit
    commit = overlap = max(model.timeline(model.passes).distance + 1, _LEAST_OVERLAP)
    bits = (_MATCHING_COMMITS + 1) * overlap * repetition.span * tape.pass_bits
    if stage.abilities.form == "edges" and bits <= _MOST_MATCHING_BITS:
        commit *= _MATCHING_COMMITS
    if has_leakage(tape.loop.sample):  # an absence makes a chain of likely errors along time
        overlap *= 2
    commit += -commit % repetition.period
    return commit + overlap, commit
