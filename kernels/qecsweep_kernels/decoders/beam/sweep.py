"""The order in which a search passes the detectors, and the tables of both kernels in that order.

A step takes the errors whose first detector is the step's own. After it that detector is closed. A detector
is open from the first error that flips it until then, and has a slot, which is one bit of a state.
"""

import heapq
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from qecsweep_kernels.decoders.models.conditionals import expanded, weights_of
from qecsweep_kernels.decoders.models.heralded import HeraldedErrors
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.table import Indices
from qecsweep_kernels.shots.bits import pack

WARP = 32
Ints = NDArray[np.int32]


class Halves(NamedTuple):
    """For the guide. An error is one half or two, such as the X and the Z of a Y, and many share a half.

    Entry k of a half's lists is at its start plus 32 k, so a warp's reads are adjacent. The last half is
    empty, and is the other half of the errors that have only one.
    """

    edge_lists: Ints  # (halves, 2): the start and the length
    edge_checks: Ints  # the steps of its detectors
    error_lists: Ints
    members: Ints  # (entries, 2): an error that has this half, and that error's other half
    of_errors: Ints  # (errors, 2)


class Steps(NamedTuple):
    """For the search. An error's edges are those of its first half, then those of its second."""

    first_errors: Ints  # by step, and one more
    closed_slots: Ints
    successors: Ints  # the step whose detector takes the closed slot next, or -1
    first_occupants: Ints  # by slot
    edge_slots: Ints
    keys: NDArray[np.uint64]  # by error: a linear hash of its detectors and observables
    flips: NDArray[np.uint32]  # (errors, words of observables)


class Common(NamedTuple):
    detectors: Ints  # by step
    first_edges: Ints  # by error, and one more
    weights: Ints


@dataclass(frozen=True, eq=False)
class Sweep:
    errors: HeraldedErrors
    order: Indices  # in which the steps take them, and the tables have them
    common: Common
    halves: Halves
    steps: Steps
    open_share: float  # of the detectors, on average over the steps


@lru_cache(maxsize=4)
def sweep_of(whole: HeraldedErrors, backward: bool) -> Sweep:
    detectors = _order(whole)[:: -1 if backward else 1]
    by_step = _by_step(whole.errors, detectors)
    order = np.argsort(by_step.indices[by_step.indptr[:-1]], kind="stable")
    matrix, by_step = whole.errors.rows(order), by_step[order]
    halves, edge_steps = _halves(by_step, whole.families[detectors])
    opened = _opening_steps(by_step)
    slots, successors, first_occupants = _slots(opened)
    first_errors = np.searchsorted(by_step.indices[by_step.indptr[:-1]], np.arange(len(detectors) + 1))
    flips = pack(matrix.observables.astype(bool).toarray()).view(np.uint32)
    numbers = _ints(first_errors, slots, successors, first_occupants, slots[edge_steps])
    steps = Steps._make([*numbers, matrix.keys, flips])
    common = Common(*_ints(detectors, by_step.indptr, weights_of(matrix.probabilities)))
    return Sweep(whole, order, common, halves, steps, _mean_open(by_step) / max(len(detectors), 1))


def _ints(*arrays: Indices) -> list[Ints]:
    return [np.ascontiguousarray(array, np.int32) for array in arrays]


def _by_step(errors: ErrorMatrix, detectors: Indices) -> csr_array:
    return errors.detectors[:, detectors].sorted_indices()


@lru_cache(maxsize=1)
def _order(whole: HeraldedErrors) -> Indices:
    """The circuit's own order, unless one from the model alone keeps clearly fewer detectors open."""
    own = np.flatnonzero(whole.errors.is_flipped)
    matrix = _by_step(whole.errors, own)
    banded = (
        own[reverse_cuthill_mckee(csr_array(matrix.T @ matrix), symmetric_mode=True)] if len(own) else own
    )
    return banded if _mean_open(_by_step(whole.errors, banded)) < 0.8 * _mean_open(matrix) else own


