"""Relay, and plain belief propagation with ordered statistics. Both take any error model."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, cast

from pydantic import Field, InstanceOf, model_validator

from qecsweep_kernels.decoders.beam.stages import (
    FEW_ERRORS,
    GAP_WIDTH,
    Affordable,
    Exhaustive,
)
from qecsweep_kernels.decoders.beam.widening import CLOSE_GAP, pair_of_searches, widening_searches
from qecsweep_kernels.decoders.belief import ordered
from qecsweep_kernels.decoders.belief.decoder import BeliefPass, OrderedStatistics, after_other_basis
from qecsweep_kernels.decoders.belief.graph import ONE
from qecsweep_kernels.decoders.belief.legs import Legs
from qecsweep_kernels.decoders.belief.screen import DoubtingLightShots, Screen, can_screen
from qecsweep_kernels.decoders.models.conditionals import Conditionals
from qecsweep_kernels.decoders.models.heralded import HeraldedErrors, heralded_errors
from qecsweep_kernels.decoders.models.windows import HINDSIGHT, Timeline
from qecsweep_kernels.decoders.stages.composed import Handover, JudgedBy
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
SEARCH_WIDTHS, CROWDED_WIDTHS = (64, 256), (256, 1024)  # for the shots in doubt
_FALLBACK_ORDER = 10
# Edges of one basis. No count may depend on the card, so these are fixed.
MOST_WHOLE_EDGES = 600_000  # in a larger graph, too many shots have some place that is in doubt
_WINDOW_EDGES = 40_000  # about what one block holds
_LEAST_OVERLAP = 4


class _Belief(Stage):
    can = Abilities("heralded", gives_gaps=True, is_ours=True)

    unsolved: Literal["error", "discard"] = "error"

    def predicting(self, task: DecodingTask, target: Target) -> CompiledStage:
        raise NotImplementedError

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        stage = self.predicting(replace(task, gaps=False), target)
        if task.gaps:
            stage = JudgedBy(stage, pair_of_searches(GAP_WIDTH), task, target)
        return DiscardingUnsolved(stage) if self.unsolved == "discard" else stage


class Relay(_Belief):
    revision = 3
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
    joins: bool = True
    scaling: Scaling = 0.9
    shortcuts: bool = True
    fallback: bool = True
    windows: bool = True

    @model_validator(mode="after")
    def _memories_are_in_order(self) -> "Relay":
        if self.least_memory > self.most_memory:
            raise ValueError(f"least_memory is {self.least_memory}, above most_memory, {self.most_memory}")
        return self

    def plan(self, task: DecodingTask | None = None) -> Legs:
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
            joins=int(self.joins),
            # In a window, even a small cycle of errors changes the carry if it crosses the cut.
            shortest_rival=task.cut_from.distance // 2 + 1 if task and task.cut_from else 0,
        )

    def predicting(self, task: DecodingTask, target: Target) -> CompiledStage:
        if self.windows and (chosen := windows_for(task)):
            return Sliding(steps_of(*chosen, self._at_once, task, target), chosen[1], task.model, target)
        return self._at_once(task, target)

    def _at_once(self, task: DecodingTask, target: Target) -> CompiledStage:
        errors = heralded_errors(task.model)
        if self.fallback and len(errors.errors) <= FEW_ERRORS:
            return Exhaustive(one_basis=self.one_basis).compile(task, target)
        if not self.shortcuts or not can_screen(task):
            return self._thorough(task, target)
        screen = Screen(task, self.plan(task), target, self.one_basis)
        return HandingOver(screen, partial(self._thorough, task, target), target.xp, "to relay")

    def _thorough(self, task: DecodingTask, target: Target) -> CompiledStage:
        whole = heralded_errors(task.model)
        errors = whole.own_basis[0] if self.one_basis or self.two_passes else whole
        first = self.first_pass(task, target) if self.two_passes else None
        last = BeliefPass(errors, self.plan(task), target, own_priors=first is not None)
        relayed = WithPriors(last, errors, target, first)
        if not self.fallback:
            return relayed
        crowded = widening_searches(*CROWDED_WIDTHS, one_basis=True, rival_gap=CLOSE_GAP)
        searches = Handover(
            first=Affordable(stage=widening_searches(*SEARCH_WIDTHS, self.one_basis), width=SEARCH_WIDTHS[1]),
            then=InOneBasis(searches=crowded, relay=self),
            takes="unsolved",
        )
        doubting, xp = DoubtingLightShots(relayed, task, target), target.xp
        searched = HandingOver(doubting, partial(searches.compile, task, target), xp, f"to {searches.title}")
        if last.graph.num_errors > ordered.MAX_ERRORS:
            return searched

        def eliminating() -> CompiledStage:
            return WithPriors(OrderedStatistics(last, _FALLBACK_ORDER), errors, target, first)

        return HandingOver(searched, eliminating, xp, "to ordered statistics", ("unsolved",))

    def first_pass(self, task: DecodingTask, target: Target) -> tuple[CompiledStage, Conditionals] | None:
        """The other basis only sets priors, so it gets less of the work."""
        legs = self.plan()._replace(solutions=-(-self.solutions // 2), legs=self.legs // 4)
        return None if self.one_basis else after_other_basis(heralded_errors(task.model), legs, target)


class InOneBasis(Stage):
    """Searches of the observables' basis, under the priors that a relay's first pass gives.

    They keep half as many detectors open as those of the whole model, and pass far fewer errors.
    """

    can = Abilities("heralded", gives_gaps=True)

    searches: InstanceOf[Stage]
    relay: InstanceOf[Relay] = Relay()

    @property
    def title(self) -> str:
        return f"{self.searches.title} in one basis"

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        searches = cast(TakesPriors, self.searches.compile(task, target))
        errors = heralded_errors(task.model).own_basis[0]
        return WithPriors(searches, errors, target, self.relay.first_pass(task, target))


class Screening(Stage):
    """Relay's first stage by itself, and a little stricter."""

    can = Abilities("heralded", is_fast=True)

    confirms: bool = False  # a pair of quick searches may settle a shot that is in doubt

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        judge = InOneBasis(searches=pair_of_searches(SEARCH_WIDTHS[0], one_basis=True))
        return Screen(
            task, Relay().plan(task), target, needs_both=True, judge=judge if self.confirms else None
        )


class BeliefPropagation(_Belief):
    revision = 2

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
        if not self.ordered_statistics:
            return WithPriors(only, errors, target)
        then = partial(OrderedStatistics, only, self.order)
        return WithPriors(HandingOver(only, then, target.xp, UNCONVERGED, ("unsolved",)), errors, target)


def windows_for(task: DecodingTask) -> tuple[Timeline, int, int] | None:
    """With the window and the commit, if the graph is large, and long enough to cut."""
    if task.cut_from or len(task.model.table.detectors) <= MOST_WHOLE_EDGES:
        return None
    timeline = Timeline(task.model)
    if timeline.edges_per_layer * timeline.num_layers <= MOST_WHOLE_EDGES:
        return None
    # A chain of errors from a window's far end can mislead it, and must be far rarer than a logical error.
    overlap = max(-(-3 * timeline.distance // 4), _LEAST_OVERLAP)
    window = max(_WINDOW_EDGES // timeline.edges_per_layer - HINDSIGHT, 2 * overlap)
    return (timeline, window, window - overlap) if window + overlap < timeline.num_layers else None


def _parts(fraction: float) -> int:
    return round(fraction * ONE)
