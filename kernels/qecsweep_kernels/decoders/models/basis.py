"""Which detectors have the observables' basis, from the error model alone.

Invariant: what any error does to the chosen detectors and the observables, some error of the model does
while it flips no other detector. So leaving out the other detectors never lowers the distance.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from qecsweep_kernels.decoders.models.edges import first_places
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix, column_hashes, row_hashes

_MOST_ODDS = 10  # an error so much likelier than one of its parts says too much to be taken for their product


def basis_detectors(errors: ErrorMatrix, family: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Every detector, if the model does not split."""
    everything = np.ones(errors.detectors.shape[1], bool)
    if not errors.detectors.nnz or not errors.observables.nnz:
        return everything
    starts, members = errors.detectors.indptr, family[errors.detectors.indices]
    seen = np.flatnonzero(errors.degrees)
    lowest, highest = np.minimum.reduceat(members, starts[seen]), np.maximum.reduceat(members, starts[seen])
    logical = lowest[(lowest == highest) & (np.diff(errors.observables.indptr)[seen] > 0)]
    kept = np.isin(family, logical)
    masked = errors.masked(kept).merged()
    splits = len(logical) and (errors.find(masked) >= 0).all()
    return kept if splits else everything


def families(errors: ErrorMatrix) -> NDArray[np.int64]:
    """A label per detector. An error joins its detectors unless, like Y, it is a product of smaller ones."""
    count = errors.detectors.shape[1]
    names = column_hashes(count, 0)
    symptoms, effects = row_hashes(errors.detectors, 0), row_hashes(errors.observables, 1)
    family = np.arange(count)
    for degree in np.flatnonzero(np.bincount(errors.degrees)[2:]) + 2:
        rows = np.flatnonzero(errors.degrees == degree)
        members = errors.detectors[rows].indices.reshape(-1, degree)
        owners = np.repeat(np.arange(len(rows)), degree)
        parts, part_of = np.unique(owners * count + family[members.ravel()], return_inverse=True)
        part_symptoms = np.zeros(len(parts), np.uint64)
        np.bitwise_xor.at(part_symptoms, part_of, names[members.ravel()])
        twins = first_places(symptoms, part_symptoms)
        unexplained = effects[rows]
        np.bitwise_xor.at(unexplained, parts // count, effects[twins])
        unexplained[parts[twins < 0] // count] = 1
        too_likely = errors.probabilities[rows[parts // count]] > _MOST_ODDS * errors.probabilities[twins]
        unexplained[parts[too_likely] // count] = 1
        joined = family[members[unexplained != 0]]
        links = np.repeat(joined[:, 0], degree), joined.ravel()
        graph = coo_array((np.ones(joined.size, bool), links), shape=(count, count))
        family = connected_components(graph, directed=False)[1].astype(np.int64)[family]
    return family