def _opening_steps(by_step: csr_array) -> Indices:
    opened = np.arange(by_step.shape[1])
    np.minimum.at(
        opened, by_step.indices, by_step.indices[by_step.indptr[:-1]].repeat(np.diff(by_step.indptr))
    )
    return opened


def _mean_open(by_step: csr_array) -> float:
    steps = by_step.shape[1]
    return float((np.arange(steps) + 1 - _opening_steps(by_step)).sum() / max(steps, 1))


def _slots(opened: Indices) -> tuple[Indices, Indices, Indices]:
    """Each step's slot and successor, and each slot's first occupant. As few slots as can be."""
    slots, successors, first_occupants = np.zeros_like(opened), np.full_like(opened, -1), list[int]()
    occupants: list[int] = []
    for step in np.argsort(opened, kind="stable").tolist():
        if occupants and occupants[0] < opened[step]:
            earlier = heapq.heappop(occupants)
            slots[step], successors[earlier] = slots[earlier], step
        else:
            slots[step] = len(first_occupants)
            first_occupants.append(step)
        heapq.heappush(occupants, step)
    return slots, successors, np.array(first_occupants + [-1] * (WARP - len(first_occupants) % WARP))


def _halves(by_step: csr_array, families: Indices) -> tuple[Halves, Indices]:
    """An error's first half is its detectors of one family. Also gives the step of every edge."""
    count, degrees, members = by_step.shape[0], np.diff(by_step.indptr), families[by_step.indices]
    is_first = (
        members == np.minimum.reduceat(members, by_step.indptr[:-1]).repeat(degrees) if count else members
    )
    sides = [
        csr_array((side * 1, by_step.indices, by_step.indptr), by_step.shape, copy=True)
        for side in (is_first, is_first == 0)
    ]
    listed = csr_array(vstack(sides))
    listed.eliminate_zeros()
    rows = ErrorMatrix(listed, csr_array((2 * count, 0), dtype=np.int64), np.full(2 * count, 0.1))
    distinct = rows.merged()
    # Halves with lists of one length lie together, and a warp then has no idle lanes.
    uses = np.bincount(distinct.find(rows) + 1, minlength=len(distinct) + 1)[1:]
    distinct = distinct.rows(np.lexsort((-(uses // 4), -distinct.degrees)))
    of_errors = (distinct.find(rows) % (len(distinct) + 1)).reshape(2, count).T

    degrees, starts = np.append(distinct.degrees, 0), distinct.detectors.indptr
    edge_lists, edge_checks = _interleaved(degrees, distinct.detectors.indices)
    entries = np.argsort(of_errors.ravel(), kind="stable")
    entries = entries[of_errors.ravel()[entries] < len(distinct)]
    lengths = np.bincount(of_errors.ravel()[entries], minlength=len(degrees))
    error_lists, members = _interleaved(
        lengths, np.column_stack([entries // 2, of_errors.ravel()[entries ^ 1]])
    )
    edge_steps = distinct.detectors.indices[
        expanded(starts[of_errors.ravel()], degrees[of_errors.ravel()])[1]
    ]
    return Halves(*_ints(edge_lists, edge_checks, error_lists, members, of_errors)), edge_steps


def _interleaved(lengths: Indices, entries: Indices) -> tuple[Indices, Indices]:
    longest = np.maximum.reduceat(lengths, np.arange(0, len(lengths), WARP))
    warps, lanes = np.divmod(np.arange(len(lengths)), WARP)
    starts = WARP * (np.cumsum(longest) - longest)[warps] + lanes
    owners, ranks = expanded(np.zeros_like(lengths), lengths)
    table = np.zeros((WARP * int(longest.sum()), *entries.shape[1:]), np.int64)
    table[starts[owners] + WARP * ranks] = entries
    return np.column_stack([starts, lengths]), table
