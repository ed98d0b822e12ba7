"""Relay, and plain belief propagation with ordered statistics. Both take any error model."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from pydantic import Field, model_validator

from qecsweep_kernels.decoders.beam.stages import (
    FEW_ERRORS,
    GAP_WIDTH,
    Exhaustive,
    widening_searches,
)
from qecsweep_kernels.decoders.belief import ordered
from qecsweep_kernels.decoders.belief.decoder import BeliefPass, OrderedStatistics, after_other_basis
from qecsweep_kernels.decoders.belief.graph import ONE
from qecsweep_kernels.decoders.belief.legs import Legs
from qecsweep_kernels.decoders.belief.screen import DoubtingLightShots, Screen, can_screen
from qecsweep_kernels.decoders.models.heralded import HeraldedErrors, heralded_errors
from qecsweep_kernels.decoders.models.windows import HINDSIGHT, Timeline
from qecsweep_kernels.decoders.stages.composed import JudgedBy
from qecsweep_kernels.decoders.stages.handover import HandingOver
from qecsweep_kernels.decoders.stages.interface import (
    Abilities,
    CompiledStage,
    DecodingTask,
    Stage,
    TakesPriors,
    Target,
)
from qecsweep_kernels.decoders.stages.postselection import DiscardingUnsolved
from qecsweep_kernels.decoders.stages.priors import WithPriors
from qecsweep_kernels.decoders.stages.windows import Sliding, steps_of
from qecsweep_kernels.errors import InputError

# Their product must fit the kernels' 32 bits.
Iterations = Annotated[int, Field(ge=1, le=100_000)]
LegCount = Annotated[int, Field(ge=0, le=10_000)]
Memory = Annotated[float, Field(ge=-1, le=1)]
Scaling = Annotated[float, Field(ge=1 / ONE, le=1)]

UNCONVERGED = "unconverged"
SEARCH_WIDTHS = (64, 256)  # for the shots in doubt
_FALLBACK_ORDER = 10
_SHARED_EDGES = 50_500  # that fit an H100's shared memory. No count may depend on the card
_LEAST_OVERLAP = 4


class _Belief(Stage):
    can = Abilities("heralded", gives_gaps=True, is_ours=True)

    unsolved: Literal["error", "discard"] = "error"

    def predicting(self, task: DecodingTask, target: Target) -> CompiledStage:
        raise NotImplementedError

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        stage = self.predicting(replace(task, gaps=False), target)
        if task.gaps:
            stage = JudgedBy(stage, widening_searches(GAP_WIDTH, GAP_WIDTH), task, target)
        return DiscardingUnsolved(stage) if self.unsolved == "discard" else stage


class Relay(_Belief):
    can = replace(_Belief.can, is_fast=True)

    one_basis: bool = False
    two_passes: bool = True
    first_iterations: Iterations = 30
    first_memory: Memory = 0.15
    legs: LegCount = 60
    iterations: Iterations = 40
    least_memory: Memory = -0.22
    most_memory: Memory = 0.8
    prior_noise: Annotated[float, Field(ge=0, le=1)] = 1.0
    solutions: Annotated[int, Field(ge=1, le=10_001)] = 5
    scaling: Scaling = 0.9
    shortcuts: bool = True
    fallback: bool = True
    windows: bool = True

    @model_validator(mode="after")
    def _memories_are_in_order(self) -> "Relay":
        if self.least_memory > self.most_memory:
            raise ValueError(f"least_memory is {self.least_memory}, above most_memory, {self.most_memory}")
        return self

    def plan(self) -> Legs:
        return Legs(
            first_iterations=self.first_iterations,
            first_memory=_parts(self.first_memory),
            legs=self.legs,
            iterations=self.iterations,
            least_memory=_parts(self.least_memory),
            memory_span=_parts(self.most_memory) - _parts(self.least_memory) + 1,
            prior_span=2 * _parts(self.prior_noise),
            scaling=_parts(self.scaling),
            solutions=self.solutions,
        )

    def predicting(self, task: DecodingTask, target: Target) -> CompiledStage:
        if self.windows and (chosen := windows_for(task)):
            return Sliding(steps_of(*chosen, self._at_once, task, target), chosen[1], task.model, target)
        return self._at_once(task, target)

    def _at_once(self, task: DecodingTask, target: Target) -> CompiledStage:
        errors = heralded_errors(task.model)
        if self.fallback and len(errors.errors) <= FEW_ERRORS:
            return Exhaustive(one_basis=self.one_basis).compile(task, target)
        if not self.shortcuts or task.carry or not can_screen(errors):
            return self._thorough(task, target)
        screen = Screen(errors, self.plan(), target, self.one_basis)
        return HandingOver(screen, partial(self._thorough, task, target), target.xp, "to relay")

    def _thorough(self, task: DecodingTask, target: Target) -> CompiledStage:
        whole = heralded_errors(task.model)
        errors, first = whole.own_basis[0] if self.one_basis or self.two_passes else whole, None
        if self.two_passes and not self.one_basis:
            # The other basis only sets priors, so it gets less of the work.
            legs = self.plan()._replace(solutions=-(-self.solutions // 2), legs=self.legs // 4)
            first = after_other_basis(whole, legs, target)
        last = BeliefPass(errors, self.plan(), target, own_priors=first is not None, carry=task.carry)
        if not self.fallback:
            return WithPriors(last, errors, target, first)
        solving = (
            _then_ordered_statistics(last, _FALLBACK_ORDER)
            if last.graph.num_errors <= ordered.MAX_ERRORS
            else last
        )
        doubting = DoubtingLightShots(WithPriors(solving, errors, target, first), whole.own_basis[0], target)
        searches = widening_searches(*SEARCH_WIDTHS, self.one_basis)
        return HandingOver(
            doubting, partial(searches.compile, task, target), target.xp, f"to {searches.title}"
        )


class Screening(Stage):
    """Relay's first stage by itself."""

    can = Abilities("heralded", is_fast=True)

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        return Screen(heralded_errors(task.model), Relay().plan(), target)


