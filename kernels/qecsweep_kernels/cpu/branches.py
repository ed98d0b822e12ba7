"""Taking one shot through the core: by the branch cache where it can, by simulation where it must."""

from typing import Any

import numpy as np
from numba import int64
from numpy import uint64

from qecsweep_kernels.cpu.draws import Word, draw, is_below, philox, word
from qecsweep_kernels.cpu.jit import compiled, inner
from qecsweep_kernels.cpu.noise import Words, add_head, mixed
from qecsweep_kernels.cpu.state import State, branch_weights, clear_above, collapse, expectation, rotate
from qecsweep_kernels.tables.batch import Batch
from qecsweep_kernels.tables.plan import CHECK, EXP_VAL, SIGN, TIE, CoreTables
from qecsweep_kernels.tables.steps import (
    END,
    FIRST,
    FIRST_PHASOR,
    KIND,
    MASK,
    MEASURE,
    ROTATE,
    SHIFT,
    WIDTH,
    WORD,
    X,
    Z,
)
from qecsweep_kernels.tables.streams import BORN
from qecsweep_kernels.tables.thresholds import JUST_ABOVE_HALF, JUST_BELOW_HALF
from qecsweep_kernels.tables.tree import MAX_PROBES, Tree

DISCARDED, SURVIVED, UNEXPLORED = range(3)


@inner
def result_bit(core: CoreTables, head: Words, bit: int) -> Any:
    return bit >= 0 and head[core.first_result_word + (bit >> 6)] >> uint64(bit & 63) & uint64(1) != 0


@inner
def _output_exp_val(core: CoreTables, batch: Batch, row: int, head: Words, level: int, value: float) -> None:
    if batch.wants_records:
        negated = result_bit(core, head, core.levels[level, SIGN])
        batch.exp_vals[row * batch.num_exp_vals + core.levels[level, EXP_VAL]] = (
            0.0 - value if negated else value
        )


@inner
def _root_link(tree: Tree, head: Words, sign_words: int) -> Any:
    """The link to the root for these signs. It takes a free slot, and is 0 if there is none."""
    first_slot = int64(mixed(head, 0, sign_words) >> uint64(36))
    for probe in range(MAX_PROBES):
        slot = first_slot + probe & tree.slot_mask
        is_free, matches = tree.links[4 * tree.capacity + slot] == 0, True
        for index in range(sign_words):
            if is_free:
                tree.keys[slot * sign_words + index] = head[index]
            matches &= tree.keys[slot * sign_words + index] == head[index]
        if matches:
            return 4 * tree.capacity + slot
    return 0


@inner
def walk(core: CoreTables, tree: Tree, batch: Batch, row: int, head: Words) -> tuple[int, int, int]:
    """The shot's fate, and if that is UNEXPLORED, the level and link at which it left the tree."""
    key, shot = batch.key, uint64(batch.first_shot + row)
    link = _root_link(tree, head, core.first_filter_word)
    block = philox(key, shot, BORN, 0)
    for level in range(core.num_levels):
        node = int64(tree.links[link])
        if node == 0:
            return UNEXPLORED, level, link
        if level and level & 3 == 0:
            block = philox(key, shot, BORN, level >> 2)
        value, link = tree.nodes[2 * node], 4 * node + 2
        if core.levels[level, EXP_VAL] >= 0:
            _output_exp_val(core, batch, row, head, level, uint64(value).view(np.float64))
        elif is_below(value, word(block, level), key, shot, BORN, level):
            add_head(core, 1 + level, head, core.first_result_word)
            link += 1
        if result_bit(core, head, core.levels[level, CHECK]):
            return DISCARDED, 0, 0
    return SURVIVED, 0, 0


@inner
def _threshold(zero: float, one: float, lightest: float) -> Word:
    """From the rarer branch, so that a chance of 1e-18 survives on either side."""
    rarer = min(zero, one) / (zero + one)
    threshold = uint64(rarer * 2.0**64 if rarer >= lightest else 0.0)
    return ~threshold if one > zero else threshold


@inner
def _apply_rotation(core: CoreTables, step: Any, head: Words, state: State) -> None:
    cosine, sine = 1.0, 0.0
    for index in range(step[FIRST], step[END]):
        field = core.fields[index]
        phasor = core.phasors[
            field[FIRST_PHASOR] + int64(head[field[WORD]] >> uint64(field[SHIFT]) & uint64(field[MASK]))
        ]
        cosine, sine = cosine * phasor[0] - sine * phasor[1], sine * phasor[0] + cosine * phasor[1]
    rotate(state, int64(step[WIDTH]), int64(step[X]), int64(step[Z]), cosine, sine)


@compiled
def run_rotations(core: CoreTables, head: Words, state: State, index: int, width: int) -> tuple[int, int]:
    """Run from step `index` up to the next that is no rotation. Returns that step, and the width."""
    while index < len(core.steps) and core.steps[index, KIND] == ROTATE:
        step = core.steps[index]
        clear_above(state, width, int64(step[WIDTH]))
        _apply_rotation(core, step, head, state)
        index, width = index + 1, int64(step[WIDTH])
    return index, width


@inner
def simulate(
    core: CoreTables, tree: Tree, batch: Batch, row: int, head: Words, state: State, first_new: int, link: int
) -> int:
    """Run the core from its start, and add the levels from `first_new` to the tree at `link`."""
    key, shot = batch.key, uint64(batch.first_shot + row)
    state[0], state[1] = 1, 0
    clear_above(state, 0, 0)
    index = width = 0
    for level in range(core.num_levels):
        index, width = run_rotations(core, head, state, index, width)
        x, z, outcome = int64(core.steps[index, X]), int64(core.steps[index, Z]), 0
        if core.steps[index, KIND] == MEASURE:
            zero, one = branch_weights(state, width, z)
            value = _threshold(zero, one, core.lightest_branch)
            tie = core.levels[level, TIE]
            if tie >= 0:
                outcome = int64((JUST_BELOW_HALF if result_bit(core, head, tie) else JUST_ABOVE_HALF) < value)
            else:
                outcome = int64(draw(key, shot, BORN, level) < value)
            collapse(state, width, z, x, outcome, one if outcome else zero)
            width -= 1
        else:
            expected = expectation(state, width, x, z)
            _output_exp_val(core, batch, row, head, level, expected)
            value = np.float64(expected).view(uint64)
        if level >= first_new and link and tree.used[0] < tree.capacity:
            node = int64(tree.used[0])
            tree.used[0] += 1
            tree.nodes[2 * node], tree.links[link], link = value, node, 4 * node + 2 + outcome
        if outcome:
            add_head(core, 1 + level, head, 0)
        if result_bit(core, head, core.levels[level, CHECK]):
            return DISCARDED
        index += 1
    return SURVIVED
