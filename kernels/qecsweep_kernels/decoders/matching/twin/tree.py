"""One alternating tree, and the radii of its vertices as time passes."""

from typing import Any

from qecsweep_kernels.decoders.matching.regions.scratch import LANES
from qecsweep_kernels.decoders.matching.twin.forest import child_holding, make_blossom, open_blossom
from qecsweep_kernels.decoders.matching.twin.queue import push
from qecsweep_kernels.decoders.matching.twin.records import FREE, NONE, OUTER, Edge, Scratch
from qecsweep_kernels.hardware.jit import inner, stage


@inner
def set_rate(vertex: Any, rate: int, time: int) -> None:
    vertex.base += (vertex.rate - rate) * time
    vertex.rate = rate


@inner
def set_role(scratch: Scratch, vertex: Any, role: int, place: int) -> None:
    """A vertex that starts to grow must visit its region again. Its place in a loop gives its lane."""
    starts = role == OUTER and vertex.rate != OUTER
    set_rate(vertex, role, scratch.state[0].time)
    if starts:
        push(scratch, place % LANES, -vertex.base, vertex.node)


@inner
def join(scratch: Scratch, blossom: int, role: int) -> None:
    state, joining = scratch.state[0], scratch.blossoms[blossom]
    joining.role = role
    if blossom >= state.first_blossom:
        _join_vertices(scratch, blossom)
        return
    if role == OUTER:
        state.upcoming = joining.node
    joining.parent = NONE
    scratch.members[state.num_members] = blossom
    state.num_members += 1
    set_rate(joining, role, state.time)


@stage
def _join_vertices(scratch: Scratch, blossom: int) -> None:
    state, every = scratch.state[0], scratch.blossoms
    first, member = state.num_members, blossom
    while True:
        while member >= state.first_blossom:
            member = every[member].child
        scratch.members[state.num_members] = member
        set_role(scratch, every[member], every[blossom].role, state.num_members - first)
        state.num_members += 1
        while member != blossom and every[member].next == every[every[member].parent].child:
            member = every[member].parent
        if member == blossom:
            return
        member = every[member].next


@inner
def shrink(scratch: Scratch, edge: Edge) -> None:
    state, every = scratch.state[0], scratch.blossoms
    make_blossom(every, state, edge)
    for place in range(state.num_members):
        vertex = every[scratch.members[place]]
        child = every[vertex.top]
        if child.parent != NONE:
            radius = vertex.base + vertex.rate * state.time
            child.dual, vertex.floor, vertex.top = radius - vertex.floor, radius, child.parent
            set_role(scratch, vertex, OUTER, place)


@inner
def expand(scratch: Scratch, blossom: int) -> None:
    state, every, members = scratch.state[0], scratch.blossoms, scratch.members
    for place in range(state.num_members):
        vertex = every[members[place]]
        if vertex.top == blossom:
            vertex.top = child_holding(every, members[place], blossom)
            vertex.floor -= every[vertex.top].dual
    open_blossom(every, state, blossom)
    staying = 0
    for place in range(state.num_members):
        vertex = every[members[place]]
        set_role(scratch, vertex, every[vertex.top].role, place)
        if vertex.rate != FREE:
            members[staying] = members[place]
            staying += 1
    state.num_members = staying
