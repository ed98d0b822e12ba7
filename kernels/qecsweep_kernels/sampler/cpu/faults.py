"""Drawing the Poisson faults of a wave's shots, a fault of each at a time."""

from typing import Any

import numpy as np
from numba import int64
from numpy import uint64
from numpy.typing import NDArray

from qecsweep_kernels.hardware.intrinsics import prefetch, rarely
from qecsweep_kernels.hardware.jit import inner, part, stage
from qecsweep_kernels.sampler.cpu.draws import Word, is_below, top_half
from qecsweep_kernels.sampler.cpu.wave import (
    Places,
    Wave,
    Words,
    add_signature,
    add_to_record,
    bit_if,
    draw_blocks,
    draw_in_order,
    mixed,
    next_of,
    row_at,
    shot_at,
    top_in,
    top_in_order,
)
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.noise import NoiseTables
from qecsweep_kernels.sampler.tables.packed import CoreTables
from qecsweep_kernels.sampler.tables.streams import FAULTS, MEMBERS, SILENT

Events = NDArray[np.int32]

_FAR_FROM = 1 << 15  # buckets: more do not fit the nearer caches


@part
def add_poisson_faults(
    core: CoreTables, noise: NoiseTables, batch: Batch, wave: Wave, faulty: Places, events: Events
) -> Places:
    """Returns the shots that are sure discards, and whose signatures mean nothing."""
    draw_blocks(batch, wave, faulty, FAULTS, 0, wave.first_blocks)
    loud = _with_fault(noise, batch, wave, faulty, 1) if noise.silent_shift else faulty
    fault = 2 if noise.closing_shift else 1
    places = _with_fault(noise, batch, wave, loud, fault)
    while places:
        if fault & 3 == 0:
            draw_blocks(batch, wave, places, FAULTS, fault >> 2, wave.blocks)
        _add_effects(
            core, noise, batch, wave, _pick_effects(noise, batch, wave, places, fault, events), fault
        )
        fault += 1
        places = _with_fault(noise, batch, wave, places, fault)
    if not noise.closing_shift:
        return uint64(0)
    closed = _pick_closing_effects(core, noise, batch, wave, loud, events)
    _add_effects(core, noise, batch, wave, closed, 1)
    if noise.silent_shift:
        _add_silent_faults(core, noise, batch, wave, faulty & ~loud | closed, loud)
    return loud & ~closed


@part
def _add_silent_faults(
    core: CoreTables, noise: NoiseTables, batch: Batch, wave: Wave, places: Places, loud: Places
) -> None:
    draw_blocks(batch, wave, places, FAULTS, SILENT >> 2, wave.first_blocks)
    fault = SILENT
    while places:
        rest, survival = places, noise.silent_survival[uint64(fault - SILENT)]
        while rest:
            place, rest = next_of(rest)
            top, shot = top_in(wave.first_blocks, place, 0), shot_at(batch, wave, place)
            has_more = is_below(survival[loud >> place & uint64(1)], top, batch.key, shot, FAULTS, SILENT)
            places ^= bit_if(not has_more, place)
        fault += 1
        if fault & 3 == 0:
            draw_blocks(batch, wave, places, FAULTS, fault >> 2, wave.blocks)
        rest, blocks = places, wave.blocks if fault > SILENT + 3 else wave.first_blocks
        while rest:
            place, rest = next_of(rest)
            top, shot = top_in(blocks, place, fault), shot_at(batch, wave, place)
            wave.effects[place] = noise.silent_picks[
                _pick(noise.silent_cuts, noise.silent_shift, top, batch.key, shot, fault)
            ]
        _add_effects(core, noise, batch, wave, places, fault)


@inner
def _with_fault(noise: NoiseTables, batch: Batch, wave: Wave, places: Places, fault: int) -> Places:
    """Of shots that have the fault before it."""
    threshold, found = noise.survival[uint64(fault - 1)], uint64(0)
    while places:
        place, places = next_of(places)
        top, shot = top_in(wave.first_blocks, place, 0), shot_at(batch, wave, place)
        found |= bit_if(is_below(threshold, top, batch.key, shot, FAULTS, 0), place)
    return found


