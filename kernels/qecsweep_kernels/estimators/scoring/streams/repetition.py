"""What a stream takes, and whether a short copy of its loop stands for the whole."""

from dataclasses import dataclass

import numpy as np
import stim

from qecsweep_kernels.circuit.long_loop import MOST_PASSES_BACK, SAMPLE_PASSES, LongLoop
from qecsweep_kernels.circuit.model import Instruction
from qecsweep_kernels.circuit.relaxation import first_state_noise
from qecsweep_kernels.circuit.size import long_loop
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.twirl import clifford_proxy
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.errors import CircuitError, InputError
from qecsweep_kernels.estimators.scoring.streams.tape import Tape
from qecsweep_kernels.sampler.frames.engines import frame_obstacle

ASK_FOR_FEWER = "Use fewer rounds, so that the circuit can be written out."
_PERIODS = [period for period in range(1, SAMPLE_PASSES + 1) if SAMPLE_PASSES % period == 0]
_MOST_SPAN = 7


def check_streamable(task: Task, spec: DecoderSpec) -> None:
    for is_refused, what in (
        (not spec.decodes or spec.abilities.may_crash, "a decoder of ours, such as matching"),
        (spec.model is not None, "its own model, and no decoder_model"),
        (spec.gaps or spec.min_gap, "no gaps"),
        (task.postselect, "no post-selection of detectors"),
        (task.reference != "noiseless", "the noiseless reference"),
    ):
        if is_refused:
            raise InputError(f"So long a circuit is decoded as a stream, which takes {what}. {ASK_FOR_FEWER}")
    loop = long_loop(task.circuit)
    if loop and (channel := first_state_noise(task.circuit)) and (obstacle := frame_obstacle(loop.sample)):
        raise CircuitError(
            f"{obstacle.reason}. So long a circuit is a stream, which takes {channel.name} "
            f"(line {channel.line}) only where Pauli frames can run it. Use its twirl, or fewer rounds.",
            obstacle.line,
        )


@dataclass(frozen=True, slots=True)
class Repetition:
    """All are numbers of passes."""

    span: int  # between the detectors of one fault, or of one part of it
    period: int  # after which a fault does the same again
    reach: int  # after its own, in which a fault can flip detectors


def repetition_of(tape: Tape, model: ErrorModel) -> Repetition:
    """`model` is that of the loop's sample. Raises InputError unless its faults repeat."""
    loop, span = tape.loop, _span(tape, model)
    reach = 2 * span + MOST_PASSES_BACK
    for period in _PERIODS:
        if _repeats(loop, period, reach):
            return Repetition(span, period, reach + MOST_PASSES_BACK * loop.has_feedback)
    raise no_repeat(SAMPLE_PASSES)


def no_repeat(passes: int) -> InputError:
    return InputError(
        f"The loop's errors do not repeat after {passes} passes, as when each pass changes the "
        "observables. Put a whole period into the REPEAT block, or use fewer rounds."
    )


def flips_too_late() -> InputError:
    return InputError(
        f"A fault long before the loop's end flips a detector after it, so no window can hold it. "
        f"{ASK_FOR_FEWER}"
    )


def _span(tape: Tape, model: ErrorModel) -> int:
    if len(model.likely_errors) or model.for_matching is not model:
        raise InputError(
            f"A stream takes no error likelier than 1/2, and matches no transversal gate. {ASK_FOR_FEWER}"
        )
    table, count = model.table, tape.loop.sample_passes
    is_check = ~model.is_herald[table.detectors]
    passes = tape.pass_of(np.concatenate(tape.places(count)), count)[table.detectors[is_check]]
    if not np.bincount(passes + 1, minlength=count)[count // 2]:
        raise InputError(
            f"No fault flips a detector in the middle of the loop, so there is nothing to decode. "
            f"{ASK_FOR_FEWER}"
        )
    starts = np.flatnonzero(np.diff(table.part_of_detector[is_check], prepend=-1))
    span = int((np.maximum.reduceat(passes, starts) - np.minimum.reduceat(passes, starts)).max()) or 1
    if span > min((count + 2) // 3, _MOST_SPAN):
        raise InputError(
            f"A fault flips detectors {span} passes apart, so no window can hold it. {ASK_FOR_FEWER}"
        )
    return span


def _repeats(loop: LongLoop, period: int, reach: int) -> bool:
    """Whether a fault does the same a period later, where only `reach` passes are left.

    What flips each output follows from the later passes alone. So if that is the same a period apart, it is
    the same for all earlier periods. With feedback it must hold for as many passes as a record is kept.
    """
    compared = range(MOST_PASSES_BACK, MOST_PASSES_BACK * (1 + loop.has_feedback) + 1)
    ticks = sorted({*compared, *(tick + period for tick in compared)})
    count = ticks[-1] + reach
    loop_end = loop.first_detector + count * loop.detectors_per_pass
    flipping: dict[int, dict[int | str, stim.PauliString]] = {tick: {} for tick in ticks}
    reaches_past = loop.is_read_across
    probe = clifford_proxy(loop.bare.with_marks(count, ticks, Instruction("TICK")))
    for output, regions in probe.detecting_regions(ignore_anticommutation_errors=True).items():
        is_detector = output.is_relative_detector_id()
        moves = is_detector and output.val < loop_end
        reaches_past |= is_detector and not moves
        for index, pauli in regions.items():
            name = output.val - ticks[index] * loop.detectors_per_pass if moves else str(output)
            flipping[ticks[index]][name] = pauli
    if any(flipping[tick] != flipping[tick + period] for tick in compared):
        return False
    if reaches_past:
        _check_nothing_reaches_past(loop, ticks[-1], reach + MOST_PASSES_BACK * loop.has_feedback)
    return True


def _check_nothing_reaches_past(loop: LongLoop, noisy: int, quiet: int) -> None:
    quiet += (loop.count - noisy - quiet) % SAMPLE_PASSES  # the outputs of such a copy are certain
    early = ErrorModel(loop.in_segments((noisy, quiet), (True, False)), "whole")
    flipped = np.setdiff1d(early.table.detectors, early.leakage_heralds)
    if flipped.max(initial=0) >= loop.first_detector + (noisy + quiet) * loop.detectors_per_pass:
        raise flips_too_late()
