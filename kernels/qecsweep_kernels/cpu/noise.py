"""Drawing a shot's faults and coins into its head, and into its row of records if one is given."""

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from qecsweep_kernels.cpu.draws import Word, draw, is_below, philox, word
from qecsweep_kernels.cpu.jit import inner
from qecsweep_kernels.cpu.lanes import count_ones
from qecsweep_kernels.tables.closing import MIXER
from qecsweep_kernels.tables.noise import CASES, FIRST_CUT, FIRST_EFFECT, FIRST_GAP, SITES, NoiseTables
from qecsweep_kernels.tables.plan import CoreTables
from qecsweep_kernels.tables.streams import COINS, FAULTS, GAPS, MEMBERS

Words = NDArray[uint64]
Events = NDArray[np.int32]


@inner
def add_head(core: CoreTables, effect: int, head: Words, first_word: int) -> None:
    for index in range(uint64(first_word), uint64(len(head))):
        head[index] ^= core.heads[uint64(effect), index]


@inner
def add_tail(core: CoreTables, effect: int, row: Words) -> None:
    for entry in range(core.tail_starts[effect], core.tail_starts[effect + 1]):
        row[uint64(core.tail_words[uint64(entry)])] ^= core.tail_masks[uint64(entry)]


@inner
def mixed(head: Words, first: int, end: int) -> Word:
    result = uint64(0)
    for index in range(uint64(first), uint64(end)):
        result = (result ^ result >> uint64(29) ^ head[index]) * uint64(MIXER)
    return result


@inner
def draw_noise(
    core: CoreTables,
    noise: NoiseTables,
    key: Word,
    shot: Word,
    is_faulty: bool,
    head: Words,
    row: Words,
    events: Events | None,
) -> bool:
    """Whether the shot passes the filter. `row` may be empty. `events` receives the Poisson faults."""
    for index in range(len(head)):
        head[index] = core.heads[0, index]
    if len(row):
        add_tail(core, 0, row)
    _add_exclusive_faults(core, noise, key, shot, head, row)
    num_coins = noise.num_coins if len(row) else noise.num_deciding_coins
    for first in range(0, num_coins, 32):
        coins = word(philox(key, shot, COINS, first >> 7), first >> 5) & uint64(
            (1 << min(32, num_coins - first)) - 1
        )
        while coins:
            _add(core, 1 + core.num_levels + first + count_ones(~coins & coins - uint64(1)), head, row)
            coins &= coins - uint64(1)
    if is_faulty and not _add_poisson_faults(core, noise, key, shot, head, row, events):
        return False
    flipped = uint64(0)
    for index in range(uint64(core.first_filter_word), uint64(core.first_result_word)):
        flipped |= head[index]
    return bool(flipped == 0)


@inner
def _add(core: CoreTables, effect: int, head: Words, row: Words) -> None:
    add_head(core, effect, head, 0)
    if len(row):
        add_tail(core, effect, row)


@inner
def _add_poisson_faults(
    core: CoreTables,
    noise: NoiseTables,
    key: Word,
    shot: Word,
    head: Words,
    row: Words,
    events: Events | None,
) -> bool:
    """False if the closing fault leaves the filter flipped."""
    first_block = block = philox(key, shot, FAULTS, 0)
    fault = 2 if noise.closing_shift else 1
    while is_below(noise.survival[fault - 1], first_block[0], key, shot, FAULTS, 0):
        if fault & 3 == 0:
            block = philox(key, shot, FAULTS, fault >> 2)
        pick = _pick(noise, word(block, fault), key, shot, fault)
        if events is not None:
            events[fault - 1] = noise.pick_events[pick]
        if not (noise.has_sites and _is_site_taken(noise, noise.pick_events[pick], key, shot, fault)):
            effect = noise.picks[pick]
            _add(core, _member(noise, effect, key, shot, fault) if len(row) else effect, head, row)
        fault += 1
    if not noise.closing_shift:
        return True
    bucket = mixed(head, core.first_filter_word, core.first_result_word) >> uint64(noise.closing_shift)
    for entry in range(noise.closing_starts[bucket], noise.closing_starts[bucket + uint64(1)]):
        if is_below(noise.closing_cuts[entry], first_block[1], key, shot, FAULTS, 1):
            if events is not None:
                events[0] = noise.closing_events[entry]
            effect = noise.closing_effects[entry]
            _add(core, _member(noise, effect, key, shot, 1) if len(row) else effect, head, row)
            return True
    return False


@inner
def _pick(noise: NoiseTables, top: Word, key: Word, shot: Word, fault: int) -> Any:
    bucket = top >> uint64(noise.bucket_shift)
    return bucket, uint64(not is_below(noise.cuts[bucket], top, key, shot, FAULTS, fault))


@inner
def _is_site_taken(noise: NoiseTables, event: int, key: Word, shot: Word, fault: int) -> bool:
    """By an earlier fault of the shot. Their picks are drawn again."""
    for earlier in range(1, fault if noise.event_sites[event] else 0):
        pick = _pick(noise, word(philox(key, shot, FAULTS, earlier >> 2), earlier), key, shot, earlier)
        if noise.event_sites[noise.pick_events[pick]] == noise.event_sites[event]:
            return True
    return False


@inner
def _member(noise: NoiseTables, effect: int, key: Word, shot: Word, fault: int) -> Any:
    if not noise.has_members:
        return effect
    member, value = np.int64(noise.member_starts[effect]), draw(key, shot, MEMBERS, fault)
    while noise.member_cuts[member] <= value:
        member += 1
    return noise.member_effects[member]


@inner
def _add_exclusive_faults(
    core: CoreTables, noise: NoiseTables, key: Word, shot: Word, head: Words, row: Words
) -> None:
    number = 0
    for index in range(noise.num_groups if len(row) else noise.num_deciding_groups):
        group, site = noise.groups[index], 0
        while site < group[SITES]:
            site += _bisect(noise.gaps, group[FIRST_GAP], group[SITES] - site, draw(key, shot, GAPS, number))
            if site < group[SITES]:
                case = _bisect(
                    noise.case_cuts, group[FIRST_CUT], group[CASES], draw(key, shot, GAPS, number + 1)
                )
                _add(core, noise.case_effects[group[FIRST_EFFECT] + site * group[CASES] + case], head, row)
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
