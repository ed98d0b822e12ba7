"""The loop over a batch's shots."""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from qecsweep_kernels.cpu.branches import SURVIVED, UNEXPLORED, result_bit, simulate, walk
from qecsweep_kernels.cpu.jit import compiled, inner
from qecsweep_kernels.cpu.noise import Words, add_effect, add_noise
from qecsweep_kernels.cpu.sieve import CHUNK, PASSED, sieve
from qecsweep_kernels.cpu.state import State
from qecsweep_kernels.tables.batch import DISCARDS, ERRORS, FIRST_OBSERVABLE, KEPT, Batch
from qecsweep_kernels.tables.noise import NoiseTables
from qecsweep_kernels.tables.plan import CoreTables
from qecsweep_kernels.tables.tree import Tree


@compiled
def run_batch(
    core: CoreTables,
    noise: NoiseTables,
    tree: Tree,
    batch: Batch,
    state: State,
    heads: Words,
    scratch: NDArray[np.uint32],
) -> None:
    sifts = not (batch.wants_records or noise.num_deciding_groups)
    for start in range(0, batch.shots, CHUNK):
        shots = min(CHUNK, batch.shots - start)
        if sifts:
            shots = sieve(noise, batch, uint64(batch.first_shot + start), shots, scratch)
        for index in range(shots):
            row = start + (np.int64(scratch[PASSED, index]) if sifts else index)
            if _survives(core, noise, tree, batch, row, state, heads):
                _keep(core, noise, batch, row, heads[0])
            else:
                batch.tallies[DISCARDS] += 1


@inner
def _survives(
    core: CoreTables, noise: NoiseTables, tree: Tree, batch: Batch, row: int, state: State, heads: Words
) -> bool:
    head, before_core = heads[0], heads[1]
    for index in range(len(head)):
        head[index] = 0
    add_noise(core, noise, uint64(batch.key), uint64(batch.first_shot + row), head, False)
    for index in range(core.first_filter_word, core.first_result_word):
        if head[index]:
            return False
    for index in range(len(head)):
        before_core[index] = head[index]
    fate, level, link = walk(core, tree, batch, row, head)
    if fate == UNEXPLORED:
        for index in range(len(head)):
            head[index] = before_core[index]
        fate = simulate(core, tree, batch, row, head, state, level, link)
    return bool(fate == SURVIVED)


@inner
def _keep(core: CoreTables, noise: NoiseTables, batch: Batch, row: int, head: Words) -> None:
    batch.tallies[KEPT] += 1
    wrong = uint64(0)
    for index in range(len(core.scored)):
        wrong |= head[core.first_result_word + index] & core.scored[index]
    batch.tallies[ERRORS] += wrong != 0
    for observable in range(core.num_observables):
        batch.tallies[FIRST_OBSERVABLE + observable] += result_bit(core, head, observable)
    if batch.wants_records:
        batch.kept[row] = 1
        words = batch.rows[row * batch.row_words : (row + 1) * batch.row_words]
        add_noise(core, noise, uint64(batch.key), uint64(batch.first_shot + row), words, True)
        for level in range(core.num_levels):
            if result_bit(core, head, core.num_observables + level):
                add_effect(core, 1 + level, words, True)
