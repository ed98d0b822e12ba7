"""Searches of rising width, for the shots that stay in doubt.

They come in pairs that sweep in opposite directions. The two seldom go wrong alike, so a difference tells.
So does a rival class that is not far behind, as a narrow search may have found only part of its chance.
"""

import math
from functools import partial

from qecsweep_kernels.decoders.beam.stages import Beam
from qecsweep_kernels.decoders.stages.composed import Ensemble, Handover
from qecsweep_kernels.decoders.stages.interface import Stage

WIDENING = 4
# A pair hands a shot on if its members' weights differ by so many nats, times the root of its width / 64.
_DOUBTFUL_SPREAD = 3.0
CLOSE_GAP = 3  # a narrow pair always hands on a shot with a rival so near
# From this width on, a still wider pair seldom gains from a tie that both members see.
_WIDE, _TIE_GAP = 256, 5
_SETTLED = 1024  # from this width on, a rival alone is no reason for doubt
_BACKWARD_ITERATIONS = 5  # a guide that has not made up its mind leaves more rivals in the beam
_WARY_ITERATIONS, _WARY_TRUST = 3, 0.7  # a narrow beam loses the real errors if its guide is sure and wrong


def widening_searches(
    first_width: int, last_width: int, one_basis: bool = False, rival_gap: int = 0
) -> Stage:
    first = pair_of_searches(first_width, one_basis, rival_gap)
    if first_width >= last_width:
        return first
    wider = widening_searches(min(first_width * WIDENING, last_width), last_width, one_basis, rival_gap)
    return Handover(first=first, then=wider)


def pair_of_searches(width: int, one_basis: bool = False, rival_gap: int = 0) -> Ensemble:
    """Unless it is very wide, it doubts a shot with another class within `rival_gap` decibels."""
    rival_gap = max(rival_gap * (width < _SETTLED), CLOSE_GAP * (width < _WIDE))
    search = partial(Beam, width=width, one_basis=one_basis, rival_gap=rival_gap)
    is_wary = width < _WIDE and not one_basis
    forward = search(iterations=_WARY_ITERATIONS, trust=_WARY_TRUST) if is_wary else search()
    backward = search(backward=True, iterations=_BACKWARD_ITERATIONS)
    spread = _DOUBTFUL_SPREAD * math.sqrt(width / 64)
    return Ensemble(members=(forward, backward), spread=spread, tie_gap=_TIE_GAP * (width >= _WIDE))
