"""Drawing the Poisson faults of a minibatch's shots, a fault of each at a time."""

from typing import Any

import numpy as np
from numba import int64
from numpy import uint64
from numpy.typing import NDArray

from qecsweep_kernels.hardware.intrinsics import prefetch, rarely, set_bits
from qecsweep_kernels.hardware.jit import inner, part, stage
from qecsweep_kernels.sampler.cpu.draws import Word, is_below, top_half
from qecsweep_kernels.sampler.cpu.minibatch import (
    Minibatch,
    Places,
    add_signature,
    add_to_record,
    bit_if,
    draw_blocks,
    draw_in_order,
    draws_below,
    mixed,
    row_at,
    shot_at,
    top_in,
    top_in_order,
)
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.noise import NoiseTables
from qecsweep_kernels.sampler.tables.packed import CoreTables
from qecsweep_kernels.sampler.tables.streams import FAULTS, MEMBERS, SILENT
from qecsweep_kernels.shots.bits import Words

EventRows = NDArray[np.int32]

_FAR_FROM = 1 << 15  # buckets: more do not fit the nearer caches


@part
def add_poisson_faults(
    core: CoreTables, noise: NoiseTables, batch: Batch, mini: Minibatch, faulty: Places, events: EventRows
) -> Places:
    """Returns the shots that are sure discards, and whose signatures mean nothing.

    First come the loud faults, then the one that closes them, and last the silent ones.
    """
    draw_blocks(batch, mini, faulty, FAULTS, 0, mini.first_blocks)
    loud = _with_fault(noise, batch, mini, faulty, 1) if noise.silent_shift else faulty
    fault = 2 if noise.closing_shift else 1
    places = _with_fault(noise, batch, mini, loud, fault)
    while places:
        if fault & 3 == 0:
            draw_blocks(batch, mini, places, FAULTS, fault >> 2, mini.blocks)
        acting = _pick_effects(noise, batch, mini, places, fault, events)
        _add_effects(core, noise, batch, mini, acting, fault)
        fault += 1
        places = _with_fault(noise, batch, mini, places, fault)
    if not noise.closing_shift:
        return uint64(0)
    closed = _pick_closing_effects(core, noise, batch, mini, loud, events)
    _add_effects(core, noise, batch, mini, closed, 1)
    if noise.silent_shift:
        _add_silent_faults(core, noise, batch, mini, faulty & ~loud | closed, loud)
    return loud & ~closed


@part
def _add_silent_faults(
    core: CoreTables, noise: NoiseTables, batch: Batch, mini: Minibatch, places: Places, loud: Places
) -> None:
    draw_blocks(batch, mini, places, FAULTS, SILENT >> 2, mini.first_blocks)
    fault = SILENT
    while places:
        survival = noise.silent_survival[uint64(fault - SILENT)]
        for place in set_bits(places):
            cut = survival[loud >> place & uint64(1)]
            places ^= bit_if(
                not draws_below(cut, batch, mini, mini.first_blocks, place, FAULTS, SILENT), place
            )
        fault += 1
        if fault & 3 == 0:
            draw_blocks(batch, mini, places, FAULTS, fault >> 2, mini.blocks)
        blocks = mini.blocks if fault > SILENT + 3 else mini.first_blocks
        for place in set_bits(places):
            top, shot = top_in(blocks, place, fault), shot_at(batch, mini, place)
            pick = _pick(noise.silent_cuts, noise.silent_shift, top, batch.key, shot, fault)
            mini.effects[place] = noise.silent_picks[pick]
        _add_effects(core, noise, batch, mini, places, fault)


@inner
def _with_fault(noise: NoiseTables, batch: Batch, mini: Minibatch, places: Places, fault: int) -> Places:
    """Of shots that have the fault before it."""
    cut, found = noise.survival[uint64(fault - 1)], uint64(0)
    for place in set_bits(places):
        found |= bit_if(draws_below(cut, batch, mini, mini.first_blocks, place, FAULTS, 0), place)
    return found


