"""Drawing a shot's faults and coins, into its head or into its row of records."""

from typing import Any

from numpy import uint64
from numpy.typing import NDArray

from qecsweep_kernels.cpu.draws import Word, draw, is_below, philox, word
from qecsweep_kernels.cpu.jit import inner
from qecsweep_kernels.tables.noise import CASES, FIRST_CUT, FIRST_EFFECT, FIRST_GAP, SITES, NoiseTables
from qecsweep_kernels.tables.plan import CoreTables
from qecsweep_kernels.tables.streams import COINS, FAULTS, GAPS, MEMBERS

Words = NDArray[uint64]


@inner
def add_effect(core: CoreTables, effect: int, words: Words, is_row: bool) -> None:
    if is_row:
        for entry in range(core.tail_starts[effect], core.tail_starts[effect + 1]):
            words[core.tail_words[entry]] ^= core.tail_masks[entry]
    else:
        for index in range(len(words)):
            words[index] ^= core.heads[effect, index]


@inner
def add_noise(
    core: CoreTables, noise: NoiseTables, key: Word, shot: Word, words: Words, is_row: bool
) -> None:
    add_effect(core, 0, words, is_row)
    _add_poisson_faults(core, noise, key, shot, words, is_row)
    _add_exclusive_faults(core, noise, key, shot, words, is_row)
    coins = uint64(0)
    for coin in range(noise.num_coins if is_row else noise.num_deciding_coins):
        if coin % 32 == 0:
            coins = word(philox(key, shot, COINS, coin >> 7), coin >> 5)
        if coins >> uint64(coin % 32) & uint64(1):
            add_effect(core, 1 + core.num_levels + coin, words, is_row)


@inner
def _add_poisson_faults(
    core: CoreTables, noise: NoiseTables, key: Word, shot: Word, words: Words, is_row: bool
) -> None:
    block = philox(key, shot, FAULTS, 0)
    count_draw, fault = block[0], 1
    while is_below(noise.survival[fault - 1], count_draw, key, shot, FAULTS, 0):
        if fault & 3 == 0:
            block = philox(key, shot, FAULTS, fault >> 2)
        top = word(block, fault)
        bucket = top >> uint64(noise.bucket_shift)
        effect = noise.picks[bucket, 1 - is_below(noise.cuts[bucket], top, key, shot, FAULTS, fault)]
        if is_row and noise.has_members:
            member = _first_above(
                noise.member_cuts, noise.member_starts[effect], draw(key, shot, MEMBERS, fault)
            )
            effect = noise.member_effects[member]
        add_effect(core, effect, words, is_row)
        fault += 1


@inner
def _add_exclusive_faults(
    core: CoreTables, noise: NoiseTables, key: Word, shot: Word, words: Words, is_row: bool
) -> None:
    number = 0
    for index in range(noise.num_groups if is_row else noise.num_deciding_groups):
        group, site = noise.groups[index], 0
        while site < group[SITES]:
            gap = _bisect(noise.gaps, group[FIRST_GAP], group[SITES] - site, draw(key, shot, GAPS, number))
            site += gap
            if site < group[SITES]:
                case = _bisect(
                    noise.case_cuts, group[FIRST_CUT], group[CASES], draw(key, shot, GAPS, number + 1)
                )
                add_effect(
                    core, noise.case_effects[group[FIRST_EFFECT] + site * group[CASES] + case], words, is_row
                )
            site += 1
            number += 2


@inner
def _first_above(cuts: Words, index: int, value: Word) -> Any:
    while cuts[index] <= value:
        index += 1
    return index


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
