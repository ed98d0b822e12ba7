"""Taking a wave's shots down the branch cache."""

from typing import Any

import numpy as np
from numba import int64
from numpy import uint64

from qecsweep_kernels.hardware.intrinsics import rarely
from qecsweep_kernels.hardware.jit import inner, part, stage
from qecsweep_kernels.sampler.cpu.branches import output_exp_val, result_bit
from qecsweep_kernels.sampler.cpu.draws import is_below
from qecsweep_kernels.sampler.cpu.wave import (
    Places,
    Wave,
    Words,
    add_signature,
    bit_if,
    draw_blocks,
    mixed,
    next_of,
    row_at,
    shot_at,
    top_in,
)
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.packed import CHECK, EXP_VAL, CoreTables
from qecsweep_kernels.sampler.tables.streams import BORN
from qecsweep_kernels.sampler.tables.tree import MAX_PROBES, Tree


@stage
def walk(core: CoreTables, tree: Tree, batch: Batch, wave: Wave, places: Places) -> tuple[Places, Places]:
    """The shots that survive, and those that leave the tree. These get their reading and link."""
    rest, left = places, uint64(0)
    while rest:
        place, rest = next_of(rest)
        wave.links[place] = root_link(tree, wave.signatures, place, core.first_filter_word)
    for reading in range(core.num_readings):
        if not places:
            break
        if reading & 3 == 0:
            draw_blocks(batch, wave, places, BORN, reading >> 2, wave.blocks)
        ones, leaving = _descend(core, tree, batch, wave, places, reading)
        places, left = places & ~leaving, left | leaving
        while ones:
            place, ones = next_of(ones)
            add_signature(core, 1 + reading, wave.signatures, place)
        rest = places if core.readings[reading, CHECK] >= 0 else uint64(0)
        while rest:
            place, rest = next_of(rest)
            places ^= bit_if(result_bit(core, wave.signatures[place], core.readings[reading, CHECK]), place)
    return places, left


@part
def _descend(
    core: CoreTables, tree: Tree, batch: Batch, wave: Wave, places: Places, reading: int
) -> tuple[Places, Places]:
    """The shots whose outcome is 1, and those that find no node."""
    ones, leaving, is_exp_val = uint64(0), uint64(0), core.readings[reading, EXP_VAL] >= 0
    while places:
        place, places = next_of(places)
        node, outcome = uint64(tree.links[uint64(wave.links[place])]), False
        value = tree.nodes[node + node]
        if rarely(node == 0):
            wave.left_at[place], leaving = reading, leaving | bit_if(True, place)
            continue
        if rarely(is_exp_val):
            output_exp_val(
                core,
                batch,
                row_at(wave, place),
                wave.signatures[place],
                reading,
                uint64(value).view(np.float64),
            )
        else:
            outcome = is_below(
                value,
                top_in(wave.blocks, place, reading),
                batch.key,
                shot_at(batch, wave, place),
                BORN,
                reading,
            )
        wave.links[place], ones = 4 * int64(node) + 2 + outcome, ones | bit_if(outcome, place)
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
