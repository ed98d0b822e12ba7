"""Drawing the faults and coins of a wave's shots into their heads, and their rows of records if wanted."""

from typing import Any

import numpy as np
from numba import int64
from numpy import uint64
from numpy.typing import NDArray

from qecsweep_kernels.cpu.draws import Word, draw, is_below, top_half
from qecsweep_kernels.cpu.jit import inner, part, stage
from qecsweep_kernels.cpu.lanes import count_ones
from qecsweep_kernels.cpu.wave import Wave, Words, add_head, copy_head, draw_blocks, row_at, shot_at, top_in
from qecsweep_kernels.tables.batch import Batch
from qecsweep_kernels.tables.closing import MIXER
from qecsweep_kernels.tables.noise import CASES, FIRST_CUT, FIRST_EFFECT, FIRST_GAP, SITES, NoiseTables
from qecsweep_kernels.tables.plan import CoreTables
from qecsweep_kernels.tables.streams import COINS, FAULTS, GAPS, MEMBERS

Events = NDArray[np.int32]


@stage
def draw_noise(
    core: CoreTables, noise: NoiseTables, batch: Batch, wave: Wave, size: int, events: Events
) -> Any:
    """Lists the shots that pass the filter as active, and returns how many. `events` may have no rows."""
    num_faulty = uint64(0)
    for place in range(uint64(size)):
        copy_head(core.heads, 0, wave.heads, place)
        wave.faulty[num_faulty] = wave.active[place] = place
        num_faulty += uint64(wave.tickets[place] & 1)
    for place in wave.active[: size * batch.wants_records]:
        add_tail(core, batch, row_at(wave, place), 0)
    num_groups = noise.num_groups if batch.wants_records else noise.num_deciding_groups
    for place in wave.active[: size * (num_groups > 0)]:
        _add_exclusive_faults(core, noise, batch, wave, place, num_groups)
    _add_coins(core, noise, batch, wave, wave.active[:size])
    draw_blocks(batch, wave, wave.faulty[:num_faulty], FAULTS, 0, wave.first_blocks)
    _add_poisson_faults(core, noise, batch, wave, wave.faulty[:num_faulty], events)
    if noise.closing_shift:
        _add_closing_faults(core, noise, batch, wave, wave.faulty[:num_faulty], events)
    passing, first, last = uint64(0), uint64(core.first_filter_word), uint64(core.first_result_word - 1)
    for place in range(uint64(size)):
        wave.active[passing] = place
        passing += uint64(wave.heads[place, first] | wave.heads[place, last] == 0)
    return int64(passing)


@inner
def add_tail(core: CoreTables, batch: Batch, row: int, effect: int) -> None:
    for entry in range(core.tail_starts[effect], core.tail_starts[effect + 1]):
        batch.rows[uint64(row * batch.row_words + core.tail_words[uint64(entry)])] ^= core.tail_masks[
            uint64(entry)
        ]


@inner
def mixed(heads: Words, place: Any, first: int, end: int) -> Word:
    result = uint64(0)
    for index in range(uint64(first), uint64(end)):
        result = (result ^ result >> uint64(29) ^ heads[place, index]) * uint64(MIXER)
    return result


@inner
def _add(core: CoreTables, batch: Batch, wave: Wave, place: Any, effect: int) -> None:
    add_head(core, effect, wave.heads, place)
    if batch.wants_records:
        add_tail(core, batch, row_at(wave, place), effect)


@part
def _add_coins(core: CoreTables, noise: NoiseTables, batch: Batch, wave: Wave, places: Words) -> None:
    num_coins = noise.num_coins if batch.wants_records else noise.num_deciding_coins
    for first in range(0, num_coins, 32):
        if first & 127 == 0:
            draw_blocks(batch, wave, places, COINS, first >> 7, wave.blocks)
        for place in places:
            coins = top_in(wave.blocks, place, first >> 5) & uint64((1 << min(32, num_coins - first)) - 1)
            while coins:
                _add(
                    core,
                    batch,
                    wave,
                    place,
                    1 + core.num_levels + first + count_ones(~coins & coins - uint64(1)),
                )
                coins &= coins - uint64(1)


@inner
def _has_fault(noise: NoiseTables, batch: Batch, wave: Wave, place: Any, fault: int) -> Any:
    top, shot = top_in(wave.first_blocks, place, 0), shot_at(batch, wave, place)
    return is_below(noise.survival[uint64(fault - 1)], top, batch.key, shot, FAULTS, 0)


