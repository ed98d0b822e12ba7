"""Where a fault may hop: to one of its detectors, and from there to an event that flips that detector.

Invariant: the flow from one event to another, its rate times the chance of that hop, equals the flow back.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.sampler.tables.thresholds import CERTAIN, thresholds


class HopTables(NamedTuple):
    """In the order of the kernel's parameters."""

    detector_starts: NDArray[np.int32]  # by event
    detectors: NDArray[np.int32]
    neighbour_starts: NDArray[np.int32]  # by detector
    neighbours: NDArray[np.int32]
    neighbour_cuts: NDArray[np.uint64]  # a draw picks the first that it is below


def hop_tables(flips: csr_array, rates: NDArray[np.float64]) -> HopTables:
    """`flips` has a row for each event and a column for each detector."""
    by_detector = flips.tocsc()
    starts, neighbours = by_detector.indptr, by_detector.indices
    weights = (rates / np.maximum(np.diff(flips.indptr), 1))[neighbours]
    # The rarest come first, so that the sums do not round them away.
    order = np.lexsort((weights, np.arange(flips.shape[1]).repeat(np.diff(starts))))
    sums = [part.cumsum() for part in np.split(weights[order], starts[1:-1]) if len(part)]
    cuts = thresholds(np.concatenate([[], *(part / part[-1] for part in sums)]))
    assert (cuts[starts[1:][np.diff(starts) > 0] - 1] == CERTAIN).all()
    indices = flips.indptr, flips.indices, starts, neighbours[order]
    detector_starts, detectors, neighbour_starts, ordered = (part.astype(np.int32) for part in indices)
    return HopTables(detector_starts, detectors, neighbour_starts, ordered, cuts)