@part
def _pick_effects(
    noise: NoiseTables, batch: Batch, mini: Minibatch, places: Places, fault: int, events: EventRows
) -> Places:
    """Returns the shots in which the fault acts."""
    blocks = mini.blocks if fault > 3 else mini.first_blocks
    for place in set_bits(places if len(noise.cuts) > _FAR_FROM else uint64(0)):
        bucket = int64(top_in(blocks, place, fault) >> uint64(noise.bucket_shift))
        prefetch(noise.cuts, bucket)
        prefetch(noise.picks, 2 * bucket)
    for place in set_bits(places):
        shot = shot_at(batch, mini, place)
        pick = _pick(noise.cuts, noise.bucket_shift, top_in(blocks, place, fault), batch.key, shot, fault)
        mini.effects[place] = noise.picks[pick]
        if rarely(len(events)):
            events[place, fault - 1] = noise.pick_events[pick]
        if rarely(noise.has_sites):
            places ^= bit_if(_is_site_taken(noise, noise.pick_events[pick], batch.key, shot, fault), place)
    return places


@part
def _pick_closing_effects(
    core: CoreTables, noise: NoiseTables, batch: Batch, mini: Minibatch, places: Places, events: EventRows
) -> Places:
    """Returns the shots that get one. Most do not, which the last cut of their bucket shows at once."""
    starts, ends, closed = mini.effects, mini.links, uint64(0)  # both are free here
    for place in set_bits(places):
        filter_hash = mixed(mini.signatures, place, core.first_filter_word, core.first_result_word)
        bucket = filter_hash >> uint64(noise.closing_shift)
        starts[place], ends[place] = noise.closing_starts[bucket], noise.closing_starts[bucket + uint64(1)]
    for place in set_bits(places):
        last_cut = noise.closing_cuts[uint64(max(ends[place], 1) - 1)] * uint64(starts[place] < ends[place])
        closed |= bit_if(draws_below(last_cut, batch, mini, mini.first_blocks, place, FAULTS, 1), place)
    for place in set_bits(closed):
        entry = uint64(starts[place])
        while not draws_below(noise.closing_cuts[entry], batch, mini, mini.first_blocks, place, FAULTS, 1):
            entry += uint64(1)
        mini.effects[place] = noise.closing_effects[entry]
        if len(events):
            events[place, 0] = noise.closing_events[entry]
    return closed


@inner
def _add_effects(
    core: CoreTables, noise: NoiseTables, batch: Batch, mini: Minibatch, places: Places, fault: int
) -> None:
    if rarely(batch.wants_records):
        _add_to_rows(core, noise, batch, mini, places, fault)
    for place in set_bits(places):
        add_signature(core, mini.effects[place], mini.signatures, place)


@stage
def _add_to_rows(
    core: CoreTables, noise: NoiseTables, batch: Batch, mini: Minibatch, places: Places, fault: int
) -> None:
    """A large circuit's tables are far from the cache, so each loop fetches what the next will read."""
    effects = mini.links  # it is free here
    for place in set_bits(places):
        family = mini.effects[place]
        effects[place] = noise.member_starts[family] if noise.has_members else family
        prefetch(core.signatures, family * core.signatures.shape[1])
        prefetch(noise.member_cuts, effects[place])
        prefetch(noise.member_effects, effects[place])
    with_members = places if noise.has_members else uint64(0)
    draw_in_order(batch, mini, with_members, MEMBERS, fault >> 2)
    for index, place in enumerate(set_bits(with_members)):
        member, top, shot = (
            effects[place],
            top_in_order(mini, uint64(index), fault),
            shot_at(batch, mini, place),
        )
        while not is_below(noise.member_cuts[member], top, batch.key, shot, MEMBERS, fault):
            member += 1
        effects[place] = noise.member_effects[member]
        prefetch(core.record_starts, effects[place])
    for place in set_bits(places):
        entry = int64(core.record_starts[effects[place]])
        prefetch(core.record_words, entry)
        prefetch(core.record_masks, entry)
        prefetch(core.record_masks, entry + 8)
    for place in set_bits(places):
        add_to_record(core, batch, row_at(mini, place), effects[place])


@inner
def _pick(cuts: Words, shift: int, top: Word, key: Word, shot: Word, fault: int) -> Any:
    """The index among an alias table's picks."""
    bucket = top >> uint64(shift)
    return bucket, uint64(not is_below(cuts[bucket], top, key, shot, FAULTS, fault))


@inner
def _is_site_taken(noise: NoiseTables, event: int, key: Word, shot: Word, fault: int) -> bool:
    """By an earlier fault of the shot. Their picks are drawn again."""
    for earlier in range(1, fault if noise.event_sites[event] else 0):
        top = top_half(key, shot, FAULTS, earlier)
        pick = _pick(noise.cuts, noise.bucket_shift, top, key, shot, earlier)
        if noise.event_sites[noise.pick_events[pick]] == noise.event_sites[event]:
            return True
    return False
