"""How likely each edge is: in any shot, and given a herald or an edge that the same errors flip."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.models.conditionals import (
    Floats,
    distinct_pairs,
    of_one_error,
    unheralded_chance,
)
from qecsweep_kernels.decoders.models.edges import Edges, edges_of, odd_chances
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.splits import with_fewest_edges
from qecsweep_kernels.decoders.models.table import ErrorTable, Indices


@dataclass(frozen=True, slots=True, eq=False)
class Chances:
    edges: Edges
    plain: Floats  # by edge, if no herald has fired
    causes: Indices  # ascending: an edge, or the number of edges plus a herald's detector
    affected: Indices  # an edge for each
    given_cause: Floats
    part_edges: Indices  # the edges of all errors
    part_errors: Indices  # the error of each, ascending


def edge_chances(model: ErrorModel, uses_heralds: bool, correlated: bool) -> Chances:
    table = model.table
    is_herald = (model.is_herald & uses_heralds)[table.detectors]
    edges = edges_of(_without(table, is_herald), model.num_observables) if is_herald.any() else model.edges
    heralds, herald_errors = (
        table.detectors[is_herald],
        table.error_of_part[table.part_of_detector[is_herald]],
    )
    edge_of_part = edges.edge_of_part
    if correlated:
        edge_of_part = with_fewest_edges(table, edges, model.num_detectors, model.num_observables)
    part_edges, part_errors = _where(edge_of_part >= 0, edge_of_part, table.error_of_part)
    is_silent = np.ones(len(table.probabilities), bool)
    is_silent[herald_errors] = False
    silent_edges, silent_errors = _where(is_silent[part_errors], part_edges, part_errors)
    plain = odd_chances(silent_edges, table.probabilities[silent_errors], len(edges))
    plain[plain == 0] = unheralded_chance(plain)

    # The errors of one herald exclude each other, so their chances add.
    firsts, seconds = of_one_error(herald_errors, part_errors)
    causes, affected, pairs = distinct_pairs(heralds[firsts], part_edges[seconds])
    fires = np.bincount(heralds, table.probabilities[herald_errors])
    given = np.bincount(pairs, table.probabilities[herald_errors[firsts]], len(causes)) / fires[causes]
    columns = [(causes + len(edges), affected, given + plain[affected] * (1 - 2 * given))]
    if correlated:
        firsts, seconds = of_one_error(silent_errors, silent_errors)
        differ = silent_edges[firsts] != silent_edges[seconds]
        firsts, seconds = firsts[differ], seconds[differ]
        causes, affected, pairs = distinct_pairs(silent_edges[firsts], silent_edges[seconds])
        together = odd_chances(pairs, table.probabilities[silent_errors[firsts]], len(causes))
        columns.insert(0, (causes, affected, together / plain[causes]))
    causes, affected, given = map(np.concatenate, zip(*columns, strict=True))
    return Chances(edges, plain, causes, affected, given, part_edges, part_errors)


def _where(kept: NDArray[np.bool_], *columns: Indices) -> tuple[Indices, ...]:
    """With no copy if all are kept, as they mostly are."""
    return columns if kept.all() else tuple(column[kept] for column in columns)


def _without(table: ErrorTable, entries: NDArray[np.bool_]) -> ErrorTable:
    return replace(
        table, detectors=table.detectors[~entries], part_of_detector=table.part_of_detector[~entries]
    )
