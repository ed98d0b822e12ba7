"""Transversal gates in patches so small that Stim can split their faults, at the boundary.

Such a fault then costs two edges towards one observable, and doubles matching's errors. Taken whole, it gets
a graph for each observable, as it does in any larger patch.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from qecsweep_kernels.circuit.leakage import without_leakage
from qecsweep_kernels.circuit.model import rewritten
from qecsweep_kernels.circuit.relaxation import twirl_of
from qecsweep_kernels.decoders.models.edges import BOUNDARY, components
from qecsweep_kernels.decoders.models.model import ErrorModel, ListedModel
from qecsweep_kernels.decoders.models.windows import Timeline
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.bits import from_words


@lru_cache(maxsize=1)
def with_gates_whole(model: ErrorModel) -> ErrorModel:
    """Itself in all other cases, and if the splits are those of a user's own model."""
    is_given = isinstance(model.source, str | ListedModel)
    if is_given or model.for_matching is not model or not _splits_a_gate(model):
        return model
    errors = model.in_form("whole").merged_errors
    whole = ErrorModel(str(errors.dem({model.num_detectors - 1: ()})), "edges")
    return model if whole.for_matching is whole else whole


def check_no_gate(timeline: Timeline) -> None:
    """A window has only Stim's splits. An absent qubit's blinks only look like a gate's faults."""
    model = timeline.original
    if model.form != "edges" or with_gates_whole(model) is model:
        return
    assert isinstance(model.source, tuple)
    plain = rewritten(model.source, lambda instruction: [without_leakage(twirl_of(instruction))])
    if _splits_a_gate(replace(model, source=plain)):
        raise InputError(
            "Windows, such as those of a stream, cannot match through transversal gates. "
            "Use a decoder such as relay, or a circuit short enough to decode whole."
        )


def _splits_a_gate(model: ErrorModel) -> bool:
    """Whether an error lights three detectors that bear on one observable."""
    edges = model.edges
    is_inner, at_boundary = edges.ends[:, 1] != BOUNDARY, np.zeros(model.num_detectors, bool)
    at_boundary[edges.ends[~is_inner, 0]] = True
    if not at_boundary[edges.ends[:, 0]].all() or model.is_herald.any():
        return False
    if model.only_edges:  # its table may not tell which edges come together
        return _splits_a_gate(replace(model, only_edges=False))
    blocks = components(edges.ends[is_inner], model.num_detectors)
    errors = model.listed_errors
    for flips in from_words(edges.flips, model.num_observables, False, np).T:
        if errors.masked(np.isin(blocks, blocks[edges.ends[flips, 0]])).degrees.max(initial=0) > 2:
            return True
    return False
