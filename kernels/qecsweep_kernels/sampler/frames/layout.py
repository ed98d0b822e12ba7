"""Layers of operations on words, each of which holds one bit of all 64 shots of a group.

A layer's sites share no word, and go in chunks. A chunk's 64-bit draws are the halves of Philox's blocks on
the counter (group low, group high, chunk, block), so chunks may run in any order or at once. A group
always runs whole, so a shot depends on the key and its index alone.

An operand is a word's number times 4. A *flip* adds a mask to that: 1 for the word itself, 2 for the next.
A *level* is two operands: a flip whose words' parity is a qubit's or a record's value, and 1 to negate it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.shots.records import DeviceArray

GROUP_SHOTS = 64
CHUNK_SITES = 32

DISCARDED, ONES, FIRST_QUBIT_WORD = range(3)
# A qubit's words: its Pauli frame, then whether it is out, and whether that is because it is lost.
FRAME_X, FRAME_Z, OUT, LOST, QUBIT_WORDS = range(5)

# Kinds of layers, with a site's operands. Those up to LOSE draw the events of their channel by gaps.
NOISE = 0  # flips, of which a case's mask selects some
FLIP_BY_LEVEL = 1  # a level, the flip of its phase, and the flip that happens at the case's levels
LEAK_BY_LEVEL = 2  # the same, with the qubit that leaks
LEAK = 3  # qubit
LOSE = 4  # qubit
RELAX = 5  # qubit, its flips for X and for Z, and its level if it favours one
HERALD = 6  # qubit, a flip, 1 for loss or 0 for leakage. The channel is the chance of a miss
PARTNERS = 7  # qubit, its flips for X and for Z, for each qubit of a pair
READOUT = 8  # qubit, the record's word, the herald's flip, 1 if inverted
RESTORE = 9  # qubit
PREPARE = 10  # the flip that stabilizes a qubit
COIN = 11  # flips, all or none of which happen
GATE = 12  # for each qubit of a pair, the flip that is its axis, and 1 if that is negated
PARITY = 13  # a flip, which happens if the words of the other flips have odd parity
DISCARD = 14  # flips, any of whose words discards a shot

# The bits of a case's mask, in a layer that goes by levels.
IF_ZERO, IF_ONE, PHASE = 1, 2, 4

# A layer's columns, and a channel's.
KIND, CHANNEL, FIRST_OPERAND, SITES, STRIDE, FIRST_CHUNK = range(6)
FIRST_GAP, FIRST_CASE, CASES, SITE_CASES = range(4)  # the last is 0 if all sites have the same cases


class LayerTables(NamedTuple):
    layers: NDArray[np.int32]
    operands: NDArray[np.int32]
    ones: NDArray[np.int32]  # the words that do not start as 0
    channels: NDArray[np.int32]
    gaps: NDArray[np.uint64]  # entry m: the chance of an event in the next m + 1 bits
    case_cuts: NDArray[np.uint64]
    case_masks: NDArray[np.uint64]
    partners: NDArray[np.uint64]  # [leaked or lost][X, Z if X, Z if no X]
    readouts: NDArray[np.uint64]  # this and the next two are by leaked or lost
    returns: NDArray[np.uint64]  # at a reset
    heralds: NDArray[np.uint64]  # and a third, for a working qubit
    spread: np.uint64
    returns_as_one: np.uint64
    num_layers: int
    num_ones: int
    num_words: int
    first_output_word: int  # the words from here on are transposed into rows
    row_words: int


class Carried(NamedTuple):
    """Words that pass from one run of layers to the next."""

    state: DeviceArray  # [group][word]
    loaded: DeviceArray  # the words that start as the state
    saved: DeviceArray  # those that become the state


# Given the key and the first group, it fills a row for each shot, and a word of discards for each group.
LayerRunner = Callable[[int, int, DeviceArray, DeviceArray, Carried | None], None]
