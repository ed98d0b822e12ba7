"""A quicker way down the branch cache, for shots whose paths it holds: it checks once in four readings."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from qecsweep_kernels.hardware.intrinsics import rarely, set_bits, use_widest_vectors
from qecsweep_kernels.hardware.jit import inner, stage
from qecsweep_kernels.sampler.cpu.draws import HALF, Word
from qecsweep_kernels.sampler.cpu.minibatch import (
    MINIBATCH_SHOTS,
    Minibatch,
    Places,
    bit_if,
    draw_in_order,
    sums_of_four,
    top_in_order,
)
from qecsweep_kernels.sampler.cpu.walk import root_link
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.packed import CHECK, EXP_VAL, CoreTables
from qecsweep_kernels.sampler.tables.streams import BORN
from qecsweep_kernels.sampler.tables.tree import Tree
from qecsweep_kernels.shots.bits import Words

# The rows of the work, each for the shots still on their way. The first has their nodes.
_VALUES, _CHILDREN, _TALLIES, _WORK = (uint64(row * MINIBATCH_SHOTS) for row in range(1, 5))
# A tally has four outcomes, then how many nodes were found, then how many draws tied in their top half.
_DONE, _TIE = uint64(4), uint64(128)


class Shortcut(NamedTuple):
    """Empty for a core with expectation values, or with more than one word of results."""

    outcome_sums: Words  # what each four outcomes add to the results
    checks: Words  # entry n: the result bits that discard a shot once n readings are done
    work: Words
    results: Words  # by place


def shortcut_for(core: CoreTables) -> Shortcut:
    if len(core.scored) > 1 or (core.readings[:, EXP_VAL] >= 0).any():
        return Shortcut(*np.zeros((4, 0), uint64))
    checks = [0, *(0 if bit < 0 else 1 << bit for bit in core.readings[:, CHECK].tolist())]
    outcomes = core.signatures[1 : 1 + core.num_readings, core.first_result_word, None]
    masks = np.bitwise_or.accumulate(np.array(checks, uint64))
    work, results = np.zeros(_WORK, uint64), np.zeros(MINIBATCH_SHOTS, uint64)
    return Shortcut(sums_of_four(outcomes).ravel(), masks, work, results)


@stage
def take_shortcut(
    core: CoreTables, shortcut: Shortcut, tree: Tree, batch: Batch, mini: Minibatch, places: Places
) -> tuple[Places, Places]:
    """The shots that are kept, and those that it cannot settle and has left as they were.

    Node 0 has no children and always gives 0, so a shot that leaves the tree needs no branch.
    """
    use_widest_vectors()
    work, results, word = shortcut.work, shortcut.results, uint64(core.first_result_word)
    count = unsettled = uint64(0)
    for place in set_bits(places):
        work[count] = tree.links[uint64(root_link(tree, mini.signatures, place, core.first_filter_word))]
        results[place], count = mini.signatures[place, word], count + uint64(1)
    for first in range(0, core.num_readings, 4):
        draw_in_order(batch, mini, places, BORN, first >> 2)
        wanted = min(4, core.num_readings - first)
        for step in range(wanted):
            _descend(tree, mini, work, count, step)
        count = failed = uint64(0)
        for number, place in enumerate(set_bits(places)):
            index = uint64(number)
            done = work[_TALLIES + index] >> _DONE & uint64(7)
            results[place] ^= shortcut.outcome_sums[uint64(4 * first) + (work[_TALLIES + index] & uint64(15))]
            fails = results[place] & shortcut.checks[uint64(first) + done] != 0
            failed |= bit_if(fails, place)
            if rarely((work[_TALLIES + index] >= _TIE) | (done < uint64(wanted)) & ~fails):
                unsettled |= bit_if(True, place)
                continue
            work[count], count = work[index], count + uint64(not fails)
        places &= ~(failed | unsettled)
        if not places:
            break
    for place in set_bits(places):
        mini.signatures[place, word] = results[place]
    return places, unsettled


@inner
def _descend(tree: Tree, mini: Minibatch, work: Words, count: Word, step: int) -> None:
    for index in range(count):
        node = work[index] + work[index]
        work[_VALUES + index], work[_CHILDREN + index] = tree.nodes[node], tree.nodes[node + uint64(1)]
    earlier = uint64(0) - uint64(step > 0)  # a mask, which clears the tallies at the first of four steps
    for index in range(count + uint64(7) & ~uint64(7)):  # vectorised, with no remainder
        top, threshold = top_in_order(mini, index, step), work[_VALUES + index] >> HALF
        outcome = uint64(top < threshold)
        work[_TALLIES + index] = (
            (work[_TALLIES + index] & earlier)
            + (outcome << uint64(step))
            + (uint64(work[index] != 0) << _DONE)
            + _TIE * uint64(top == threshold)
        )
        work[index] = uint64(uint32(work[_CHILDREN + index] >> HALF * outcome))
