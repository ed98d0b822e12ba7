"""Taking a minibatch's shots down the branch cache."""

from typing import Any

import numpy as np
from numba import int64
from numpy import uint64

from qecsweep_kernels.hardware.intrinsics import rarely, set_bits
from qecsweep_kernels.hardware.jit import inner, part, stage
from qecsweep_kernels.sampler.cpu.branches import output_exp_val, result_bit
from qecsweep_kernels.sampler.cpu.minibatch import (
    Minibatch,
    Places,
    add_signature,
    bit_if,
    draw_blocks,
    draws_below,
    mixed,
    row_at,
)
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.packed import CHECK, EXP_VAL, CoreTables
from qecsweep_kernels.sampler.tables.streams import BORN
from qecsweep_kernels.sampler.tables.tree import MAX_PROBES, Tree
from qecsweep_kernels.shots.bits import Words


@stage
def walk(
    core: CoreTables, tree: Tree, batch: Batch, mini: Minibatch, places: Places
) -> tuple[Places, Places]:
    """The shots that survive, and those that leave the tree. These get their reading and link."""
    left = uint64(0)
    for place in set_bits(places):
        mini.links[place] = root_link(tree, mini.signatures, place, core.first_filter_word)
    for reading in range(core.num_readings):
        if not places:
            break
        if reading & 3 == 0:
            draw_blocks(batch, mini, places, BORN, reading >> 2, mini.blocks)
        ones, leaving = _descend(core, tree, batch, mini, places, reading)
        places, left = places & ~leaving, left | leaving
        for place in set_bits(ones):
            add_signature(core, 1 + reading, mini.signatures, place)
        check = core.readings[reading, CHECK]
        for place in set_bits(places if check >= 0 else uint64(0)):
            places ^= bit_if(result_bit(core, mini.signatures[place], check), place)
    return places, left


@part
def _descend(
    core: CoreTables, tree: Tree, batch: Batch, mini: Minibatch, places: Places, reading: int
) -> tuple[Places, Places]:
    """The shots whose outcome is 1, and those that find no node."""
    ones, leaving, is_exp_val = uint64(0), uint64(0), core.readings[reading, EXP_VAL] >= 0
    for place in set_bits(places):
        node, outcome = uint64(tree.links[uint64(mini.links[place])]), False
        value = tree.nodes[node + node]
        if rarely(node == 0):
            mini.left_at[place], leaving = reading, leaving | bit_if(True, place)
            continue
        if rarely(is_exp_val):
            expected = uint64(value).view(np.float64)
            output_exp_val(core, batch, row_at(mini, place), mini.signatures[place], reading, expected)
        else:
            outcome = draws_below(value, batch, mini, mini.blocks, place, BORN, reading)
        mini.links[place], ones = 4 * int64(node) + 2 + outcome, ones | bit_if(outcome, place)
    return ones, leaving


@inner
def root_link(tree: Tree, signatures: Words, place: Any, sign_words: int) -> Any:
    """The link to the root for these signs. It takes a free slot, and is 0 if there is none."""
    first_slot = int64(mixed(signatures, place, 0, sign_words) >> uint64(36))
    for probe in range(MAX_PROBES):
        slot = first_slot + probe & tree.slot_mask
        if rarely(tree.links[uint64(4 * tree.capacity + slot)] == 0):
            for index in range(uint64(sign_words)):
                tree.keys[uint64(slot * sign_words) + index] = signatures[place, index]
        differences = tree.keys[uint64(slot * sign_words)] ^ signatures[place, 0]
        if rarely(sign_words > 1):
            for index in range(uint64(1), uint64(sign_words)):
                differences |= tree.keys[uint64(slot * sign_words) + index] ^ signatures[place, index]
        if not differences:
            return 4 * tree.capacity + slot
    return 0
