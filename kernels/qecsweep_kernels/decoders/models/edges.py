"""The parts of a decomposed model as the edges of a graph. Parts on the same detectors are one edge."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from qecsweep_kernels.decoders.models.table import ErrorTable, Indices
from qecsweep_kernels.shots.bits import Words, word_count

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

    parts = np.flatnonzero((sizes > 0) & (sizes <= 2) & (table.probabilities > 0)[table.error_of_part])
    starts = (np.cumsum(sizes) - sizes)[parts]
    first = table.detectors[starts]
    second = np.where(sizes[parts] == 2, table.detectors[starts + sizes[parts] - 1], BOUNDARY)
    if (loops := first == second).any():
        parts, first, second = parts[~loops], first[~loops], second[~loops]
    keys = np.maximum(first, second) << 32 | np.minimum(first, second) + 1
    leaders, groups = groups_by_first_member(keys)
    edge_of_part = np.full(len(sizes), -1)
    edge_of_part[parts] = groups
    ends = np.column_stack([first[leaders], second[leaders]])
    return Edges(ends, part_flips[parts[leaders]], edge_of_part, part_flips)


def groups_by_first_member(keys: NDArray[Any]) -> tuple[Indices, Indices]:
    """Equal keys form a group. Gives each group's first member, ascending, and each member's group."""
    _, leaders, groups = np.unique(keys, return_index=True, return_inverse=True)
    is_leader = np.zeros(len(keys), bool)
    is_leader[leaders] = True
    return np.flatnonzero(is_leader), (np.cumsum(is_leader) - 1)[leaders][groups]


def odd_chances(groups: Indices, chances: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Per group of independent events, the chance that an odd number of them happen."""
    with np.errstate(divide="ignore"):
        bias = np.bincount(groups, np.log1p(-2 * np.minimum(chances, 1 - chances)), count)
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
