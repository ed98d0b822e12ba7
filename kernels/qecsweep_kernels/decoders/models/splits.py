"""Writing errors in the fewest edges, and then in the likeliest.

Stim splits an error into others of its own channel, so a fault of two edges may stand as `D5 D16 ^ D9 ^ D12`.
That lends its chance to edges that it has nothing to do with, and makes each of them tell of the others.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from qecsweep_kernels.decoders.models.conditionals import Floats
from qecsweep_kernels.decoders.models.edges import BOUNDARY, Edges, first_places, odd_chances
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix, column_hashes, row_hashes
from qecsweep_kernels.decoders.models.table import ErrorTable, Indices
from qecsweep_kernels.shots.bits import from_words

_MOST_DETECTORS = 6  # of an error whose splits are searched

Pairing = tuple[tuple[int, int], ...]  # places among an error's detectors; one paired with itself is alone


def fewest_edges(errors: ErrorMatrix, edges: ErrorMatrix) -> Indices:
    """For each error, rows of `edges` that share no detector and have its effect, and then -1s."""
    likeliest_first = np.argsort(-edges.probabilities, kind="stable")
    symptoms = row_hashes(edges.detectors, 0)[likeliest_first]
    names = column_hashes(errors.detectors.shape[1], 0)
    # Each ends in an entry for the edge -1, which does not exist.
    numbers = np.append(likeliest_first, -1)
    logs: Floats = np.append(np.log(edges.probabilities.clip(np.finfo(float).tiny)), -np.inf)
    effects = np.append(row_hashes(edges.observables, 1), np.uint64(0))
    wanted, degrees = row_hashes(errors.observables, 1), errors.degrees

    splits = np.full((len(errors), _MOST_DETECTORS), -1)
    for degree in range(1, _MOST_DETECTORS + 1):
        if not len(rows := np.flatnonzero(degrees == degree)):
            continue
        lit = names[errors.detectors[rows].indices.reshape(-1, degree).T]
        pairs = list(combinations_with_replacement(range(degree), 2))
        keys = np.concatenate([lit[a] if a == b else lit[a] ^ lit[b] for a, b in pairs])
        edge_of = dict(zip(pairs, numbers[first_places(symptoms, keys)].reshape(len(pairs), -1), strict=True))
        best, sizes = np.full(len(rows), -np.inf), np.full(len(rows), degree)
        for pairing in sorted(_pairings(tuple(range(degree))), key=len):
            split = np.array([edge_of[pair] for pair in pairing])
            log = logs[split].sum(axis=0)
            fits = np.bitwise_xor.reduce(effects[split]) == wanted[rows]
            wins = fits & (len(split) <= sizes) & (log > best)
            splits[rows[wins], : len(split)] = split.T[wins]
            best[wins], sizes[wins] = log[wins], len(split)
    return splits


def _pairings(places: tuple[int, ...]) -> Iterator[Pairing]:
    if not places:
        yield ()
    for other in places:
        rest = tuple(place for place in places[1:] if place != other)
        yield from (((places[0], other), *others) for others in _pairings(rest))


def with_fewest_edges(table: ErrorTable, edges: Edges, num_detectors: int, num_observables: int) -> Indices:
    """In place of `edges.edge_of_part`. An error that needs fewer edges has -1 for its last parts.

    Only one with two boundary edges can. One with a part that is no edge, such as a herald, stays as it is.
    """
    edge_of_part, error_of_part, count = edges.edge_of_part, table.error_of_part, len(table.probabilities)
    is_boundary = np.append(edges.ends[:, 1] == BOUNDARY, False)[edge_of_part]
    may_shrink = np.bincount(error_of_part[is_boundary], minlength=count) > 1
    may_shrink[error_of_part[edge_of_part < 0]] = False
    if not len(errors := np.flatnonzero(may_shrink)):
        return edge_of_part

    # Only edges among the detectors of those errors matter, which in a large code are few.
    own = table.of_errors(errors)
    is_near = np.append(np.bincount(own.detectors, minlength=num_detectors) > 0, True)
    near = np.flatnonzero(is_near[edges.ends].all(axis=1))
    number_of = np.full(len(edges) + 1, -1)
    number_of[near] = np.arange(len(near))
    parts = np.flatnonzero((number_of >= 0)[edge_of_part])
    chances = odd_chances(
        number_of[edge_of_part[parts]], table.probabilities[error_of_part[parts]], len(near)
    )
    flips = from_words(edges.flips[near], num_observables, False, np)
    splits = fewest_edges(
        ErrorMatrix.of_table(own, num_detectors, num_observables),
        ErrorMatrix.of_edges(edges.ends[near], flips, chances, num_detectors),
    )

    sizes, needed = np.bincount(own.error_of_part), (splits >= 0).sum(axis=1)
    changed = np.flatnonzero(((needed > 0) & (needed < sizes))[own.error_of_part])
    owners = own.error_of_part[changed]
    places = changed - (np.cumsum(sizes) - sizes)[owners]
    chosen = np.where(places < needed[owners], splits[owners, places % _MOST_DETECTORS], -1)
    edge_of_part = edge_of_part.copy()
    edge_of_part[np.searchsorted(error_of_part, errors[owners]) + places] = np.append(near, -1)[chosen]
    return edge_of_part
