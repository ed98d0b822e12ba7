"""The stages of one shot: reading its defects, matching them, listing the edges, and finding the gap."""

from typing import Any

from qecsweep_kernels.decoders.matching.regions.arcs import NO_NODE
from qecsweep_kernels.decoders.matching.regions.scratch import LANES
from qecsweep_kernels.decoders.matching.twin.forest import augment, pair_vertices
from qecsweep_kernels.decoders.matching.twin.queue import push
from qecsweep_kernels.decoders.matching.twin.records import (
    BOUNDARY,
    EMPTY,
    FORCING,
    FREE,
    NEVER,
    NONE,
    OUTER,
    Scratch,
    Table,
)
from qecsweep_kernels.decoders.matching.twin.search import DETECTOR, EDGE, HEAD, LENGTH, begin, run
from qecsweep_kernels.decoders.matching.twin.tree import join, set_rate, set_role
from qecsweep_kernels.hardware.intrinsics import set_bits
from qecsweep_kernels.hardware.jit import inner

_LAST_TIME_LIMIT = 1 << 27  # four of the longest edges


@inner
def place_boundary(scratch: Scratch, first_boundary: int) -> None:
    for side in (BOUNDARY, FORCING):
        _place(scratch.blossoms[side], side, NO_NODE)
    _claim_boundary(scratch, first_boundary, FORCING)


@inner
def match_neighbours(
    scratch: Scratch, arcs: Table, first_boundary: int, row: Table, mask: Table, node_of: Table
) -> None:
    """Grows each defect half way to its nearest neighbour, but past no node, and matches those that touch."""
    state, every, touched = scratch.state[0], scratch.blossoms, scratch.members
    state.number += 1
    state.first_number, state.length_sum, state.num_forks = state.number, 0, 1
    count = 0
    for word in range(len(mask)):
        for bit in set_bits(row[word] & mask[word]):
            node = node_of[64 * word + int(bit)]
            claim, vertex = scratch.claims[node], every[count]
            claim.distance, claim.search, claim.source, claim.path = 0, state.number, count, EMPTY
            # The least of: how far it may grow along an arc, whether that matches nothing, and the slot.
            least = NEVER
            for slot in range(arcs.shape[1]):
                detector = arcs[node, slot, DETECTOR]
                length = arcs[node, slot, LENGTH] - scratch.discounts[arcs[node, slot, EDGE]]
                if detector >= 0 and row[detector >> 6] >> (detector & 63) & 1:
                    least = min(least, length << 5 | slot)
                else:
                    least = min(least, length << 6 | (arcs[node, slot, HEAD] < first_boundary) << 5 | slot)
            _place(vertex, count, node)
            vertex.base, vertex.mate_path = least >> 6, ~(node * arcs.shape[1] + least % 32)
            touched[count] = NO_NODE if least & 32 else arcs[node, least % 32, HEAD]
            state.length_sum += vertex.base
            count += 1
    state.num_defects, state.spare_id = count, NONE
    state.first_blossom = state.end_id = count + 1  # a gap's search has a vertex of its own
    for index in range(count):
        if touched[index] != NO_NODE:
            other = scratch.claims[touched[index]].source
            if other < 0 or touched[other] == every[index].node:
                every[index].mate_outside = other


@inner
def match_rest(scratch: Scratch, arcs: Table, time_limit: int) -> bool:
    """In rounds, of which the early ones stop their searches early. False if a defect cannot be matched."""
    state, every = scratch.state[0], scratch.blossoms
    while True:
        has_deferred = False
        for vertex in range(state.num_defects):
            root = every[vertex].top
            if every[root].mate_inside != vertex or every[root].mate_outside != NONE:
                continue
            begin(scratch, time_limit)
            join(scratch, root, OUTER)
            contact = run(scratch, arcs)
            if contact[0] != NONE:
                augment(every, contact)
            elif time_limit == NEVER or state.overflowed:
                return False
            else:
                state.time, has_deferred = time_limit, True
            state.length_sum += state.time
            for place in range(state.num_members):
                set_rate(every[scratch.members[place]], FREE, state.time)
        if not has_deferred:
            return True
        time_limit = 2 * time_limit if time_limit < _LAST_TIME_LIMIT else NEVER


@inner
def note(scratch: Scratch, item: int) -> None:
    """Appends it to what has been found."""
    state = scratch.state[0]
    if state.num_found == len(scratch.found):
        state.overflowed = 1
    else:
        scratch.found[state.num_found] = item
        state.num_found += 1


@inner
def list_edges(scratch: Scratch, arcs: Table) -> None:
    """Appends the matching's edges. One may stand twice, if its length is 0."""
    state, every, width = scratch.state[0], scratch.blossoms, arcs.shape[1]
    for vertex in range(state.num_defects):
        top = every[vertex].top
        if top >= state.first_blossom and every[top].mate_inside == vertex:
            pair_vertices(every, state.first_blossom, top)
    place = state.num_found
    for vertex in range(state.num_defects):
        if every[vertex].mate_outside < vertex:
            note(scratch, every[vertex].mate_path)
    # Each path becomes one of its edges, and adds the rest of itself to the end of the list.
    while place < state.num_found:
        path = scratch.found[place]
        while path > 0:
            note(scratch, scratch.forks[path // width, 0])
            path = scratch.forks[path // width, 1] - path % width
        scratch.found[place] = arcs[~path // width, ~path % width, EDGE]
        place += 1


@inner
def gap(scratch: Scratch, arcs: Table, first_boundary: int, limit: int) -> int:
    """As a length, and at most `limit`. The root is the forcing side with all that is matched to it."""
    state, every = scratch.state[0], scratch.blossoms
    root = state.num_defects
    begin(scratch, limit)
    state.num_forks = 0
    _place(every[root], root, NO_NODE)
    join(scratch, root, OUTER)
    _claim_boundary(scratch, first_boundary, root)
    for node in range(first_boundary, len(arcs)):
        push(scratch, node % LANES, 0, node)
    for vertex in range(root):
        if every[every[vertex].top].mate_outside == FORCING:
            scratch.members[state.num_members] = vertex
            state.num_members += 1
            every[vertex].top = root
            set_role(scratch, every[vertex], OUTER, vertex)
    has_touched = run(scratch, arcs)[0] != NONE
    _claim_boundary(scratch, first_boundary, FORCING)
    return state.time if has_touched else limit


@inner
def _place(vertex: Any, index: int, node: int) -> None:
    vertex.base, vertex.floor, vertex.top, vertex.rate, vertex.node = 0, 0, index, FREE, node
    vertex.mate_inside, vertex.mate_outside, vertex.mate_path = index, NONE, EMPTY


@inner
def _claim_boundary(scratch: Scratch, first_boundary: int, forcing: int) -> None:
    for node in range(first_boundary, len(scratch.claims)):
        claim = scratch.claims[node]
        claim.distance, claim.search, claim.source, claim.path = 0, NEVER, forcing, EMPTY
    scratch.claims[-1].source = BOUNDARY
