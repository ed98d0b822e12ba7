"""The loop over a batch's shots."""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from qecsweep_kernels.cpu.branches import SURVIVED, UNEXPLORED, result_bit, simulate, walk
from qecsweep_kernels.cpu.jit import compiled, inner
from qecsweep_kernels.cpu.noise import Events, Words, add_tail, draw_noise
from qecsweep_kernels.cpu.sieve import GROUPS, sieve
from qecsweep_kernels.cpu.state import State
from qecsweep_kernels.tables.batch import (
    DISCARDS,
    ERRORS,
    FIRST_OBSERVABLE,
    KEPT,
    LIST_ERRORS,
    LIST_KEPT,
    LISTED,
    Batch,
)
from qecsweep_kernels.tables.noise import NoiseTables
from qecsweep_kernels.tables.plan import CoreTables
from qecsweep_kernels.tables.streams import SIEVE_GROUP
from qecsweep_kernels.tables.tree import Tree


@compiled
def run_batch(
    core: CoreTables,
    noise: NoiseTables,
    tree: Tree,
    batch: Batch,
    state: State,
    heads: Words,
    masks: Words,
    tickets: NDArray[np.int64],
) -> None:
    head, before_core = heads[0], heads[1]
    row_words = batch.row_words * batch.wants_records
    for group in range(
        batch.first_shot // SIEVE_GROUP, -(-(batch.first_shot + batch.shots) // SIEVE_GROUP), GROUPS
    ):
        for index in range(sieve(noise, batch, group, masks, tickets)):
            row, is_faulty = tickets[index] >> 1, tickets[index] & 1 != 0
            words = batch.rows[row * row_words : (row + 1) * row_words]
            passes = draw_noise(
                core, noise, batch.key, uint64(batch.first_shot + row), is_faulty, head, words, None
            )
            if passes and _survives_core(core, tree, batch, row, state, head, before_core):
                _keep(core, batch, row, head, words)
            else:
                batch.tallies[DISCARDS] += 1
                for word in range(len(words)):
                    words[word] = 0


@compiled
def write_events(
    core: CoreTables, noise: NoiseTables, batch: Batch, rows: NDArray[np.uint32], head: Words, events: Events
) -> None:
    for index in range(len(rows)):
        shot = uint64(batch.first_shot + rows[index])
        draw_noise(core, noise, batch.key, shot, True, head, batch.rows[:0], events[index])


@inner
def _survives_core(
    core: CoreTables, tree: Tree, batch: Batch, row: int, state: State, head: Words, before_core: Words
) -> bool:
    if core.num_levels == 0:
        return True
    for index in range(uint64(core.first_result_word), uint64(len(head))):  # a walk changes no other word
        before_core[index] = head[index]
    fate, level, link = walk(core, tree, batch, row, head)
    if fate == UNEXPLORED:
        for index in range(uint64(core.first_result_word), uint64(len(head))):
            head[index] = before_core[index]
        fate = simulate(core, tree, batch, row, head, state, level, link)
    return bool(fate == SURVIVED)


@inner
def _keep(core: CoreTables, batch: Batch, row: int, head: Words, words: Words) -> None:
    batch.tallies[KEPT] += 1
    wrong = uint64(0)
    for index in range(len(core.scored)):
        wrong |= head[core.first_result_word + index] & core.scored[index]
    batch.tallies[ERRORS] += wrong != 0
    for observable in range(core.num_observables):
        batch.tallies[FIRST_OBSERVABLE + observable] += result_bit(core, head, observable)
    if batch.lists >= (LIST_ERRORS if wrong else LIST_KEPT):
        if batch.tallies[LISTED] < batch.room_to_list:
            batch.listed[batch.tallies[LISTED]] = 2 * row + (wrong != 0)
        batch.tallies[LISTED] += 1
    if batch.wants_records:
        batch.kept[row] = 1
        for level in range(core.num_levels):
            if result_bit(core, head, core.num_observables + level):
                add_tail(core, 1 + level, words)