class BeliefPropagation(_Belief):
    one_basis: bool = True
    iterations: Iterations = 80
    scaling: Scaling = 0.9
    ordered_statistics: bool = True
    order: Annotated[int, Field(ge=0, le=1000)] = 10

    def predicting(self, task: DecodingTask, target: Target) -> CompiledStage:
        whole = heralded_errors(task.model)
        errors: HeraldedErrors = whole.own_basis[0] if self.one_basis else whole
        if self.ordered_statistics and len(errors.errors) > ordered.MAX_ERRORS:
            raise InputError(
                f"Ordered statistics take at most {ordered.MAX_ERRORS:,} errors, and the model has "
                f'{len(errors.errors):,}. Use fewer rounds, or decoder = "relay".'
            )
        only = BeliefPass(errors, Legs(self.iterations, scaling=_parts(self.scaling)), target)
        return WithPriors(
            _then_ordered_statistics(only, self.order) if self.ordered_statistics else only, errors, target
        )


def windows_for(task: DecodingTask) -> tuple[Timeline, int, int] | None:
    """With the window and the commit, if the graph is too large for shared memory and long enough to cut."""
    if task.carry or len(task.model.table.detectors) <= _SHARED_EDGES:
        return None
    timeline = Timeline(task.model)
    if (fitting := _SHARED_EDGES // timeline.edges_per_layer) >= timeline.num_layers:
        return None
    # A chain of errors from a window's far end can mislead it, and must be far rarer than a logical error.
    overlap = max(-(-3 * timeline.distance // 4), _LEAST_OVERLAP)
    window = max(fitting - HINDSIGHT, 3 * overlap // 2)
    return (timeline, window, window - overlap) if window + overlap < timeline.num_layers else None


def _then_ordered_statistics(first: BeliefPass, order: int) -> TakesPriors:
    return HandingOver(
        first, partial(OrderedStatistics, first, order), first.target.xp, UNCONVERGED, ("unsolved",)
    )


def _parts(fraction: float) -> int:
    return round(fraction * ONE)
