"""Matching rows of syndromes, each under the weights that its heralds and its first pass give it."""

import numpy as np

from qecsweep_kernels.decoders.matching.decoder import Matched, MatchingProblem, least_gaps
from qecsweep_kernels.decoders.matching.regions.arcs import ArcRows
from qecsweep_kernels.decoders.matching.regions.scratch import check_capacity, first_capacity
from qecsweep_kernels.decoders.matching.regions.tables import RegionTables, region_tables
from qecsweep_kernels.decoders.matching.twin.records import Scratch, Table, scratch_for
from qecsweep_kernels.decoders.matching.twin.shot import (
    gap,
    list_edges,
    match_neighbours,
    match_rest,
    note,
    place_boundary,
)
from qecsweep_kernels.hardware.intrinsics import set_bits
from qecsweep_kernels.hardware.jit import compiled, inner
from qecsweep_kernels.shots.bits import Words

_UNSOLVED = -1


class TwinMatcher:
    def __init__(self, problem: MatchingProblem) -> None:
        self._problem, self._capacity = problem, first_capacity(problem.graph.num_nodes)
        self._tables, self._by_side = region_tables(problem)

    def solve(self, rows: Words) -> Matched:
        signed = np.ascontiguousarray(rows).view(np.int64)
        return least_gaps([self._solve(signed, side) for side in self._by_side], np)

    def _solve(self, rows: Table, side: ArcRows) -> Matched:
        matched, done = self._problem.blank(len(rows), np), 0
        tables = self._tables._replace(masks=self._tables.masks.view(np.int64))
        while True:
            check_capacity(self._capacity, side.arcs.shape[1])
            scratch = scratch_for(side.last_boundary + 1, len(tables.edge_flips), self._capacity)
            done = _match(rows, done, tables, side.arcs, side.first_boundary, scratch, *matched)
            if done == len(rows):
                return matched
            self._capacity *= 2


@compiled
def _match(
    rows: Table,
    first_row: int,
    tables: RegionTables,
    arcs: Table,
    first_boundary: int,
    scratch: Scratch,
    flips: Words,
    weights: Table,
    gaps: Table,
) -> int:
    """Returns the row that overflowed the scratch, which is then spoilt, or else the number of rows."""
    state, found, no_edge = scratch.state[0], scratch.found, len(tables.edge_flips) - 1
    has_heralds = tables.masks[0].any()
    place_boundary(scratch, first_boundary)
    for index in range(first_row, len(rows)):
        row, state.num_found, applied, is_solved = rows[index], 0, 0, True
        for word in range(tables.masks.shape[1]):
            for bit in set_bits(row[word] & tables.masks[0, word]):
                note(scratch, no_edge + 1 + 64 * word + int(bit))
        for mask in range(1, len(tables.masks)):
            for place in range(applied, state.num_found):
                # A herald explains an edge that it has lowered, so that edge says nothing of the others.
                if has_heralds and found[place] < no_edge and scratch.discounts[found[place]]:
                    found[place] = no_edge
            _set_discounts(scratch, tables, applied, state.num_found, 1)
            applied = state.num_found
            match_neighbours(scratch, arcs, first_boundary, row, tables.masks[mask], tables.node_of)
            is_solved = match_rest(scratch, arcs, tables.first_limit)
            if is_solved:
                list_edges(scratch, arcs)
            if not is_solved or state.overflowed:
                break
        weights[index] = state.length_sum // 2 if is_solved else _UNSOLVED
        if len(gaps) and is_solved and not state.overflowed:
            gaps[index] = gap(scratch, arcs, first_boundary, 2 * tables.gap_limit) // 2
        if state.overflowed:
            return index
        for word in range(flips.shape[1]):
            flips[index, word] = 0
            for place in range(applied, state.num_found):
                flips[index, word] ^= tables.edge_flips[found[place], word]
        _set_discounts(scratch, tables, 0, applied, 0)
    return len(rows)


@inner
def _set_discounts(scratch: Scratch, tables: RegionTables, first: int, end: int, factor: int) -> None:
    """Of these causes among the found. With a factor of 1 an edge's largest holds, and with 0 none."""
    for place in range(first, end):
        cause = scratch.found[place]
        for entry in range(tables.first_of_cause[cause], tables.first_of_cause[cause + 1]):
            edge = tables.of_causes[entry, 0]
            scratch.discounts[edge] = factor * max(scratch.discounts[edge], tables.of_causes[entry, 1])
