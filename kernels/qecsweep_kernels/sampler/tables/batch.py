"""One call's range of shots, and where its results go."""

from typing import NamedTuple

import numpy as np

from qecsweep_kernels.shots.records import DeviceArray

# The tallies. CLEAN shots had no fault and are counted nowhere else. One per observable follows these.
DISCARDS, KEPT, ERRORS, CLEAN, LISTED, FIRST_OBSERVABLE = range(6)
# Which shots a batch lists.
LIST_NONE, LIST_ERRORS, LIST_KEPT = range(3)


class Batch(NamedTuple):
    tallies: DeviceArray  # uint32
    rows: DeviceArray  # uint64, flat. This and the next two are empty unless records are wanted
    kept: DeviceArray  # uint8
    exp_vals: DeviceArray  # float64, flat
    listed: DeviceArray  # uint32, in no order: 2 * row, plus 1 for an error
    injected: DeviceArray  # uint64, flat: a row of bits for each shot, if faults are given rather than drawn
    injected_effects: DeviceArray  # int32, by bit
    injected_words: int
    key: np.uint64
    first_shot: int
    shots: int
    wants_records: int
    row_words: int
    num_exp_vals: int
    lists: int
    list_capacity: int
    skips_clean: int  # whether every shot without a fault is known to end the same way
