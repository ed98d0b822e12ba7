"""Simulating one shot's way through the core."""

from typing import Any

import numpy as np
from numba import int64
from numpy import uint64

from qecsweep_kernels.hardware.intrinsics import parity, rarely
from qecsweep_kernels.hardware.jit import compiled, inner, part, stage
from qecsweep_kernels.sampler.cpu.ancillas import ANCILLA, measure_ancilla
from qecsweep_kernels.sampler.cpu.draws import Word, is_below, top_half
from qecsweep_kernels.sampler.cpu.minibatch import Minibatch, add_signature, row_at, shot_at
from qecsweep_kernels.sampler.cpu.state import (
    SPARE_BLOCKS,
    State,
    branch_weights,
    clear_above,
    collapse,
    expectation,
    rotate,
    start,
)
from qecsweep_kernels.sampler.cpu.tiles import RUN_END, TILE_QUBITS, TILE_SIZE, copy_tile
from qecsweep_kernels.sampler.cpu.vectors import LANES
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.packed import CHECK, EXP_VAL, SIGN, TIE, CoreTables
from qecsweep_kernels.sampler.tables.steps import (
    END,
    EXPECT,
    FIRST,
    FIRST_PHASOR,
    KIND,
    MASK,
    ROTATE,
    SHIFT,
    WIDTH,
    WORD,
    X,
    Z,
)
from qecsweep_kernels.sampler.tables.streams import BORN
from qecsweep_kernels.sampler.tables.thresholds import JUST_ABOVE_HALF, JUST_BELOW_HALF
from qecsweep_kernels.sampler.tables.tree import Tree
from qecsweep_kernels.shots.bits import Words


@inner
def result_bit(core: CoreTables, signature: Words, bit: int) -> Any:
    """False for bit -1, which stands for none."""
    word = uint64(core.first_result_word + (bit >> 6))
    return bit >= 0 and signature[word] >> uint64(bit & 63) & uint64(1) != 0


@inner
def output_exp_val(
    core: CoreTables, batch: Batch, row: int, signature: Words, reading: int, value: float
) -> None:
    if batch.wants_records:
        negated = result_bit(core, signature, core.readings[reading, SIGN])
        column = core.readings[reading, EXP_VAL]
        batch.exp_vals[row * batch.num_exp_vals + column] = 0.0 - value if negated else value


@inner
def _threshold(zero: float, one: float, lightest: float) -> Word:
    """From the rarer branch, so that a chance of 1e-18 survives on either side."""
    rarer = min(zero, one) / (zero + one)
    threshold = uint64(rarer * 2.0**64 if rarer >= lightest else 0.0)
    return ~threshold if one > zero else threshold


@inner
def _phasor(core: CoreTables, step: Any, signature: Words) -> tuple[float, float]:
    cosine, sine = 1.0, 0.0
    for index in range(step[FIRST], step[END]):
        field = core.fields[index]
        signs = int64(signature[field[WORD]] >> uint64(field[SHIFT]) & uint64(field[MASK]))
        phasor = core.phasors[field[FIRST_PHASOR] + signs]
        cosine, sine = cosine * phasor[0] - sine * phasor[1], sine * phasor[0] + cosine * phasor[1]
    return cosine, sine


@part
def _apply_rotation(
    core: CoreTables, step: Any, signature: Words, state: State, width: int, tile: int
) -> None:
    cosine, sine = _phasor(core, step, signature)
    x, z = int64(step[X]), int64(step[Z])
    rotate(state, width, x, z, cosine, -sine if parity(z >> TILE_QUBITS & tile) else sine)


