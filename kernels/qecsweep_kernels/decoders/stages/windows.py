"""Decoding in windows that slide through time, with any decoder in each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any

from pydantic import Field, InstanceOf, model_validator

from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.windows import Timeline
from qecsweep_kernels.decoders.stages.composed import Composed
from qecsweep_kernels.decoders.stages.interface import (
    Abilities,
    CompiledStage,
    Decoded,
    DecodingTask,
    Stage,
    Target,
    in_batches,
)
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.bits import from_words, to_words
from qecsweep_kernels.shots.records import DeviceArray

Compile = Callable[[DecodingTask, Target], CompiledStage]

MARKS = ("unsolved", "discarded")  # a shot has those of any of its windows
_DETECTORS_AT_ONCE = {"cpu": 2**25, "gpu": 2**31}


class Windows(Composed):
    """`stage` decodes `window` layers at a time, and its errors in the first `commit` of them stand."""

    can = replace(Composed.can, gives_gaps=False)
    stage_options = ("stage",)

    stage: InstanceOf[Stage]
    window: Annotated[int, Field(ge=2)]
    commit: Annotated[int, Field(ge=1)]

    @model_validator(mode="after")
    def _windows_overlap(self) -> "Windows":
        if self.commit >= self.window:
            raise ValueError(f"commit is {self.commit}, but must be less than window, {self.window}")
        return self

    @property
    def abilities(self) -> Abilities:
        return replace(super().abilities, gives_gaps=False)

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        model = self.abilities.view_of(task.model)
        if model.for_matching is not model:
            raise InputError(
                "Windows cannot match through transversal gates. Give them a decoder such as relay."
            )
        steps = steps_of(Timeline(model), self.window, self.commit, self.stage.compile, task, target)
        return Sliding(steps, self.window, model, target)


@dataclass(frozen=True, eq=False)
class Step:
    """A window, compiled."""

    detectors: DeviceArray
    carry: DeviceArray
    stage: CompiledStage
    xp: Any

    def apply(self, lit: DeviceArray, flipped: DeviceArray, marks: DeviceArray) -> None:
        """Changes these bools, which are of the whole shot."""
        xp, own = self.xp, flipped.shape[1]
        decoded = self.stage.decode(to_words(lit.take(self.detectors, axis=1), False, xp))
        flips = from_words(decoded.predictions, own + len(self.carry), False, xp)
        flipped ^= flips[:, :own]
        lit[:, self.carry] ^= flips[:, own:]
        marks |= xp.stack([decoded.flags(name) for name in MARKS], axis=1)


def steps_of(
    timeline: Timeline, window: int, commit: int, compile_inner: Compile, task: DecodingTask, target: Target
) -> list[Step]:
    xp = target.xp
    compiled = cache(lambda model: compile_inner(replace(task, model=model, cut_from=timeline), target))
    return [
        Step(xp.asarray(each.detectors), xp.asarray(each.carry), compiled(each.model), xp)
        for each in timeline.windows(window, commit)
        if len(each.detectors)
    ]


class Sliding(CompiledStage):
    def __init__(self, steps: list[Step], window: int, model: ErrorModel, target: Target) -> None:
        self.has_stragglers = any(step.stage.has_stragglers for step in steps)
        self._steps, self._xp, self._title = steps, target.xp, f"to windows of {window}"
        self._detectors, self._observables = model.num_detectors, model.num_observables
        self._rows = max(_DETECTORS_AT_ONCE[target.device] // max(self._detectors, 1), 1)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        return in_batches(self._decode, self._rows, self._xp, syndromes)

    def _decode(self, syndromes: DeviceArray) -> Decoded:
        xp, shots = self._xp, len(syndromes)
        lit = from_words(syndromes, self._detectors, False, xp)
        flipped, marks = xp.zeros((shots, self._observables), bool), xp.zeros((shots, len(MARKS)), bool)
        for step in self._steps:
            step.apply(lit, flipped, marks)
        unsolved, discarded = marks.T.copy()
        whole = Decoded(to_words(flipped, False, xp), discarded=discarded, custom_counts={self._title: shots})
        return whole.with_unsolved(unsolved)