@part
def _pick_effects(
    noise: NoiseTables, batch: Batch, wave: Wave, places: Places, fault: int, events: Events
) -> Places:
    """Returns the shots in which the fault acts."""
    blocks = wave.blocks if fault > 3 else wave.first_blocks
    rest = places if len(noise.cuts) > _FAR_FROM else uint64(0)
    while rest:
        place, rest = next_of(rest)
        bucket = int64(top_in(blocks, place, fault) >> uint64(noise.bucket_shift))
        prefetch(noise.cuts, bucket)
        prefetch(noise.picks, 2 * bucket)
    rest = places
    while rest:
        place, rest = next_of(rest)
        shot = shot_at(batch, wave, place)
        pick = _pick(noise.cuts, noise.bucket_shift, top_in(blocks, place, fault), batch.key, shot, fault)
        wave.effects[place] = noise.picks[pick]
        if rarely(len(events)):
            events[place, fault - 1] = noise.pick_events[pick]
        if rarely(noise.has_sites):
            places ^= bit_if(_is_site_taken(noise, noise.pick_events[pick], batch.key, shot, fault), place)
    return places


@part
def _pick_closing_effects(
    core: CoreTables, noise: NoiseTables, batch: Batch, wave: Wave, places: Places, events: Events
) -> Places:
    """Returns the shots that get one."""
    rest, closed = places, uint64(0)
    while rest:
        place, rest = next_of(rest)
        bucket = mixed(wave.signatures, place, core.first_filter_word, core.first_result_word) >> uint64(
            noise.closing_shift
        )
        wave.effects[place], wave.links[place] = (
            noise.closing_starts[bucket],
            noise.closing_starts[bucket + uint64(1)],
        )
    while places:
        place, places = next_of(places)
        start, end = wave.effects[place], wave.links[place]
        last_cut = noise.closing_cuts[uint64(max(end, 1) - 1)] * uint64(start < end)
        top, shot = top_in(wave.first_blocks, place, 1), shot_at(batch, wave, place)
        closed |= bit_if(is_below(last_cut, top, batch.key, shot, FAULTS, 1), place)
    rest = closed
    while rest:
        place, rest = next_of(rest)
        entry, top, shot = (
            uint64(wave.effects[place]),
            top_in(wave.first_blocks, place, 1),
            shot_at(batch, wave, place),
        )
        while not is_below(noise.closing_cuts[entry], top, batch.key, shot, FAULTS, 1):
            entry += uint64(1)
        wave.effects[place] = noise.closing_effects[entry]
        if len(events):
            events[place, 0] = noise.closing_events[entry]
    return closed


@inner
def _add_effects(
    core: CoreTables, noise: NoiseTables, batch: Batch, wave: Wave, places: Places, fault: int
) -> None:
    if rarely(batch.wants_records):
        _add_to_rows(core, noise, batch, wave, places, fault)
    while places:
        place, places = next_of(places)
        add_signature(core, wave.effects[place], wave.signatures, place)


@stage
def _add_to_rows(
    core: CoreTables, noise: NoiseTables, batch: Batch, wave: Wave, places: Places, fault: int
) -> None:
    """A large circuit's tables are far from the cache, so each loop fetches what the next will read."""
    effects = wave.links
    rest = places
    while rest:
        place, rest = next_of(rest)
        effects[place] = (
            noise.member_starts[wave.effects[place]] if noise.has_members else wave.effects[place]
        )
        prefetch(core.signatures, wave.effects[place] * core.signatures.shape[1])
        prefetch(noise.member_cuts, effects[place])
        prefetch(noise.member_effects, effects[place])
    rest, index = places if noise.has_members else uint64(0), uint64(0)
    draw_in_order(batch, wave, rest, MEMBERS, fault >> 2)
    while rest:
        place, rest = next_of(rest)
        member, shot = effects[place], shot_at(batch, wave, place)
        top, index = top_in_order(wave, index, fault), index + uint64(1)
        while not is_below(noise.member_cuts[member], top, batch.key, shot, MEMBERS, fault):
            member += 1
        effects[place] = noise.member_effects[member]
        prefetch(core.record_starts, effects[place])
    rest = places
    while rest:
        place, rest = next_of(rest)
        entry = int64(core.record_starts[effects[place]])
        prefetch(core.record_words, entry)
        prefetch(core.record_masks, entry)
        prefetch(core.record_masks, entry + 8)
    while places:
        place, places = next_of(places)
        add_to_record(core, batch, row_at(wave, place), effects[place])


@inner
def _pick(cuts: Words, shift: int, top: Word, key: Word, shot: Word, fault: int) -> Any:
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
