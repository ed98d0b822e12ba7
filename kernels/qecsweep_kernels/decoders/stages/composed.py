"""Stages whose options are other stages: one after another, and several side by side."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, InstanceOf, model_validator

from qecsweep_kernels.decoders.models.conditionals import DECIBELS_PER_PART, PER_NAT
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.stages.handover import HandingOver
from qecsweep_kernels.decoders.stages.interface import (
    MAX_GAP,
    Abilities,
    CompiledStage,
    Decoded,
    DecodingTask,
    Stage,
    Target,
    Wrapper,
)
from qecsweep_kernels.hardware.streams import side_by_side
from qecsweep_kernels.shots.bits import pack
from qecsweep_kernels.shots.records import DeviceArray

_FEW_SHOTS = 1024  # they leave much of a GPU idle, and need little memory
Gap = Annotated[int, Field(ge=0, le=MAX_GAP)]


class Composed(Stage):
    can = Abilities("heralded", gives_gaps=True)

    @property
    def abilities(self) -> Abilities:
        parts = [part.abilities for part in self.parts]
        return Abilities(
            parts[0].form,
            **{
                name: all(getattr(part, name) for part in parts)
                for name in ("gives_gaps", "uses_heralds", "uses_leakage_heralds", "is_fast")
            },
            may_crash=any(part.may_crash for part in parts),
        )

    @property
    def title(self) -> str:
        return self.parts[0].title

    def postselected(self, model: ErrorModel) -> tuple[int, ...]:
        return tuple(
            {index for part in self.parts for index in part.postselected(model.in_form(part.abilities.form))}
        )


class Handover(Composed):
    """`then` gets the shots that `first` leaves unsolved, doubts, or gives a gap below `below_gap`."""

    stage_options = ("first", "then")

    first: InstanceOf[Stage]
    then: InstanceOf[Stage]
    below_gap: Gap = 0
    takes: Literal["doubtful", "unsolved"] = "doubtful"  # with "unsolved", it gets only those

    @model_validator(mode="after")
    def _first_has_gaps(self) -> "Handover":
        if self.below_gap and not (self.first.abilities.gives_gaps and self.takes == "doubtful"):
            raise ValueError(
                'below_gap needs a first decoder with gaps, such as matching, and takes = "doubtful"'
            )
        return self

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        capped = replace(task, gap_cap=max(self.below_gap, task.gap_cap * task.gaps) or MAX_GAP)
        first = self.first.compile(capped.for_stage(self.first, task.gaps or self.below_gap > 0), target)
        if self.below_gap:
            first = DoubtingSmallGaps(first, self.below_gap, keeps_gaps=task.gaps)
        then = partial(self.then.compile, task.for_stage(self.then, task.gaps), target)
        return HandingOver(first, then, target.xp, f"to {self.then.title}", (self.takes, "unsolved"))


class DoubtingSmallGaps(Wrapper):
    def __init__(self, inner: CompiledStage, below_gap: int, keeps_gaps: bool) -> None:
        super().__init__(inner)
        self._below_gap, self._keeps_gaps = below_gap, keeps_gaps

    def decode(self, *syndromes_and_priors: DeviceArray) -> Decoded:
        decoded = self.inner.decode(*syndromes_and_priors)
        assert decoded.gaps is not None
        doubtful = decoded.flags("doubtful") | (decoded.gaps < self._below_gap)
        return replace(decoded, doubtful=doubtful, gaps=decoded.gaps if self._keeps_gaps else None)


class Confirming(Composed):
    """An answer that `first` doubts is settled if `judge` finds the same, and has no doubt of its own."""

    stage_options = ("first", "judge")

    first: InstanceOf[Stage]
    judge: InstanceOf[Stage]

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        first = self.first.compile(task.for_stage(self.first, task.gaps), target)
        judge = partial(self.judge.compile, task.for_stage(self.judge, gaps=False), target)
        return _Confirmed(first, judge, f"to {self.judge.title}", target)


class _Confirmed(Wrapper):
    def __init__(
        self, inner: CompiledStage, open_judge: Callable[[], CompiledStage], counted_as: str, target: Target
    ) -> None:
        super().__init__(inner)
        self.watched, self._judge, self._counted_as, self._xp = None, cache(open_judge), counted_as, target.xp

    def decode(self, syndromes: DeviceArray) -> Decoded:
        decoded = self.inner.decode(syndromes)
        doubtful = decoded.flags("doubtful")
        if not len(rows := self._xp.flatnonzero(doubtful & ~decoded.flags("unsolved"))):
            return decoded
        judged = self._judge().decode(syndromes[rows])
        doubtful[rows] = judged.disputes(decoded.predictions[rows]) | judged.flags("doubtful")
        counts = {**decoded.custom_counts, self._counted_as: len(rows)}
        return replace(decoded, doubtful=doubtful, custom_counts=counts)


class Ensemble(Composed):
    """The lightest member answers. It doubts if one does, if they differ, or their weights by `spread`."""

    stage_options = ("members",)

    members: Annotated[tuple[InstanceOf[Stage], ...], Field(min_length=1)]
    spread: Annotated[float, Field(ge=0, le=1e6)] = 1e6  # nats
    tie_gap: Gap = 0  # members may differ without doubt if each has a smaller gap, and so has seen the tie

    @model_validator(mode="after")
    def _members_have_weights(self) -> "Ensemble":
        if not all(member.abilities.gives_weights for member in self.members):
            raise ValueError("each member must weigh its answers in the whole model, as beam does")
        return self

    @property
    def abilities(self) -> Abilities:
        return replace(super().abilities, gives_weights=True)

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        gaps = task.gaps or self.tie_gap > 0
        members = [member.compile(task.for_stage(member, gaps), target) for member in self.members]
        return _Lightest(members, self, task, target)


class _Lightest(CompiledStage):
    def __init__(
        self, members: Sequence[CompiledStage], options: Ensemble, task: DecodingTask, target: Target
    ) -> None:
        self._members, self._spread, self._tie_gap = members, round(options.spread * PER_NAT), options.tie_gap
        self._gives_gaps, self._scored, self._xp = task.gaps, _scored_mask(task, target), target.xp

    def decode(self, syndromes: DeviceArray, *priors: DeviceArray) -> Decoded:
        xp, calls = self._xp, [partial(member.decode, syndromes, *priors) for member in self._members]
        answers = side_by_side(calls, xp) if len(syndromes) <= _FEW_SHOTS else [call() for call in calls]
        answers = [replace(answer, doubtful=answer.flags("doubtful")) for answer in answers]
        columns = {
            name: xp.stack([answer.columns[name] for answer in answers]) for name in answers[0].columns
        }
        unsolved = columns["unsolved"]
        weights = xp.where(unsolved, np.int32(2**30), columns["weights"])
        chosen = weights.argmin(axis=0), xp.arange(len(syndromes))
        excess = weights - weights[chosen]
        differs = ((columns["predictions"] ^ columns["predictions"][chosen]) & self._scored).any(axis=2)
        gaps = None
        if self._gives_gaps:  # a member's own, or how much heavier it is if it has found another class
            rivals = xp.rint(excess * DECIBELS_PER_PART).astype(np.int32)
            gaps = xp.where(differs | unsolved, rivals, columns["gaps"]).min(axis=0).clip(0, MAX_GAP)
        if self._tie_gap:
            differs &= (columns["gaps"] >= self._tie_gap).any(axis=0)
        doubtful = (columns["doubtful"] | differs | (excess > self._spread)).any(axis=0)
        return Decoded(
            columns["predictions"][chosen], gaps, None, unsolved[chosen], doubtful, weights[chosen]
        )


class JudgedBy(Wrapper):
    """Gaps for a stage that has none: the judge's where that predicts the same, and otherwise 0."""

    def __init__(self, inner: CompiledStage, judge: Stage, task: DecodingTask, target: Target) -> None:
        super().__init__(inner)
        self.watched, self._scored = None, _scored_mask(task, target)
        self._judge = judge.compile(task.for_stage(judge, gaps=True), target)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        decoded, judged = self.inner.decode(syndromes), self._judge.decode(syndromes)
        differs = ((decoded.predictions ^ judged.predictions) & self._scored).any(axis=1)
        return replace(decoded, gaps=judged.gaps * ~(differs | decoded.flags("unsolved")))


def _scored_mask(task: DecodingTask, target: Target) -> DeviceArray:
    return target.xp.asarray(pack(task.is_scored))
