"""Drawing a minibatch's noise into its shots' signatures, and into their rows of records if wanted."""

from typing import Any

from numba import int64
from numpy import uint64

from qecsweep_kernels.hardware.intrinsics import set_bits, unhoisted, use_widest_vectors
from qecsweep_kernels.hardware.jit import inner, part
from qecsweep_kernels.sampler.cpu.draws import Word, is_below, philox
from qecsweep_kernels.sampler.cpu.faults import EventRows, add_poisson_faults
from qecsweep_kernels.sampler.cpu.minibatch import (
    MINIBATCH_SHOTS,
    Minibatch,
    Places,
    add_signature,
    add_to_record,
    bit_if,
    copy_signature,
    draw_in_order,
    row_at,
    shot_at,
)
from qecsweep_kernels.sampler.cpu.vectors import LANES, everywhere, load, store
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.noise import (
    CASES,
    FIRST_CUT,
    FIRST_EFFECT,
    FIRST_GAP,
    SITES,
    NoiseTables,
)
from qecsweep_kernels.sampler.tables.packed import CoreTables
from qecsweep_kernels.sampler.tables.streams import COINS, GAPS
from qecsweep_kernels.shots.bits import Words

_VECTORS = MINIBATCH_SHOTS // LANES


@inner
def draw_noise(
    core: CoreTables, noise: NoiseTables, batch: Batch, mini: Minibatch, events: EventRows, size: int
) -> Places:
    """Returns the shots that pass the filter. `events` may have no rows."""
    use_widest_vectors()
    everyone, faulty = ~uint64(0) >> uint64(64 - size), uint64(0)
    for place in range(uint64(size)):
        copy_signature(core.signatures, 0, mini.signatures, place)
    for place in range(uint64(size)):  # vectorised
        faulty |= bit_if(mini.queued[place] & 1, place)
    num_groups = noise.num_groups if batch.wants_records else noise.num_deciding_groups
    for place in range(uint64(size * batch.wants_records)):
        add_to_record(core, batch, row_at(mini, place), 0)
    for place in range(uint64(size * (num_groups > 0))):
        _add_exclusive_faults(core, noise, batch, mini, place, num_groups)
    for coin in range(0, noise.num_coins if batch.wants_records else noise.num_deciding_coins, 128):
        draw_in_order(batch, mini, everyone, COINS, coin >> 7)
        _add_coins(core, mini, size, coin, noise.num_deciding_coins)
        if batch.wants_records:
            _add_coins_to_columns(core, mini, coin, noise.num_coins)
    if batch.wants_records and noise.num_coins:
        _move_columns_to_rows(batch, mini, size)
    for place in range(uint64(size * (batch.injected_words > 0))):
        _add_injected_faults(core, batch, mini, place)
    passing = everyone & ~add_poisson_faults(core, noise, batch, mini, faulty, events)
    first, last = uint64(core.first_filter_word), uint64(core.first_result_word - 1)  # it has at most two
    for place in set_bits(passing):
        passing ^= bit_if(mini.signatures[place, first] | mini.signatures[place, last] != 0, place)
    return passing


@part
def _add_coins(core: CoreTables, mini: Minibatch, size: int, first: int, num_deciding: int) -> None:
    """The CPU's table of signatures ends with the sums of each four deciding coins."""
    for coin in range(first, min(first + 128, num_deciding), 4):
        sums = len(core.signatures) - 4 * ((num_deciding + 3 & -4) - coin)
        for place in range(uint64(size)):
            tosses = mini.in_order[uint64(coin & 64) + place] >> uint64(coin & 63) & uint64(15)
            add_signature(core, sums + int64(tosses), mini.signatures, place)


@part
def _add_coins_to_columns(core: CoreTables, mini: Minibatch, first: int, num_coins: int) -> None:
    """Half of the shots have each coin, so it pays to go over all of them in vectors."""
    for coin in range(first, min(first + 128, num_coins)):
        for place in range(uint64(MINIBATCH_SHOTS)):
            toss = mini.in_order[uint64(coin & 64) + place] >> uint64(coin & 63) & uint64(1)
            mini.toss_masks[place] = uint64(0) - toss
        effect = 1 + core.num_readings + coin
        for entry in range(uint64(core.record_starts[effect]), uint64(core.record_starts[effect + 1])):
            mask, column = everywhere(core.record_masks[entry]), _VECTORS * int64(core.record_words[entry])
            for vector in range(_VECTORS):
                flips = mask & load(mini.toss_masks, vector)
                store(mini.columns, column + vector, load(mini.columns, column + vector) ^ flips)


@part
def _move_columns_to_rows(batch: Batch, mini: Minibatch, size: int) -> None:
    for word in range(batch.row_words):
        column, flipped = mini.columns[MINIBATCH_SHOTS * word :], uint64(0)
        for place in range(uint64(MINIBATCH_SHOTS)):
            flipped |= column[place]
        if flipped:
            for place in range(uint64(size)):
                batch.rows[uint64(row_at(mini, place) * batch.row_words + word)] ^= column[place]
            for place in range(uint64(MINIBATCH_SHOTS)):
                column[place] = 0


@part
def _add_injected_faults(core: CoreTables, batch: Batch, mini: Minibatch, place: Any) -> None:
    row = row_at(mini, place)
    for word in range(batch.injected_words):
        for bit in set_bits(batch.injected[row * batch.injected_words + word]):
            effect = batch.injected_effects[uint64(64 * word) + bit]
            add_signature(core, effect, mini.signatures, place)
            add_to_record(core, batch, row, effect)


@part
def _add_exclusive_faults(
    core: CoreTables, noise: NoiseTables, batch: Batch, mini: Minibatch, place: Any, num_groups: int
) -> None:
    """Each turn takes two draws: the gap to the next site that fires, and its case."""
    key, shot, number = batch.key, shot_at(batch, mini, place), 0
    block = key, key, key, key
    for index in range(num_groups):
        group, site = noise.groups[index], 0
        while site < group[SITES]:
            if number & 3 == 0:
                block = philox(unhoisted(key), unhoisted(shot), GAPS, number >> 2)
            gap_top, case_top = (block[2], block[3]) if number & 2 else (block[0], block[1])
            gaps = noise.gaps[group[FIRST_GAP] : group[FIRST_GAP] + group[SITES] - site]
            site += _bisect(gaps, gap_top, key, shot, number)
            if site < group[SITES]:
                cuts = noise.case_cuts[group[FIRST_CUT] : group[FIRST_CUT] + group[CASES]]
                case = _bisect(cuts, case_top, key, shot, number + 1)
                effect = noise.case_effects[group[FIRST_EFFECT] + site * group[CASES] + case]
                add_signature(core, effect, mini.signatures, place)
                if batch.wants_records:
                    add_to_record(core, batch, row_at(mini, place), effect)
            site += 1
            number += 2


@inner
def _bisect(cuts: Words, top: Word, key: Word, shot: Word, number: int) -> int:
    """How many of these ascending cuts the draw is not below. Mostly that is all, so the last comes first."""
    low, high, middle = 0, len(cuts), len(cuts) - 1
    while low < high:
        if is_below(cuts[uint64(middle)], top, key, shot, GAPS, number):
            high = middle
        else:
            low = middle + 1
        middle = (low + high) >> 1
    return low
