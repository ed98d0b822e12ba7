"""A matchable graph from the model of a code that is partly a colour code (Gidney, Shutty and Jones, 2024).

A detector's fifth coordinate is its basis and colour. With one colour of each basis post-selected, an error
that flips a red, a green and a blue detector is only ever seen together with another that shares two of
them. A virtual node for that pair joins the two errors into a path.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple

from scipy.sparse import csc_array

from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.errors import InputError

Nodes = tuple[int, ...]  # ascending


class Mark(NamedTuple):
    basis: str
    colour: str


_UNMARKED = Mark("", "")
_MARKS = {
    -9: _UNMARKED,
    **dict(enumerate(Mark(basis, colour) for basis in "XZ" for colour in ("red", "green", "blue"))),
    6: Mark("X", ""),
    7: Mark("Z", ""),
}
_ABLATED = (Mark("X", "red"), Mark("Z", "green"))


class Edge(NamedTuple):
    nodes: Nodes
    observables: frozenset[int]


class Error(NamedTuple):
    chance: float
    parts: tuple[Edge, ...]


@dataclass(frozen=True, slots=True)
class Desaturated:
    graph: ErrorModel  # its nodes are the detectors, then the virtual ones
    postselected: tuple[int, ...]


@lru_cache(maxsize=1)
def desaturated(model: ErrorModel) -> Desaturated:
    marks, errors = _marks(model), list(_whole_errors(model))
    of_one_basis = {
        part.nodes: part for _, (part,) in errors if len({marks[node].basis for node in part.nodes}) == 1
    }
    # The observable must run between boundaries, so an inner edge that flips it is cut.
    hidden = {node for node, mark in enumerate(marks) if mark == _UNMARKED}.union(
        *(
            part.nodes
            for _, (part,) in errors
            if len(part.nodes) == 2 and part.observables and part.nodes in of_one_basis
        )
    )
    pairs = {pair for nodes in of_one_basis if _is_colourful(nodes, marks) for pair in combinations(nodes, 2)}
    virtual: dict[Nodes, int] = {pair: node for node, pair in enumerate(sorted(pairs), len(marks))}
    matchable = [edge for error in errors for edge in _matchable(error, marks, of_one_basis, virtual)]
    text = _text(_clipped(matchable, hidden), len(marks) + len(virtual), model.num_observables)
    ablated = (node for node, mark in enumerate(marks) if mark in _ABLATED)
    return Desaturated(ErrorModel(text, "edges"), tuple(sorted(hidden.union(ablated))))


def _marks(model: ErrorModel) -> list[Mark]:
    coordinates, marks = model.unmended.dem.get_detector_coordinates(), []
    for detector in range(model.num_detectors):
        value = coordinates[detector][4] if len(coordinates[detector]) > 4 else -9
        if value not in _MARKS:
            raise InputError(
                f"desaturation: The fifth coordinate of detector {detector} is {value:g}. It must be 0 to 2 "
                "for X in red, green or blue, 3 to 5 for Z, 6 or 7 for X or Z with no colour, or -9."
            )
        marks.append(_MARKS[value])
    if set(marks) <= {_UNMARKED}:
        raise InputError(
            "desaturation: No detector has its basis and colour as a fifth coordinate, so all would be "
            'post-selected. Annotate them, or use decoder = "matching".'
        )
    return marks


def _whole_errors(model: ErrorModel) -> Iterator[Error]:
    def columns(matrix: csc_array) -> Iterator[Nodes]:
        rows = matrix.sorted_indices().indices.tolist()
        return (tuple(rows[start:end]) for start, end in pairwise(matrix.indptr.tolist()))

    detectors, observables = map(
        columns, model.table.check_matrices(model.num_detectors, model.num_observables)
    )
    for chance, nodes, flips in zip(model.table.probabilities.tolist(), detectors, observables, strict=True):
        if chance and nodes:
            yield Error(chance, (Edge(nodes, frozenset(flips)),))


def _is_colourful(nodes: Nodes, marks: list[Mark]) -> bool:
    return len(nodes) > 1 and len({marks[node].colour for node in nodes} - {""}) == len(nodes)


def _matchable(
    error: Error, marks: list[Mark], of_one_basis: dict[Nodes, Edge], virtual: dict[Nodes, int]
) -> Iterator[Error]:
    """Nothing for an error that the graph cannot hold."""
    chance, ((nodes, observables),) = error
    if nodes not in of_one_basis:
        halves = [tuple(node for node in nodes if marks[node].basis == basis) for basis in "XZ"]
        if all(len(half) <= 2 and half in of_one_basis for half in halves):
            x, z = (of_one_basis[half] for half in halves)
            if x.observables ^ z.observables == observables:
                yield Error(chance, (x, z))
    elif len(nodes) <= 2 and marks[nodes[0]].basis:
        yield error
        if nodes in virtual:
            yield Error(chance, (Edge((virtual[nodes],), observables),))
    elif _is_colourful(nodes, marks):
        for node in nodes:
            others = tuple(other for other in nodes if other != node)
            yield Error(chance, (Edge((node, virtual[others]), observables),))


def _clipped(errors: list[Error], hidden: set[int]) -> Iterator[Error]:
    """A hidden node keeps its shortest way to the boundary, as an edge."""
    for error in errors:
        if sum(node in hidden for part in error.parts for node in part.nodes) < 2:
            yield error
    for node, (length, observables) in sorted(_ways_out(errors).items()):
        if node in hidden:
            odds = math.exp(-length)
            yield Error(odds / (1 + odds), (Edge((node,), observables),))


def _ways_out(errors: list[Error]) -> dict[int, tuple[float, frozenset[int]]]:
    """Over unsplit errors, for the nodes that have no boundary edge: the length and its observables."""
    neighbours, queue = defaultdict(list), []
    for chance, (part, *others) in errors:
        length = max(math.log1p(-chance) - math.log(chance), 0)
        if not others and len(part.nodes) == 1:
            queue.append((length, part.nodes[0], part.observables))
        elif not others:
            for here, there in (part.nodes, part.nodes[::-1]):
                neighbours[here].append((length, there, part.observables))
    on_boundary = {node for _, node, _ in queue}
    heapq.heapify(queue)
    found = {}
    while queue:
        length, node, observables = heapq.heappop(queue)
        if node not in found:
            found[node] = length, observables
            for step, there, flips in neighbours[node]:
                heapq.heappush(queue, (length + step, there, observables ^ flips))
    return {node: way for node, way in found.items() if node not in on_boundary}


def _text(errors: Iterable[Error], num_nodes: int, num_observables: int) -> str:
    chances: defaultdict[Edge, float] = defaultdict(float)
    for chance, parts in errors:
        for part in parts:
            chances[part] += chance * (1 - 2 * chances[part])
    lines = [
        " ".join([f"error({chance!r})", *(f"D{n}" for n in nodes), *(f"L{o}" for o in sorted(observables))])
        for (nodes, observables), chance in chances.items()
    ]
    declared = [f"logical_observable L{index}" for index in range(num_observables)]
    return "\n".join([*lines, f"detector D{num_nodes - 1}", *declared])
