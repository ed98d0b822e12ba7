"""Growing a tree on the graph until its root is matched, a node at a time."""

from typing import Any

from qecsweep_kernels.decoders.matching.regions.arcs import NO_NODE
from qecsweep_kernels.decoders.matching.regions.scratch import LANES
from qecsweep_kernels.decoders.matching.twin.queue import clear, due_time, pop, push
from qecsweep_kernels.decoders.matching.twin.records import (
    EMPTY,
    FREE,
    INNER,
    NEVER,
    NONE,
    OUTER,
    Edge,
    Scratch,
    Table,
    make_inner,
    reverse,
)
from qecsweep_kernels.decoders.matching.twin.tree import expand, join, shrink
from qecsweep_kernels.hardware.jit import inner, stage

HEAD, LENGTH, EDGE, DETECTOR = range(4)  # of an arc
_NO_CONTACT = NONE, NONE, EMPTY


@inner
def begin(scratch: Scratch, time_limit: int) -> None:
    state = scratch.state[0]
    state.num_members = state.time = state.turn = 0
    state.upcoming, state.deadline = NO_NODE, time_limit
    state.number += 1
    clear(scratch)


@stage
def run(scratch: Scratch, arcs: Table) -> Edge:
    """The contact with the boundary or an available blossom. It is of NONE if time or scratch ran out."""
    state, every, claims, width = scratch.state[0], scratch.blossoms, scratch.claims, arcs.shape[1]
    while True:
        node, due, must_arrive = state.upcoming, state.time, False
        state.upcoming = NO_NODE
        if state.num_forks + 3 > len(scratch.forks):
            state.overflowed = 1
        if state.overflowed:
            return _NO_CONTACT
        if node == NO_NODE:
            due = due_time(scratch)
            if due > state.deadline or due == NEVER:
                return _NO_CONTACT
            node = pop(scratch)
            must_arrive = node < 0
            node = ~node if must_arrive else node
        own = claims[node]
        if must_arrive and own.distance - every[own.source].base != due:
            continue
        state.time = max(state.time, due)
        degree, winner, when, is_ending = _look(scratch, arcs, node)
        first_path, stride = ~(node * width), -1  # through slot 0, and from one slot's path to the next
        if own.path != EMPTY:
            first_path, stride = _fork(scratch, own.path, first_path, width), 1
        again = NEVER
        for slot in range(degree):
            seen, head = scratch.sightings[slot], arcs[node, slot, HEAD]
            again = min(again, seen.wake if slot == winner else min(seen.event, seen.wake))
            if seen.visit < state.deadline:
                theirs = claims[head]
                if seen.takes:
                    theirs.distance = own.distance + _length(scratch, arcs, node, slot)
                    theirs.source, theirs.path = own.source, first_path + stride * slot
                theirs.search = state.number
                if not is_ending:
                    push(scratch, (slot - state.turn) % LANES, seen.visit, ~head)
        if again <= state.deadline and again != NEVER and not is_ending:
            push(scratch, (width - state.turn) % LANES, again, node)
        state.turn += width + 1
        if winner < 0:
            continue
        state.time = when
        theirs, path = claims[arcs[node, winner, HEAD]], first_path + stride * winner
        if theirs.path != EMPTY:
            path = _fork(scratch, path, theirs.path, width)
        contact = own.source, theirs.source, path
        if is_ending or not _meet(scratch, contact, width):
            return contact


@inner
def _length(scratch: Scratch, arcs: Table, node: int, slot: int) -> int:
    length: int = arcs[node, slot, LENGTH] - scratch.discounts[arcs[node, slot, EDGE]]
    return length


@inner
def _look(scratch: Scratch, arcs: Table, node: int) -> tuple[int, int, int, bool]:
    """Fills the sightings, and gives their number.

    Then the slot of the event that comes before all else or -1, its time, and whether it ends the search.
    """
    state, every = scratch.state[0], scratch.blossoms
    region = every[scratch.claims[node].source]
    arrival = scratch.claims[node].distance - region.base
    degree, soonest, first_visit, first_event = 0, due_time(scratch), NEVER, NEVER * 2 * LANES
    while degree < arcs.shape[1] and arcs[node, degree, HEAD] != NO_NODE:
        seen, reach = scratch.sightings[degree], arrival + _length(scratch, arcs, node, degree)
        ends = _sight(every, state, seen, reach, scratch.claims[arcs[node, degree, HEAD]], region.top)
        if ends:
            state.deadline = min(state.deadline, seen.event)
        first_visit, soonest = min(first_visit, seen.visit), min(soonest, seen.wake)
        soonest = min(soonest, seen.event)
        if seen.event >= state.time:
            # Of simultaneous events, one that ends the search comes first, and then the lowest lane's.
            rank = (not ends) * LANES + (degree - state.turn) % LANES
            first_event = min(first_event, seen.event * 2 * LANES + rank)
        degree += 1
    when = max(state.time, min(soonest, first_visit) if first_visit < state.deadline else soonest)
    if first_event // (2 * LANES) != when or when > state.deadline or when == NEVER:
        return degree, -1, when, False
    return degree, (first_event + state.turn) % LANES, when, first_event % (2 * LANES) < LANES


@inner
def _sight(every: Table, state: Any, seen: Any, reach: int, claim: Any, own_top: int) -> bool:
    """What a front finds that gets to an arc's head at `reach`. True if that is known to end the search."""
    seen.visit, seen.event, seen.wake, seen.takes = reach, NEVER, NEVER, 1
    if claim.search < state.first_number:
        return False
    other = every[claim.source]
    margin, is_defect = other.base - claim.distance, claim.path == EMPTY
    if reach < -margin if other.rate == OUTER else not is_defect and margin + other.rate * state.time <= 0:
        return False
    seen.visit, seen.takes = NEVER, 0
    if other.rate == OUTER:
        if claim.search != state.number and not is_defect:
            seen.visit = -margin
        if other.top != own_top:
            seen.event = (reach - margin) >> 1
        return False
    # The other is inner from `since` on, until its dual is spent or it has let go of the node.
    since = reach - margin if other.rate == FREE else 0
    spent = since + other.base - other.floor
    seen.wake = spent if is_defect else min(spent, reach)
    seen.event = since if other.rate == FREE else spent if seen.wake == spent else NEVER
    return bool(other.rate == FREE and other.top == claim.source and other.mate_outside < 0)


@inner
def _fork(scratch: Scratch, first: int, second: int, width: int) -> int:
    state = scratch.state[0]
    number: int = state.num_forks
    if not number:  # a gap's search keeps no paths
        return width
    scratch.forks[number, 0], scratch.forks[number, 1] = first, second
    state.num_forks += 1
    return number * width


@inner
def _meet(scratch: Scratch, contact: Edge, width: int) -> bool:
    """Changes the tree. False if the other blossom is available, which ends the search."""
    every = scratch.blossoms
    rate, blossom = every[contact[1]].rate, every[contact[1]].top
    other = every[blossom]
    if rate == FREE:
        if other.mate_outside < 0:
            return False
        make_inner(other, reverse(contact))
        join(scratch, blossom, INNER)
        join(scratch, every[other.mate_outside].top, OUTER)
    elif rate == INNER and blossom >= scratch.state[0].first_blossom:
        expand(scratch, blossom)
    else:
        if rate == INNER:  # a vertex with no radius left, whose two neighbours in the tree touch
            path = _fork(scratch, other.entry_path, other.mate_path, width)
            contact = other.entry_outside, other.mate_outside, path
        shrink(scratch, contact)
    return True
