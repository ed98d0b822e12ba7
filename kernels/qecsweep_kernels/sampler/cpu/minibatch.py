"""A minibatch: 64 shots that go through each stage together.

One shot is a chain of dependent loads and unpredictable branches. A loop that takes one step of each of many
shots keeps several in flight. The shots that go on are the bits of a word, which costs neither a branch nor a
store whose address must be waited for.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from qecsweep_kernels.hardware.intrinsics import rarely, set_bits, use_widest_vectors
from qecsweep_kernels.hardware.jit import inner, stage
from qecsweep_kernels.sampler.cpu.draws import HALF, is_below, philox_words
from qecsweep_kernels.sampler.cpu.vectors import load, store
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.closing import MIXER
from qecsweep_kernels.sampler.tables.packed import CoreTables
from qecsweep_kernels.shots.bits import Words

Places = Any  # a uint64 with a bit for each shot

MINIBATCH_SHOTS = 64


class Minibatch(NamedTuple):
    """Arrays are by a shot's place in it. Places are unsigned, which spares a check at each use."""

    queued: NDArray[np.int64]  # 2 * row, plus 1 for a shot with Poisson faults
    signatures: Words  # padded to whole vectors, as the table of signatures is
    blocks: Words  # the latest Philox block
    first_blocks: Words  # of the faults' stream
    effects: NDArray[np.int64]  # the next to be added
    links: NDArray[np.int64]  # into the branch cache
    left_at: NDArray[np.int64]  # the reading at which the shot has left the cache
    toss_masks: Words  # all ones where the coin at hand is 1
    in_order: Words  # see `draw_in_order`
    columns: Words  # [word of a row][place], flat, and zeros between uses


@inner
def bit_if(condition: Any, place: Any) -> Places:
    return uint64(condition) << place


@inner
def row_at(mini: Minibatch, place: Any) -> Any:
    return mini.queued[place] >> 1


@inner
def shot_at(batch: Batch, mini: Minibatch, place: Any) -> Any:
    return uint64(batch.first_shot + row_at(mini, place))


def sums_of_four(rows: Words) -> Words:
    """For each four rows, the XORs of their 16 subsets."""
    fours = np.pad(rows, ((0, -len(rows) % 4), (0, 0))).reshape(-1, 4, rows.shape[1])
    sums = np.zeros((len(fours), 16, rows.shape[1]), uint64)
    for bit in range(4):
        sums[:, 1 << bit : 2 << bit] = sums[:, : 1 << bit] ^ fours[:, bit, None]
    return sums.reshape(-1, rows.shape[1])


@inner
def draw_in_order(batch: Batch, mini: Minibatch, places: Places, stream: int, number: int) -> None:
    """The n-th of the places gets its block's halves in `in_order`, at n and at MINIBATCH_SHOTS + n."""
    drawn, high, count = mini.in_order, uint64(MINIBATCH_SHOTS), uint64(0)
    if places == ~uint64(0):
        places, count = uint64(0), high
        for place in range(high):  # vectorised
            drawn[place] = shot_at(batch, mini, place)
    for place in set_bits(places):
        drawn[count], count = shot_at(batch, mini, place), count + uint64(1)
    for index in range(count + uint64(7) & ~uint64(7)):  # vectorised, with no remainder
        drawn[index], drawn[high + index] = philox_words(batch.key, drawn[index], stream, number)


@stage
def draw_blocks(
    batch: Batch, mini: Minibatch, places: Places, stream: int, number: int, blocks: Words
) -> None:
    use_widest_vectors()
    draw_in_order(batch, mini, places, stream, number)
    for index, place in enumerate(set_bits(places)):
        blocks[place, 0], blocks[place, 1] = (
            mini.in_order[uint64(index)],
            mini.in_order[uint64(MINIBATCH_SHOTS + index)],
        )


@inner
def top_in_order(mini: Minibatch, index: Any, number: int) -> Any:
    """After `draw_in_order`."""
    pair = mini.in_order[uint64(MINIBATCH_SHOTS * (number >> 1 & 1)) + index]
    return uint64(uint32(pair >> HALF * uint64(number & 1)))


@inner
def top_in(blocks: Words, place: Any, number: int) -> Any:
    return uint64(uint32(blocks[place, uint64(number >> 1 & 1)] >> HALF * uint64(number & 1)))


@inner
def draws_below(
    cut: Any, batch: Batch, mini: Minibatch, blocks: Words, place: Any, stream: int, number: int
) -> Any:
    """Whether the shot's draw of this number, whose block is among `blocks`, is below the cut."""
    return is_below(
        cut, top_in(blocks, place, number), batch.key, shot_at(batch, mini, place), stream, number
    )


@inner
def add_signature(core: CoreTables, effect: int, signatures: Words, place: Any) -> None:
    vectors = signatures.shape[1] >> 3
    own, other = np.int64(place) * vectors, effect * vectors
    store(signatures, own, load(signatures, own) ^ load(core.signatures, other))
    if rarely(vectors > 1):
        for i in range(1, vectors):
            store(signatures, own + i, load(signatures, own + i) ^ load(core.signatures, other + i))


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
    words, starts = batch.rows[row * batch.row_words :], core.record_starts
    for entry in range(uint64(starts[uint64(effect)]), uint64(starts[uint64(effect + 1)])):
        words[uint32(core.record_words[entry])] ^= core.record_masks[entry]


@inner
def mixed(signatures: Words, place: Any, first: int, end: int) -> Any:
    """A hash of these words of the signature, as in tables/closing.py."""
    result = signatures[place, uint64(first)] * uint64(MIXER)
    for index in range(uint64(first + 1), uint64(end)):
        result = (result ^ result >> uint64(29) ^ signatures[place, index]) * uint64(MIXER)
    return result