@stage
def run_rotations(
    core: CoreTables, signature: Words, state: State, index: int, width: int
) -> tuple[int, int]:
    """Run from step `index` up to the next that is no rotation. Returns that step, and the width."""
    while index < len(core.steps) and core.steps[index, KIND] == ROTATE:
        step = core.steps[index]
        clear_above(state, width, int64(step[WIDTH]))
        width, end, is_tiled = int64(step[WIDTH]), max(index + 1, step[RUN_END]), step[RUN_END] > 0
        piece, piece_width, source = state, width, 0
        if rarely(is_tiled):
            piece, piece_width = state[-TILE_SIZE - SPARE_BLOCKS * LANES :], TILE_QUBITS
        for tile in range(1 << width - piece_width):
            if rarely(is_tiled):
                copy_tile(step, tile, source, state, piece, False)
            for member in range(index, end):
                _apply_rotation(core, core.steps[member], signature, piece, piece_width, tile)
            if rarely(is_tiled):
                source = copy_tile(step, tile, source, state, piece, True)
        index = end
    return index, width


@part
def outcome_weights(
    core: CoreTables, signature: Words, state: State, index: int, width: int
) -> tuple[float, float]:
    """Of the measurement at `index`, or just after it if an ancilla is there."""
    step = core.steps[index]
    z = int64(core.steps[index + (step[KIND] == ANCILLA), Z])
    zero, one = branch_weights(state, width, z & (1 << width) - 1)
    if step[KIND] == ANCILLA and parity(step[X] & z):
        cosine, sine = _phasor(core, step, signature)
        return cosine**2 * zero + sine**2 * one, cosine**2 * one + sine**2 * zero
    return zero, one


@part
def take_outcome(
    core: CoreTables,
    signature: Words,
    state: State,
    index: int,
    width: int,
    outcome: int,
    zero: float,
    one: float,
) -> tuple[int, int]:
    """Returns the measurement's step, and the width after it. `zero` and `one` are its weights."""
    step, weight = core.steps[index], one if outcome else zero
    if step[KIND] == ANCILLA:
        cosine, sine = _phasor(core, step, signature)
        measure_ancilla(state, step, core.steps[index + 1], cosine, sine, outcome, weight)
        return index + 1, width
    collapse(state, width, int64(step[Z]), int64(step[X]), outcome, weight)
    return index, width - 1


@compiled
def run_first_rotations(core: CoreTables, signature: Words, state: State) -> None:
    run_rotations(core, signature, state, 0, 0)


@stage
def simulate(core: CoreTables, tree: Tree, batch: Batch, mini: Minibatch, place: Any, state: State) -> bool:
    """Run the core from its start, and add the shot's path to the tree from where it left it."""
    key, shot, signature = batch.key, shot_at(batch, mini, place), mini.signatures[place]
    row, first_new, link = row_at(mini, place), mini.left_at[place], mini.links[place]
    start(state)
    index = width = 0
    for reading in range(core.num_readings):
        index, width = run_rotations(core, signature, state, index, width)
        outcome = 0
        if core.steps[index, KIND] != EXPECT:
            zero, one = outcome_weights(core, signature, state, index, width)
            value = _threshold(zero, one, core.lightest_branch)
            tie = core.readings[reading, TIE]
            if tie >= 0:  # the reference run, which takes the likelier outcome
                outcome = int64(
                    (JUST_BELOW_HALF if result_bit(core, signature, tie) else JUST_ABOVE_HALF) < value
                )
            else:
                outcome = int64(is_below(value, top_half(key, shot, BORN, reading), key, shot, BORN, reading))
            index, width = take_outcome(core, signature, state, index, width, outcome, zero, one)
        else:
            expected = expectation(state, width, int64(core.steps[index, X]), int64(core.steps[index, Z]))
            output_exp_val(core, batch, row, signature, reading, expected)
            value = np.float64(expected).view(uint64)
        if reading >= first_new and link and tree.used[0] < tree.capacity:
            node = int64(tree.used[0])
            tree.used[0] += 1
            tree.nodes[2 * node], tree.links[link], link = value, node, 4 * node + 2 + outcome
        if outcome:
            add_signature(core, 1 + reading, mini.signatures, place)
        if result_bit(core, signature, core.readings[reading, CHECK]):
            return False
        index += 1
    return True
