"""The loop over a batch's shots."""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from qecsweep_kernels.hardware.intrinsics import count_ones
from qecsweep_kernels.hardware.jit import compiled, inner, part
from qecsweep_kernels.sampler.cpu.branches import result_bit, simulate
from qecsweep_kernels.sampler.cpu.faults import Events
from qecsweep_kernels.sampler.cpu.noise import draw_noise
from qecsweep_kernels.sampler.cpu.shortcut import Shortcut, take_shortcut
from qecsweep_kernels.sampler.cpu.sieve import GROUPS, sieve
from qecsweep_kernels.sampler.cpu.state import State
from qecsweep_kernels.sampler.cpu.walk import walk
from qecsweep_kernels.sampler.cpu.wave import (
    WAVE_SHOTS,
    Places,
    Wave,
    Words,
    add_to_record,
    bit_if,
    copy_signature,
    next_of,
    row_at,
)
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


class Scratch(NamedTuple):
    state: State
    before_core: Words  # a wave's signatures
    masks: Words
    queued: NDArray[np.int64]  # those that wait for a full wave, then the sieve's next
    no_events: Events
    shortcut: Shortcut


@compiled
def run_batch(
    core: CoreTables, noise: NoiseTables, tree: Tree, batch: Batch, wave: Wave, scratch: Scratch
) -> None:
    waiting, end_group = 0, -(-(batch.first_shot + batch.shots) // SIEVE_GROUP)
    for group in range(batch.first_shot // SIEVE_GROUP, end_group, GROUPS):
        waiting += sieve(noise, batch, group, scratch.masks, scratch.queued[waiting:])
        while waiting >= (WAVE_SHOTS if group + GROUPS < end_group else 1):
            size = min(waiting, WAVE_SHOTS)
            waiting -= size
            for place in range(uint64(size)):
                wave.queued[place] = scratch.queued[uint64(waiting) + place]
            _run_wave(core, noise, tree, batch, wave, scratch, size)


@part
def _run_wave(
    core: CoreTables, noise: NoiseTables, tree: Tree, batch: Batch, wave: Wave, scratch: Scratch, size: int
) -> None:
    kept = draw_noise(core, noise, batch, wave, size, scratch.no_events)
    if kept and core.num_readings:
        kept = _through_core(core, tree, batch, wave, scratch, kept)
    batch.tallies[KEPT] += count_ones(kept)
    batch.tallies[DISCARDS] += size - count_ones(kept)
    for discarded in range(size * batch.wants_records):
        for word in range(0 if kept >> uint64(discarded) & uint64(1) else batch.row_words):
            batch.rows[row_at(wave, discarded) * batch.row_words + word] = 0
    while kept:
        place, kept = next_of(kept)
        _keep(core, batch, row_at(wave, place), wave.signatures[place])


@part
def _through_core(
    core: CoreTables, tree: Tree, batch: Batch, wave: Wave, scratch: Scratch, places: Places
) -> Places:
    """A shot that leaves the tree walks again before it is simulated, as another may have added its path."""
    kept = uint64(0)
    if len(scratch.shortcut.checks):
        kept, places = take_shortcut(core, scratch.shortcut, tree, batch, wave, places)
    rest = left = places
    while rest:
        place, rest = next_of(rest)
        copy_signature(wave.signatures, place, scratch.before_core, place)
    if not len(scratch.shortcut.checks):
        kept, left = walk(core, tree, batch, wave, places)
    while left:
        place, left = next_of(left)
        copy_signature(scratch.before_core, place, wave.signatures, place)
        survivor, leaves_again = walk(core, tree, batch, wave, bit_if(True, place))
        if leaves_again:
            copy_signature(scratch.before_core, place, wave.signatures, place)
            survivor = bit_if(simulate(core, tree, batch, wave, place, scratch.state), place)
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
    core: CoreTables, noise: NoiseTables, batch: Batch, wave: Wave, rows: NDArray[np.uint32], events: Events
) -> None:
    for first in range(0, len(rows), WAVE_SHOTS):
        size = min(WAVE_SHOTS, len(rows) - first)
        for place in range(size):
            wave.queued[place] = 2 * rows[first + place] + 1
        draw_noise(core, noise, batch, wave, size, events[first:])
