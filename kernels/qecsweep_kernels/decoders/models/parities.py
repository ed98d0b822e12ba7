"""The sets of detectors of which every error flips an even number.

Errors explain a syndrome just if it lights an even number in each such set. Detectors that no error flips
are left out, as every decoder ignores them.
"""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, eye_array

from qecsweep_kernels.decoders.models.edges import BOUNDARY, components
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix


def even_sets(errors: ErrorMatrix) -> csr_array:
    """A basis of them, as (detectors, sets)."""
    classes = csr_array(
        eye_array(errors.detectors.shape[1], dtype=np.int64, format="csr")[:, errors.is_flipped]
    )
    # Light errors settle nearly all of it: one on two classes joins them, and one on a single class bars it.
    while True:
        flips = csr_array(errors.detectors @ classes)
        flips.data %= 2
        flips.eliminate_zeros()
        degrees = np.diff(flips.indptr)
        if not len(light := np.flatnonzero((degrees == 1) | (degrees == 2))):
            return csr_array(classes @ _null_space(flips))
        starts = flips.indptr[light]
        seconds = np.where(degrees[light] == 2, flips.indices[starts + degrees[light] - 1], BOUNDARY)
        labels = components(np.column_stack([flips.indices[starts], seconds]), flips.shape[1] + 1)
        joined = csr_array((np.ones(len(labels), np.int64), (np.arange(len(labels)), labels)))
        classes = csr_array(classes @ joined[:-1, np.arange(joined.shape[1]) != labels[BOUNDARY]])


def _null_space(matrix: csr_array) -> csr_array:
    """By elimination. A column is an integer: its entries, and below them the columns that it is a sum of."""
    columns, count = matrix.tocsc(), matrix.shape[1]
    pivots: dict[int, int] = {}
    sums = []
    for column, (start, end) in enumerate(pairwise(columns.indptr.tolist())):
        bits = sum(1 << row for row in columns.indices[start:end].tolist()) << count | 1 << column
        while bits.bit_length() in pivots:
            bits ^= pivots[bits.bit_length()]
        if bits >> count:
            pivots[bits.bit_length()] = bits
        else:
            sums.append(bits)
    entries = [(low, index) for index, bits in enumerate(sums) for low in _ones(bits)]
    rows, sets = np.array(entries, np.int64).reshape(-1, 2).T
    return csr_array((np.ones(len(rows), np.int64), (rows, sets)), shape=(count, len(sums)))


def _ones(bits: int) -> list[int]:
    places = []
    while bits:
        places.append(bits.bit_length() - 1)
        bits ^= 1 << places[-1]
    return places
