"""Placing messages so that the reads of a warp fall in different banks of shared memory."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

WARP = 32  # also the number of banks

Integers = NDArray[np.int64]


def spread_over_banks(
    places: Integers, edges: csr_array, bundles: list[Integers], widths: list[int]
) -> Integers:
    """Errors of one degree trade places, so that each bundle of checks gets as much of each bank."""
    places, degrees = places.copy(), np.diff(edges.indptr)
    bundle_of = np.zeros(edges.shape[1], np.int64)
    for index, checks in enumerate(bundles):
        bundle_of[checks] = index
    loads = np.zeros((len(bundles), WARP)) - np.array(widths)[:, None]
    random = np.random.default_rng(0)
    touched = bundle_of[edges.indices]
    np.add.at(loads, (touched, np.repeat(places, degrees) % WARP), 1)
    for degree in np.tile(np.unique(degrees), 4):
        errors = random.permutation(np.flatnonzero(degrees == degree))
        errors = errors[np.argsort(places[errors] % WARP, kind="stable")]
        groups = -(-len(errors) // WARP)
        for group in (errors[start::groups] for start in range(groups)):  # each has 32 different banks
            own = touched[edges.indptr[group][:, None] + np.arange(degree)]
            banks = places[group] % WARP
            np.add.at(loads, (own, banks[:, None]), -1)
            chosen = linear_sum_assignment((2.0 ** loads[own[:, :, None], banks].clip(-30, 30)).sum(axis=1))[
                1
            ]
            places[group] = places[group][chosen]
            np.add.at(loads, (own, banks[chosen, None]), 1)
    return places


def without_conflicts(table: Integers, spares: Integers) -> Integers:
    """Reorder each thread's reads so that those of one step are in different banks, as far as they can be."""
    left: list[list[list[int]]] = [[[] for _ in range(WARP)] for _ in range(WARP)]
    counts = np.zeros((WARP, WARP), np.int64)  # by thread and bank
    for thread, slots in enumerate(table.T.tolist()):
        for slot in slots:
            if slot >= 0:
                left[thread][slot % WARP].append(slot)
                counts[thread, slot % WARP] += 1
    ordered = np.empty_like(table)
    for step, row in enumerate(ordered):
        loads, may_wait = counts.sum(axis=0), counts.sum(axis=1) < len(table) - step
        # The fullest banks go first. A thread with fewer edges than steps may read a spare slot instead.
        gains = np.where(counts > 0, loads**2 + counts, np.where(may_wait, 0, -(loads.max() ** 3))[:, None])
        for thread, bank in enumerate(linear_sum_assignment(gains, maximize=True)[1].tolist()):
            if not left[thread][bank] and may_wait[thread]:
                row[thread] = spares[bank]
                continue
            source = bank if left[thread][bank] else int(np.argmax((counts[thread] > 0) * loads))
            row[thread] = left[thread][source].pop()
            counts[thread, source] -= 1
    return ordered
