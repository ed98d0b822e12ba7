"""What makes a kept shot an error, and the cut on its gap."""

from dataclasses import replace
from typing import Any, Literal, get_args

from qecsweep.inputs import values
from qecsweep_kernels.circuit.contents import exp_val_frames
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.decoders.spec import DecoderSpec
from qecsweep_kernels.decoders.stages.interface import MAX_GAP
from qecsweep_kernels.errors import InputError, located

Score = Literal["observables", "exp_val"]


def checked_score(value: Any) -> Any:
    if value not in get_args(Score):
        raise InputError(f'{value!r} is neither "observables" nor "exp_val".')
    return value


def checked_min_gap(value: Any) -> int:
    return values.whole_number(value, most=MAX_GAP)


def with_scoring(task: Task, spec: DecoderSpec, score: Any, min_gap: Any) -> tuple[Task, DecoderSpec]:
    with located("score"):
        if checked_score(score) == "exp_val":
            if not exp_val_frames(task.circuit):
                raise InputError("The circuit has no EXP_VAL, so no shot can fail. Add one, or remove score.")
            if task.observables is not None:
                raise InputError('With "exp_val", no observable counts as an error. Remove observables.')
            task, spec = replace(task, observables=()), replace(spec, scores_exp_vals=True)
    with located("min_gap"):
        if cut := checked_min_gap(min_gap):
            if not spec.abilities.gives_gaps:
                raise InputError(f"A cut needs a decoder with gaps, such as 'matching', not {spec.name!r}.")
            spec = replace(spec, gaps=True, min_gap=cut)
    return task, spec
