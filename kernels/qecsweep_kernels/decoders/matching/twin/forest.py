"""Blossoms, their matching and one alternating tree. `every` has the record of each vertex and blossom."""

from typing import Any

from qecsweep_kernels.decoders.matching.twin.records import (
    FREE,
    INNER,
    NONE,
    OUTER,
    Edge,
    Table,
    entry_of,
    link_of,
    make_inner,
    mate_of,
    reverse,
    set_mate,
)
from qecsweep_kernels.hardware.jit import inner, stage


@inner
def child_holding(every: Table, child: int, blossom: int) -> int:
    while every[child].parent != blossom:
        child = every[child].parent
    return child


@inner
def augment(every: Table, edge: Edge) -> None:
    """Matches an outer blossom along `edge`, and flips the path from it to the root."""
    if edge[1] >= 0:
        set_mate(every[every[edge[1]].top], reverse(edge))
    while True:
        outer = every[every[edge[0]].top]
        former = outer.mate_outside
        set_mate(outer, edge)
        if former == NONE:
            return
        above = every[every[former].top]
        set_mate(above, entry_of(above))
        edge = reverse(entry_of(above))


@stage
def make_blossom(every: Table, state: Any, edge: Edge) -> None:
    """Of the cycle that `edge` closes between two outer blossoms."""
    blossom = state.spare_id
    if blossom == NONE:
        blossom = state.end_id
        state.end_id += 1
    else:
        state.spare_id = every[blossom].next
    left, right = every[edge[0]].top, every[edge[1]].top
    apex = _common_ancestor(every, left, right, blossom)
    child = left
    while child != apex:
        up = _towards_root(every[child])
        child = every[up[1]].top
        _link(every, every[child], reverse(up), blossom)
    _link(every, every[left], edge, blossom)
    child = right
    while child != apex:
        _link(every, every[child], _towards_root(every[child]), blossom)
        child = every[child].next
    made = every[blossom]
    set_mate(made, mate_of(every[apex]))
    made.parent, made.role, made.child = NONE, OUTER, left


@stage
def open_blossom(every: Table, state: Any, blossom: int) -> None:
    """Replaces an inner blossom by the even path through its cycle, and frees its other children."""
    first = child_holding(every, every[blossom].entry_inside, blossom)
    base = _pair_children(every, blossom)
    child, is_even, steps = base, True, 0
    while steps == 0 or child != base:
        every[child].parent, every[child].role = NONE, FREE
        if child == first:
            is_even = steps % 2 == 0
        child, steps = every[child].next, steps + 1
    make_inner(every[first], entry_of(every[blossom]))
    child, end = (base, first) if is_even else (first, base)
    while child != end:
        outer = every[every[child].next]
        outer.role = OUTER
        if is_even:
            make_inner(every[child], link_of(every[child]))
        else:
            make_inner(every[outer.next], reverse(link_of(outer)))
        child = outer.next
    every[blossom].next, state.spare_id = state.spare_id, blossom


@stage
def pair_vertices(every: Table, first_blossom: int, blossom: int) -> None:
    """Gives each vertex of an outermost blossom a mate of its own, while there is no tree."""
    waiting = NONE  # a stack, linked through the entries
    while True:
        child = base = _pair_children(every, blossom)
        while True:
            if child >= first_blossom:
                every[child].entry_inside, waiting = waiting, child
            child = every[child].next
            if child == base:
                break
        if waiting == NONE:
            return
        blossom, waiting = waiting, every[waiting].entry_inside


@inner
def _towards_root(blossom: Any) -> Edge:
    edge: Edge = entry_of(blossom) if blossom.role == INNER else mate_of(blossom)
    return edge


@inner
def _link(every: Table, child: Any, edge: Edge, blossom: int) -> None:
    child.link_inside, child.link_outside, child.link_path = edge
    child.next, child.parent = every[edge[1]].top, blossom


@inner
def _grandparent(every: Table, outer: int) -> int:
    mate = every[outer].mate_outside
    return NONE if mate == NONE else every[every[every[mate].top].entry_outside].top


@inner
def _common_ancestor(every: Table, climbing: int, resting: int, mark: int) -> int:
    """Climbs from both sides in turn, and marks the way in the parents, which outermost blossoms lack."""
    while climbing == NONE or every[climbing].parent != mark:
        if climbing != NONE:
            every[climbing].parent = mark
            climbing = _grandparent(every, climbing)
        climbing, resting = resting, climbing
    outer = _grandparent(every, climbing)
    while outer != NONE and every[outer].parent == mark:
        every[outer].parent = NONE
        outer = _grandparent(every, outer)
    return climbing


@inner
def _pair_children(every: Table, blossom: int) -> int:
    """Hands a blossom's mate to the child that holds its end, pairs the rest, and returns that child."""
    base: int = child_holding(every, every[blossom].mate_inside, blossom)
    set_mate(every[base], mate_of(every[blossom]))
    child = every[base].next
    while child != base:
        partner = every[every[child].next]
        set_mate(every[child], link_of(every[child]))
        set_mate(partner, reverse(link_of(every[child])))
        child = partner.next
    return base
