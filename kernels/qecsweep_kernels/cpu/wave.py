"""A wave: shots that go through each stage together.

One shot is a chain of dependent loads and unpredictable branches. A loop that takes one step of each of many
shots, and drops those that are done by arithmetic, keeps several in flight and has no branch to mispredict.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from qecsweep_kernels.cpu.draws import HALF, philox
from qecsweep_kernels.cpu.jit import inner, stage
from qecsweep_kernels.cpu.lanes import load, store
from qecsweep_kernels.tables.batch import Batch
from qecsweep_kernels.tables.plan import CoreTables

Words = NDArray[uint64]

WAVE_SHOTS = 128


class Wave(NamedTuple):
    """Arrays are by a shot's place in the wave. Places are unsigned, which spares a check at each use."""

    tickets: NDArray[np.int64]  # 2 * row, plus 1 for a shot with Poisson faults
    heads: Words  # padded to whole vectors, as the table of heads is
    blocks: Words  # the latest Philox block
    first_blocks: Words  # of the faults' stream
    links: NDArray[np.int64]  # into the branch cache
    left_at: NDArray[np.int64]  # the level at which the shot has left the cache, or -1
    active: Words  # places, as the next is too
    faulty: Words
    spare: Words  # two for each place


@inner
def row_at(wave: Wave, place: Any) -> Any:
    return wave.tickets[place] >> 1


@inner
def shot_at(batch: Batch, wave: Wave, place: Any) -> Any:
    return uint64(batch.first_shot + row_at(wave, place))


@stage
def draw_blocks(batch: Batch, wave: Wave, places: Words, stream: int, number: int, blocks: Words) -> None:
    spare, high = wave.spare, uint64(WAVE_SHOTS)
    for index in range(uint64(len(places))):
        spare[index] = shot_at(batch, wave, places[index])
    for index in range(uint64(len(places))):  # vectorised
        words = philox(batch.key, spare[index], stream, number)
        spare[index], spare[high + index] = words[0] | words[1] << HALF, words[2] | words[3] << HALF
    for index in range(uint64(len(places))):
        blocks[places[index], 0], blocks[places[index], 1] = spare[index], spare[high + index]


@inner
def top_in(blocks: Words, place: Any, number: int) -> Any:
    return uint64(uint32(blocks[place, uint64(number >> 1 & 1)] >> HALF * uint64(number & 1)))


@inner
def add_head(core: CoreTables, effect: int, heads: Words, place: Any) -> None:
    vectors = heads.shape[1] >> 3
    first, source = np.int64(place) * vectors, effect * vectors
    store(heads, first, load(heads, first) ^ load(core.heads, source))
    for vector in range(1, vectors):
        store(heads, first + vector, load(heads, first + vector) ^ load(core.heads, source + vector))


@inner
def copy_head(sources: Words, source: Any, heads: Words, place: Any) -> None:
    vectors = heads.shape[1] >> 3
    store(heads, np.int64(place) * vectors, load(sources, np.int64(source) * vectors))
    for vector in range(1, vectors):
        store(heads, np.int64(place) * vectors + vector, load(sources, np.int64(source) * vectors + vector))
