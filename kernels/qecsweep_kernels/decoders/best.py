"""The decoder with the fewest errors: stages of rising cost, chosen from the model."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from qecsweep_kernels.decoders.beam.search import MAX_WIDTH
from qecsweep_kernels.decoders.beam.stages import (
    FEW_ERRORS,
    GAP_WIDTH,
    Affordable,
    Exhaustive,
)
from qecsweep_kernels.decoders.beam.widening import WIDENING, pair_of_searches, widening_searches
from qecsweep_kernels.decoders.belief.screen import can_screen, distance_of
from qecsweep_kernels.decoders.belief.stages import (
    CROWDED_WIDTHS,
    MOST_WHOLE_EDGES,
    InOneBasis,
    Relay,
    Screening,
)
from qecsweep_kernels.decoders.matching.stages import CorrelatedMatching, Matching
from qecsweep_kernels.decoders.models.heralded import heralded_errors
from qecsweep_kernels.decoders.models.windows import Timeline
from qecsweep_kernels.decoders.stages.composed import Confirming, Ensemble, Handover
from qecsweep_kernels.decoders.stages.interface import (
    MAX_GAP,
    Abilities,
    CompiledStage,
    DecodingTask,
    Stage,
    Target,
)
from qecsweep_kernels.errors import InputError

# By effort: the width of the first searches and of the last, and the gap above which matching is trusted.
_EFFORTS = ((32, 32, 20), (64, 256, 25), (64, 4096, 30), (256, 4096, 45), (512, MAX_WIDTH, 100))
_CONFIRMING_EFFORT = 3  # above it, no narrow search may settle a shot that the screen doubts
# Correlated matching can be wrong by more than a fault. So where faults are heavier than so many nats, the
# gap grows by twice their excess.
_USUAL_WEIGHT, _GAP_PER_NAT = 6, 9
# The more faults a rival class needs, the more of its chance a narrow search misses. So beyond this distance
# a wider one gets the shots with a rival in sight, within so many decibels for each further fault.
_SHORT_DISTANCE, _RIVAL_GAP_PER_FAULT, _MOST_RIVAL_GAP = 6, 10, 50


class Best(Stage):
    revision = 3
    can = Abilities("heralded", gives_gaps=True, is_ours=True)

    effort: Annotated[int, Field(ge=1, le=len(_EFFORTS))] = 3

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        tree = self.tree(task)
        return tree.compile(task.for_stage(tree, task.gaps), target)

    def tree(self, task: DecodingTask) -> Stage:
        errors = heralded_errors(task.model)
        if len(errors.errors) <= FEW_ERRORS:
            return Exhaustive()
        first_width, last_width, trusted_gap = _EFFORTS[self.effort - 1]
        first_width = max(first_width, min(GAP_WIDTH, last_width) * task.gaps)
        if _is_matchable(task):
            cut = trusted_gap + round(_GAP_PER_NAT * max(errors.typical_weight - _USUAL_WEIGHT, 0))
            searches = Affordable(stage=widening_searches(first_width, last_width), width=last_width)
            return Handover(first=CorrelatedMatching(), then=searches, below_gap=min(cut, MAX_GAP))
        is_long = errors.own_basis[0].errors.detectors.nnz > MOST_WHOLE_EDGES
        distance = Timeline(task.model).distance if is_long else distance_of(task)  # the first is quicker
        rival_gap = min(_RIVAL_GAP_PER_FAULT * max(distance - _SHORT_DISTANCE, 0), _MOST_RIVAL_GAP)
        if task.gaps or self.effort == len(_EFFORTS) or is_long or not can_screen(task):
            return _thorough(first_width, last_width, rival_gap)
        screen: Stage = Screening(confirms=self.effort <= _CONFIRMING_EFFORT)
        if self.effort <= _CONFIRMING_EFFORT and first_width < last_width:
            # Where belief propagation fails, so does the guide of a narrow search. So the first pair only
            # confirms the screen's answer. Three then agree, and a spread in the pair's weights tells little.
            judge = Ensemble(members=pair_of_searches(first_width, rival_gap=rival_gap).members)
            screen = Confirming(first=screen, judge=Affordable(stage=judge, width=last_width))
            first_width *= WIDENING
        return Handover(first=screen, then=_thorough(first_width, last_width, rival_gap))


def _thorough(first_width: int, last_width: int, rival_gap: int) -> Stage:
    """Widening searches, and a relay for the shots that are too crowded for them."""
    searches = widening_searches(first_width, last_width, rival_gap=rival_gap)
    crowded: Stage = Relay(shortcuts=False)
    if last_width > CROWDED_WIDTHS[1]:
        crowded = Handover(
            first=crowded, then=InOneBasis(searches=pair_of_searches(last_width, one_basis=True))
        )
    return Handover(first=Affordable(stage=searches, width=last_width), then=crowded, takes="unsolved")


def _is_matchable(task: DecodingTask) -> bool:
    """With gaps, and with no error that matching would misread."""
    try:
        edges = task.for_stage(Matching(), gaps=True)
        edges = replace(edges, model=edges.model.for_matching)
        _ = Matching().problem(edges).sides
    except InputError:
        return False
    return not len(edges.model.ambiguity.edges)
