"""The loop over a batch's shots."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from qecsweep_kernels.hardware.halves import caller_of, first_half, shared, unshared
from qecsweep_kernels.hardware.intrinsics import count_ones, set_bits
from qecsweep_kernels.hardware.jit import compiled, inner, part
from qecsweep_kernels.sampler.cpu.branches import result_bit, simulate
from qecsweep_kernels.sampler.cpu.faults import EventRows
from qecsweep_kernels.sampler.cpu.minibatch import (
    MINIBATCH_SHOTS,
    Minibatch,
    Places,
    add_to_record,
    bit_if,
    copy_signature,
    row_at,
)
from qecsweep_kernels.sampler.cpu.noise import draw_noise
from qecsweep_kernels.sampler.cpu.shortcut import Shortcut, take_shortcut
from qecsweep_kernels.sampler.cpu.sieve import GROUPS, sieve
from qecsweep_kernels.sampler.cpu.state import State
from qecsweep_kernels.sampler.cpu.walk import walk
from qecsweep_kernels.sampler.tables.batch import (
    DISCARDS,
    ERRORS,
    FIRST_OBSERVABLE,
    KEPT,
    LIST_ERRORS,
    LIST_KEPT,
    LISTED,
    Batch,
)
from qecsweep_kernels.sampler.tables.noise import NoiseTables
from qecsweep_kernels.sampler.tables.packed import CoreTables
from qecsweep_kernels.sampler.tables.streams import SIEVE_GROUP
from qecsweep_kernels.sampler.tables.tree import Tree
from qecsweep_kernels.shots.bits import Words


class BatchScratch(NamedTuple):
    state: State
    before_core: Words  # a minibatch's signatures
    masks: Words
    queued: NDArray[np.int64]  # those that wait for a full minibatch, then the sieve's next
    shortcut: Shortcut


@compiled
def _noise_half(arguments: Any, size: int) -> Places:
    core, noise, batch, mini, events = unshared(arguments)
    return draw_noise(core, noise, batch, mini, events, size)


_call_noise_half = caller_of(_noise_half)


@first_half(_noise_half, "core", "noise", "batch", "mini", "events")
@compiled
def run_batch(
    core: CoreTables,
    noise: NoiseTables,
    tree: Tree,
    batch: Batch,
    mini: Minibatch,
    scratch: BatchScratch,
    events: EventRows,
) -> None:
    """`events` has no rows."""
    for_noise = shared((core, noise, batch, mini, events))
    waiting, end_group = 0, -(-(batch.first_shot + batch.shots) // SIEVE_GROUP)
    for group in range(batch.first_shot // SIEVE_GROUP, end_group, GROUPS):
        waiting += sieve(noise, batch, group, scratch.masks, scratch.queued[waiting:])
        while waiting >= (MINIBATCH_SHOTS if group + GROUPS < end_group else 1):
            size = min(waiting, MINIBATCH_SHOTS)
            waiting -= size
            for place in range(uint64(size)):
                mini.queued[place] = scratch.queued[uint64(waiting) + place]
            kept = _call_noise_half(for_noise, size)
            _settle(core, tree, batch, mini, scratch, size, kept)


@part
def _settle(
    core: CoreTables,
    tree: Tree,
    batch: Batch,
    mini: Minibatch,
    scratch: BatchScratch,
    size: int,
    passing: Places,
) -> None:
    kept = passing
    if kept and core.num_readings:
        kept = _through_core(core, tree, batch, mini, scratch, kept)
    batch.tallies[KEPT] += count_ones(kept)
    batch.tallies[DISCARDS] += size - count_ones(kept)
    for discarded in range(size * batch.wants_records):
        for word in range(0 if kept >> uint64(discarded) & uint64(1) else batch.row_words):
            batch.rows[row_at(mini, discarded) * batch.row_words + word] = 0
    for place in set_bits(kept):
        _keep(core, batch, row_at(mini, place), mini.signatures[place])


@part
def _through_core(
    core: CoreTables, tree: Tree, batch: Batch, mini: Minibatch, scratch: BatchScratch, places: Places
) -> Places:
    """A shot that leaves the tree walks again before it is simulated, as another may have added its path."""
    kept = uint64(0)
    if len(scratch.shortcut.checks):
        kept, places = take_shortcut(core, scratch.shortcut, tree, batch, mini, places)
    left = places
    for place in set_bits(places):
        copy_signature(mini.signatures, place, scratch.before_core, place)
    if not len(scratch.shortcut.checks):
        kept, left = walk(core, tree, batch, mini, places)
    for place in set_bits(left):
        copy_signature(scratch.before_core, place, mini.signatures, place)
        survivor, leaves_again = walk(core, tree, batch, mini, bit_if(True, place))
        if leaves_again:
            copy_signature(scratch.before_core, place, mini.signatures, place)
            survivor = bit_if(simulate(core, tree, batch, mini, place, scratch.state), place)
        kept |= survivor
    return kept


@inner
def _keep(core: CoreTables, batch: Batch, row: int, signature: Words) -> None:
    wrong = uint64(0)
    for index in range(len(core.scored)):
        wrong |= signature[uint64(core.first_result_word + index)] & core.scored[index]
    batch.tallies[ERRORS] += wrong != 0
    for observable in range(core.num_observables):
        batch.tallies[FIRST_OBSERVABLE + observable] += result_bit(core, signature, observable)
    if batch.lists and batch.lists >= (LIST_ERRORS if wrong else LIST_KEPT):
        if batch.tallies[LISTED] < batch.list_capacity:
            batch.listed[batch.tallies[LISTED]] = 2 * row + (wrong != 0)
        batch.tallies[LISTED] += 1
    if batch.wants_records:
        batch.kept[row] = 1
        for reading in range(core.num_readings):
            if result_bit(core, signature, core.num_observables + reading):
                add_to_record(core, batch, row, 1 + reading)


@compiled
def write_events(
    core: CoreTables,
    noise: NoiseTables,
    batch: Batch,
    mini: Minibatch,
    rows: NDArray[np.uint32],
    events: EventRows,
) -> None:
    for first in range(0, len(rows), MINIBATCH_SHOTS):
        size = min(MINIBATCH_SHOTS, len(rows) - first)
        for place in range(size):
            mini.queued[place] = 2 * rows[first + place] + 1
        draw_noise(core, noise, batch, mini, events[first:], size)
