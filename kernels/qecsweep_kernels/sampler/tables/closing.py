"""The closing fault, which lets most shots be discarded before any of their faults is drawn.

A shot's Poisson faults are independent and alike, so fault 1 can be drawn last. The shot then passes the
filter only if that fault flips exactly what the others have left flipped. Whatever that is, its chance is at
most f, the weight of the heaviest bucket of faults with equal filters. So the sieve discards a share 1 - f of
the shots with faults outright, and the rest draw their closing fault from the one bucket that fits, with its
weights divided by f. Every set of faults that passes the filter keeps its probability exactly.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.sampler.tables.thresholds import CERTAIN, shares

MIXER = 0x9E3779B97F4A7C15


class Closing(NamedTuple):
    starts: NDArray[np.int32]  # by bucket; empty if there is no closing fault
    cuts: NDArray[np.uint64]  # a draw picks its bucket's first entry that it is below, or discards the shot
    events: NDArray[np.int64]  # each entry's index among the weights
    shift: int  # from a filter's hash to its bucket
    candidate: int  # a shot's sieve draw must be below this for its faults to be drawn


def no_closing(faulty: int) -> Closing:
    return Closing(np.zeros(0, np.int32), np.zeros(0, np.uint64), np.zeros(0, np.int64), 0, faulty)


def closing_table(filters: NDArray[np.uint64], weights: NDArray[np.float64], faulty: int) -> Closing:
    """`faulty` is the threshold for the shots that these faults could close."""
    if not faulty or not len(weights):
        return no_closing(faulty)
    bits = len(weights).bit_length() + 2
    mixed = np.zeros(len(weights), np.uint64)
    for word in filters.T:
        mixed = (mixed ^ mixed >> np.uint64(29) ^ word) * np.uint64(MIXER)
    buckets = (mixed >> np.uint64(64 - bits)).astype(np.int64)
    order = np.argsort(buckets, kind="stable")
    starts = np.append(0, np.bincount(buckets, minlength=1 << bits).cumsum())
    running = np.append(np.uint64(0), shares(weights)[order].cumsum())
    totals = running[1:] - running[starts[buckets[order]]]
    # The total of a bucket that has all overflows to 0.
    if (heaviest := int(totals.max())) > 1 << 63 or not totals[starts[1:][np.diff(starts) > 0] - 1].any():
        return no_closing(faulty)
    candidate = -(-faulty * heaviest >> 64)
    cuts = [min(CERTAIN, total * faulty // candidate) for total in totals.tolist()]
    return Closing(starts.astype(np.int32), np.array(cuts, np.uint64), order, 64 - bits, candidate)