@part
def _add_poisson_faults(
    core: CoreTables, noise: NoiseTables, batch: Batch, wave: Wave, places: Words, events: Events
) -> None:
    fault = 2 if noise.closing_shift else 1
    while len(places):
        count = uint64(0)
        for place in places:
            wave.active[count] = place
            count += uint64(_has_fault(noise, batch, wave, place, fault))
        places, blocks = wave.active[:count], wave.blocks if fault > 3 else wave.first_blocks
        if fault & 3 == 0:
            draw_blocks(batch, wave, places, FAULTS, fault >> 2, blocks)
        for place in places:
            shot = shot_at(batch, wave, place)
            pick = _pick(noise, top_in(blocks, place, fault), batch.key, shot, fault)
            if len(events):
                events[place, fault - 1] = noise.pick_events[pick]
            if not (
                noise.has_sites and _is_site_taken(noise, noise.pick_events[pick], batch.key, shot, fault)
            ):
                _add(core, batch, wave, place, _member(noise, batch, noise.picks[pick], shot, fault))
        fault += 1


@part
def _add_closing_faults(
    core: CoreTables, noise: NoiseTables, batch: Batch, wave: Wave, places: Words, events: Events
) -> None:
    """A shot that gets none is left with its filter flipped."""
    count, first_word = uint64(0), uint64(core.first_filter_word)
    lone_cut = noise.lone_cut if batch.keeps_clean and not len(events) else ~uint64(0)
    for place in places:
        bucket = mixed(wave.heads, place, core.first_filter_word, core.first_result_word) >> uint64(
            noise.closing_shift
        )
        start, end = noise.closing_starts[bucket], noise.closing_starts[bucket + uint64(1)]
        cut = noise.closing_cuts[uint64(max(end, 1) - 1)] * uint64(start < end)
        cut = min(cut, lone_cut | -uint64(_has_fault(noise, batch, wave, place, 2)))
        closes = is_below(
            cut, top_in(wave.first_blocks, place, 1), batch.key, shot_at(batch, wave, place), FAULTS, 1
        )
        wave.heads[place, first_word] |= uint64(not closes)
        wave.links[place], wave.active[count] = start, place
        count += uint64(closes)
    for place in wave.active[:count]:
        entry, top, shot = (
            uint64(wave.links[place]),
            top_in(wave.first_blocks, place, 1),
            shot_at(batch, wave, place),
        )
        while not is_below(noise.closing_cuts[entry], top, batch.key, shot, FAULTS, 1):
            entry += uint64(1)
        if len(events):
            events[place, 0] = noise.closing_events[entry]
        _add(core, batch, wave, place, _member(noise, batch, noise.closing_effects[entry], shot, 1))


@inner
def _pick(noise: NoiseTables, top: Word, key: Word, shot: Word, fault: int) -> Any:
    bucket = top >> uint64(noise.bucket_shift)
    return bucket, uint64(not is_below(noise.cuts[bucket], top, key, shot, FAULTS, fault))


@inner
def _is_site_taken(noise: NoiseTables, event: int, key: Word, shot: Word, fault: int) -> bool:
    """By an earlier fault of the shot. Their picks are drawn again."""
    for earlier in range(1, fault if noise.event_sites[event] else 0):
        pick = _pick(noise, top_half(key, shot, FAULTS, earlier), key, shot, earlier)
        if noise.event_sites[noise.pick_events[pick]] == noise.event_sites[event]:
            return True
    return False


@inner
def _member(noise: NoiseTables, batch: Batch, effect: int, shot: Word, fault: int) -> Any:
    if not (batch.wants_records and noise.has_members):
        return effect
    member, top = np.int64(noise.member_starts[effect]), top_half(batch.key, shot, MEMBERS, fault)
    while not is_below(noise.member_cuts[member], top, batch.key, shot, MEMBERS, fault):
        member += 1
    return noise.member_effects[member]


@part
def _add_exclusive_faults(
    core: CoreTables, noise: NoiseTables, batch: Batch, wave: Wave, place: Any, num_groups: int
) -> None:
    key, shot, number = batch.key, shot_at(batch, wave, place), 0
    for index in range(num_groups):
        group, site = noise.groups[index], 0
        while site < group[SITES]:
            site += _bisect(noise.gaps, group[FIRST_GAP], group[SITES] - site, draw(key, shot, GAPS, number))
            if site < group[SITES]:
                case = _bisect(
                    noise.case_cuts, group[FIRST_CUT], group[CASES], draw(key, shot, GAPS, number + 1)
                )
                _add(
                    core,
                    batch,
                    wave,
                    place,
                    noise.case_effects[group[FIRST_EFFECT] + site * group[CASES] + case],
                )
            site += 1
            number += 2


@inner
def _bisect(cuts: Words, first: int, count: int, value: Word) -> int:
    """How many of these ascending cuts the value is not below."""
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if cuts[first + middle] <= value:
            low = middle + 1
        else:
            high = middle
    return low
