"""Taking a wave's shots down the branch cache."""

from typing import Any

import numpy as np
from numba import int64
from numpy import uint64

from qecsweep_kernels.cpu.branches import output_exp_val, result_bit
from qecsweep_kernels.cpu.draws import is_below
from qecsweep_kernels.cpu.jit import inner, stage
from qecsweep_kernels.cpu.noise import mixed
from qecsweep_kernels.cpu.wave import Wave, Words, draw_blocks, row_at, shot_at, top_in
from qecsweep_kernels.tables.batch import Batch
from qecsweep_kernels.tables.plan import CHECK, EXP_VAL, CoreTables
from qecsweep_kernels.tables.streams import BORN
from qecsweep_kernels.tables.tree import MAX_PROBES, Tree


@stage
def walk(core: CoreTables, tree: Tree, batch: Batch, wave: Wave, count: int) -> int:
    """Of the active shots, those that survive stay so. One that leaves the tree gets its level and link."""
    places, first_word, end_word = (
        wave.active[:count],
        uint64(core.first_result_word),
        uint64(core.first_result_word + len(core.scored)),
    )
    for place in places:
        wave.links[place] = _root_link(tree, wave.heads, place, core.first_filter_word)
    for level in range(core.num_levels):
        if level & 3 == 0:
            draw_blocks(batch, wave, places, BORN, level >> 2, wave.blocks)
        left, is_exp_val, check = uint64(0), core.levels[level, EXP_VAL] >= 0, core.levels[level, CHECK]
        for place in places:
            node = int64(tree.links[uint64(wave.links[place])])
            if node == 0:
                wave.left_at[place] = level
                continue
            value, outcome = tree.nodes[uint64(2 * node)], 0
            if is_exp_val:
                output_exp_val(
                    core, batch, row_at(wave, place), wave.heads[place], level, uint64(value).view(np.float64)
                )
            else:
                top, shot = top_in(wave.blocks, place, level), shot_at(batch, wave, place)
                outcome = int64(is_below(value, top, batch.key, shot, BORN, level))
                wave.heads[place, first_word] ^= core.heads[1 + level, first_word] & uint64(-outcome)
                for word in range(first_word + uint64(1), end_word):
                    wave.heads[place, word] ^= core.heads[1 + level, word] & uint64(-outcome)
            wave.links[place], wave.active[left] = 4 * node + 2 + outcome, place
            left += uint64(not result_bit(core, wave.heads[place], check))
        places = wave.active[:left]
    return len(places)


@inner
def _root_link(tree: Tree, heads: Words, place: Any, sign_words: int) -> Any:
    """The link to the root for these signs. It takes a free slot, and is 0 if there is none."""
    first_slot = int64(mixed(heads, place, 0, sign_words) >> uint64(36))
    for probe in range(MAX_PROBES):
        slot = first_slot + probe & tree.slot_mask
        is_free, differences = tree.links[uint64(4 * tree.capacity + slot)] == 0, uint64(0)
        for index in range(uint64(sign_words)):
            if is_free:
                tree.keys[uint64(slot * sign_words) + index] = heads[place, index]
            differences |= tree.keys[uint64(slot * sign_words) + index] ^ heads[place, index]
        if not differences:
            return 4 * tree.capacity + slot
    return 0
