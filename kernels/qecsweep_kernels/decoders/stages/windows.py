"""Decoding in windows that slide through time, with any decoder in each."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Annotated, Any

from pydantic import Field, InstanceOf, model_validator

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
        model = task.model if self.abilities.uses_heralds else task.model.blind
        if model.for_matching is not model:
            raise InputError(
                "Windows cannot match through transversal gates. Give them a decoder such as relay."
            )
        return Sliding(Timeline(model), self.window, self.commit, self.stage.compile, task, target)


class Sliding(CompiledStage):
    def __init__(
        self,
        timeline: Timeline,
        window: int,
        commit: int,
        compile_inner: Callable[[DecodingTask, Target], CompiledStage],
        task: DecodingTask,
        target: Target,
    ) -> None:
        xp: Any = target.xp
        compiled = cache(lambda model, carry: compile_inner(replace(task, model=model, carry=carry), target))
        self._steps = [
            (xp.asarray(each.detectors), xp.asarray(each.carry), compiled(each.model, len(each.carry)))
            for each in timeline.windows(window, commit)
            if len(each.detectors)
        ]
        self.has_stragglers = any(stage.has_stragglers for *_, stage in self._steps)
        self._xp, self._title = xp, f"to windows of {window}"
        self._detectors, self._observables = task.model.num_detectors, task.model.num_observables
        self._rows = max(_DETECTORS_AT_ONCE[target.device] // max(self._detectors, 1), 1)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        return in_batches(self._decode, self._rows, self._xp, syndromes)

    def _decode(self, syndromes: DeviceArray) -> Decoded:
        xp, shots, own = self._xp, len(syndromes), self._observables
        lit, predictions = from_words(syndromes, self._detectors, False, xp), xp.zeros((shots, own), bool)
        unsolved, discarded = xp.zeros(shots, bool), xp.zeros(shots, bool)
        for detectors, carry, stage in self._steps:
            decoded = stage.decode(to_words(lit.take(detectors, axis=1), False, xp))
            flips = from_words(decoded.predictions, own + len(carry), False, xp)
            predictions ^= flips[:, :own]
            lit[:, carry] ^= flips[:, own:]
            unsolved |= decoded.flags("unsolved")
            discarded |= decoded.flags("discarded")
        whole = Decoded(
            to_words(predictions, False, xp), discarded=discarded, custom_counts={self._title: shots}
        )
        return whole.with_unsolved(unsolved)
