"""Transversal gates in patches so small that Stim can split their faults, at the boundary.

Such a fault then costs two edges towards one observable, and doubles matching's errors. Taken whole, it gets
a graph for each observable, as it does in any larger patch.
"""

from functools import lru_cache

import numpy as np

from qecsweep_kernels.decoders.models.edges import BOUNDARY, components
from qecsweep_kernels.decoders.models.model import ErrorModel, ListedModel
from qecsweep_kernels.decoders.models.splits import with_fewest_edges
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


def _splits_a_gate(model: ErrorModel) -> bool:
    table, edges = model.table, model.edges
    is_inner, at_boundary = edges.ends[:, 1] != BOUNDARY, np.zeros(model.num_detectors, bool)
    at_boundary[edges.ends[~is_inner, 0]] = True
    if not at_boundary[edges.ends[:, 0]].all() or model.is_herald.any() or len(model.ambiguity.edges):
        return False
    edge_of_part = with_fewest_edges(table, edges, model.num_detectors, model.num_observables)
    blocks = components(edges.ends[is_inner], model.num_detectors)[edges.ends[:, 0]]
    for flips in from_words(edges.flips, model.num_observables, False, np).T:
        bears_on_it = np.append(np.isin(blocks, blocks[flips]), False)
        if np.bincount(table.error_of_part[bears_on_it[edge_of_part]]).max(initial=0) > 1:
            return True
    return False
