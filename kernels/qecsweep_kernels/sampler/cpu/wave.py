"""A wave: 64 shots that go through each stage together.

One shot is a chain of dependent loads and unpredictable branches. A loop that takes one step of each of many
shots keeps several in flight. The shots that go on are the bits of a word, which costs neither a branch nor a
store whose address must be waited for.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from qecsweep_kernels.hardware.intrinsics import count_ones, lowest_bit, rarely, use_widest_vectors
from qecsweep_kernels.hardware.jit import inner, stage
from qecsweep_kernels.sampler.cpu.draws import HALF, philox
from qecsweep_kernels.sampler.cpu.lanes import load, store
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.closing import MIXER
from qecsweep_kernels.sampler.tables.packed import CoreTables

Words = NDArray[uint64]

Places = Any  # a uint64 with a bit for each shot

WAVE_SHOTS = 64


class Wave(NamedTuple):
    """Arrays are by a shot's place in the wave. Places are unsigned, which spares a check at each use."""

    queued: NDArray[np.int64]  # 2 * row, plus 1 for a shot with Poisson faults
    signatures: Words  # padded to whole vectors, as the table of signatures is
    blocks: Words  # the latest Philox block
    first_blocks: Words  # of the faults' stream
    effects: NDArray[np.int64]  # the next to be added
    links: NDArray[np.int64]  # into the branch cache
    left_at: NDArray[np.int64]  # the reading at which the shot has left the cache
    toss_masks: Words  # all ones where the coin at hand is 1
    spare: Words  # two for each place
    columns: Words  # [word of a row][place], flat, and zeros between uses


@inner
def next_of(places: Places) -> tuple[Any, Places]:
    """The lowest place, and the others."""
    return lowest_bit(places), places & places - uint64(1)


@inner
def bit_if(condition: Any, place: Any) -> Places:
    return uint64(condition) << place


@inner
def row_at(wave: Wave, place: Any) -> Any:
    return wave.queued[place] >> 1


@inner
def shot_at(batch: Batch, wave: Wave, place: Any) -> Any:
    return uint64(batch.first_shot + row_at(wave, place))


def sums_of_four(rows: Words) -> Words:
    """For each four rows, the XORs of their 16 subsets."""
    fours = np.pad(rows, ((0, -len(rows) % 4), (0, 0))).reshape(-1, 4, rows.shape[1])
    sums = np.zeros((len(fours), 16, rows.shape[1]), uint64)
    for bit in range(4):
        sums[:, 1 << bit : 2 << bit] = sums[:, : 1 << bit] ^ fours[:, bit, None]
    return sums.reshape(-1, rows.shape[1])


@inner
def draw_in_order(batch: Batch, wave: Wave, places: Places, stream: int, number: int) -> None:
    """The n-th of the places gets its block's halves in `spare`, at n and at WAVE_SHOTS + n."""
    spare, high, count = wave.spare, uint64(WAVE_SHOTS), uint64(0)
    if places == ~uint64(0):
        places, count = uint64(0), high
        for place in range(high):  # vectorised
            spare[place] = shot_at(batch, wave, place)
    while places:
        place, places = next_of(places)
        spare[count], count = shot_at(batch, wave, place), count + uint64(1)
    for index in range(count + uint64(7) & ~uint64(7)):  # vectorised, with no remainder
        words = philox(batch.key, spare[index], stream, number)
        spare[index], spare[high + index] = words[0] | words[1] << HALF, words[2] | words[3] << HALF


@stage
def draw_blocks(batch: Batch, wave: Wave, places: Places, stream: int, number: int, blocks: Words) -> None:
    use_widest_vectors()
    draw_in_order(batch, wave, places, stream, number)
    for index in range(uint64(count_ones(places))):
        place, places = next_of(places)
        blocks[place, 0], blocks[place, 1] = wave.spare[index], wave.spare[uint64(WAVE_SHOTS) + index]


@inner
def top_in_order(wave: Wave, index: Any, number: int) -> Any:
    """After `draw_in_order`."""
    return uint64(
        uint32(wave.spare[uint64(WAVE_SHOTS * (number >> 1 & 1)) + index] >> HALF * uint64(number & 1))
    )


@inner
def top_in(blocks: Words, place: Any, number: int) -> Any:
    return uint64(uint32(blocks[place, uint64(number >> 1 & 1)] >> HALF * uint64(number & 1)))


@inner
def add_signature(core: CoreTables, effect: int, signatures: Words, place: Any) -> None:
    vectors = signatures.shape[1] >> 3
    own, other = np.int64(place) * vectors, effect * vectors
    store(signatures, own, load(signatures, own) ^ load(core.signatures, other))
    if rarely(vectors > 1):
        for vector in range(1, vectors):
            store(
                signatures,
                own + vector,
                load(signatures, own + vector) ^ load(core.signatures, other + vector),
            )


@inner
def copy_signature(sources: Words, source: Any, signatures: Words, place: Any) -> None:
    vectors = signatures.shape[1] >> 3
    own, other = np.int64(place) * vectors, np.int64(source) * vectors
    store(signatures, own, load(sources, other))
    if rarely(vectors > 1):
        for vector in range(1, vectors):
            store(signatures, own + vector, load(sources, other + vector))


@inner
def add_to_record(core: CoreTables, batch: Batch, row: int, effect: int) -> None:
    words = batch.rows[row * batch.row_words :]
    for entry in range(
        uint64(core.record_starts[uint64(effect)]), uint64(core.record_starts[uint64(effect + 1)])
    ):
        words[uint32(core.record_words[entry])] ^= core.record_masks[entry]


@inner
def mixed(signatures: Words, place: Any, first: int, end: int) -> Any:
    result = signatures[place, uint64(first)] * uint64(MIXER)
    for index in range(uint64(first + 1), uint64(end)):
        result = (result ^ result >> uint64(29) ^ signatures[place, index]) * uint64(MIXER)
    return result
