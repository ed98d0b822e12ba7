"""The parts of a decomposed model as the edges of a graph. Parts on the same detectors are one edge."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from qecsweep_kernels.decoders.models.table import ErrorTable, Indices
from qecsweep_kernels.shots.bits import Words, word_count
from qecsweep_kernels.shots.many_rows import ROWS_AT_ONCE, numbered

BOUNDARY = -1


@dataclass(frozen=True, slots=True, eq=False)
class Edges:
    """Edges are in the order, and have the direction and the observables, of their first parts."""

    ends: Indices  # (edges, 2) detectors; the second may be BOUNDARY
    flips: Words  # (edges, words)
    edge_of_part: Indices  # -1 for a part that cannot happen, or has no detector or more than two
    part_flips: Words

    def __len__(self) -> int:
        return len(self.ends)


def edges_of(table: ErrorTable, num_observables: int) -> Edges:
    sizes = table.part_sizes
    part_flips = np.zeros((len(sizes), word_count(num_observables)), np.uint64)
    bits = np.uint64(1) << (table.observables % 64).astype(np.uint64)
    np.bitwise_xor.at(part_flips, (table.part_of_observable, table.observables // 64), bits)

    # Parts of one edge are mostly near each other, so each slice hands on only its own first ones.
    edge_of_part = np.full(len(sizes), -1)
    all_parts, all_ends, found = [np.zeros(0, np.int64)], [np.zeros((0, 2), np.int64)], 0
    for start in range(0, len(sizes), ROWS_AT_ONCE):
        parts, ends = _edge_parts(table, start, start + ROWS_AT_ONCE)
        leaders, groups = groups_by_first_member(_keys(ends))
        edge_of_part[parts] = found + groups
        all_parts.append(parts[leaders])
        all_ends.append(ends[leaders])
        found += len(leaders)
    parts, ends = np.concatenate(all_parts), np.concatenate(all_ends)
    leaders, groups = groups_by_first_member(_keys(ends))
    return Edges(ends[leaders], part_flips[parts[leaders]], np.append(groups, -1)[edge_of_part], part_flips)


def _edge_parts(table: ErrorTable, start: int, end: int) -> tuple[Indices, Indices]:
    """The parts in this range that are edges, and their ends."""
    sizes, can_happen = table.part_sizes[start:end], table.probabilities[table.error_of_part[start:end]] > 0
    parts = np.flatnonzero((sizes > 0) & (sizes <= 2) & can_happen)
    starts = (np.cumsum(sizes) - sizes)[parts] + np.searchsorted(table.part_of_detector, start)
    first = table.detectors[starts]
    second = np.where(sizes[parts] == 2, table.detectors[starts + sizes[parts] - 1], BOUNDARY)
    if (loops := first == second).any():
        parts, first, second = parts[~loops], first[~loops], second[~loops]
    return start + parts, np.column_stack([first, second])


def _keys(ends: Indices) -> Words:
    first, second = ends.T
    keys: Indices = np.maximum(first, second) << 32 | np.minimum(first, second) + 1
    return keys.view(np.uint64)


def groups_by_first_member(keys: Words) -> tuple[Indices, Indices]:
    """Equal keys form a group. Gives each group's first member, ascending, and each member's group."""
    is_leader, groups = numbered(keys[:, None])
    return np.flatnonzero(is_leader), groups.astype(np.int64)


def first_places(keys: Words, wanted: Words) -> Indices:
    """Where each of the wanted first is among the keys, or -1."""
    firsts, groups = groups_by_first_member(np.concatenate([keys, wanted]))
    places = firsts[groups[len(keys) :]]
    return np.where(places < len(keys), places, -1)


def odd_chances(groups: Indices, chances: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Per group of independent events, the chance that an odd number of them happen."""
    terms = 1.0 - chances  # and in place from here, as there may be tens of millions
    np.minimum(chances, terms, out=terms)
    terms *= -2
    with np.errstate(divide="ignore"):
        bias = np.bincount(groups, np.log1p(terms, out=terms), count)
    is_likely = np.bincount(groups[chances > 0.5], minlength=count) % 2 == 1
    return np.where(is_likely, 1 + np.expm1(bias) / 2, -np.expm1(bias) / 2)


def components(ends: Indices, nodes: int) -> NDArray[np.int32]:
    """A label per node. BOUNDARY is the last node."""
    links = coo_array((np.ones(len(ends), bool), tuple((ends % max(nodes, 1)).T)), shape=(nodes, nodes))
    labels: NDArray[np.int32] = connected_components(links, directed=False)[1]
    return labels


def parity_classes(ends: Indices, flips: NDArray[np.bool_], nodes: int) -> NDArray[np.int32]:
    """[u, 0] equals [v, b] if a path of inner edges from u to v flips the observable b times, modulo 2."""
    inner = ends[:, 1] != BOUNDARY
    starts, finishes = 2 * ends[inner].T
    finishes = finishes + flips[inner]
    cover = np.concatenate([np.column_stack([starts, finishes]), np.column_stack([starts ^ 1, finishes ^ 1])])
    return components(cover, 2 * nodes).reshape(-1, 2)
