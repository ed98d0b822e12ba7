"""Sorting shots, by one draw each, into those with no Poisson fault, sure discards and candidates."""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from qecsweep_kernels.hardware.intrinsics import count_ones, set_bits, use_widest_vectors
from qecsweep_kernels.hardware.jit import inner, part, stage
from qecsweep_kernels.sampler.cpu.draws import Word, philox_words
from qecsweep_kernels.sampler.tables.batch import CLEAN, DISCARDS, Batch
from qecsweep_kernels.sampler.tables.noise import NoiseTables
from qecsweep_kernels.sampler.tables.streams import SIEVE, SIEVE_GROUP

GROUPS = 32
# The rows of the masks, each for the low then the high 64 shots of every group.
_FAULTY, _CANDIDATE, _FAULTY_OPEN, _CANDIDATE_OPEN, MASK_ROWS = range(0, 10, 2)
_ALL = uint64(2**64 - 1)


@stage
def sieve(
    noise: NoiseTables, batch: Batch, first_group: int, masks: NDArray[np.uint64], queued: NDArray[np.int64]
) -> int:
    """Tallies what it can, and returns how many shots it has queued: 2 * row, plus 1 for a candidate."""
    use_widest_vectors()
    _compare(noise, batch.key, first_group, masks)
    listed = clean = discards = 0
    for word in range(2 * GROUPS):
        first_row = first_group * SIEVE_GROUP + 64 * word - batch.first_shot
        if first_row <= -64 or first_row >= batch.shots:
            continue
        in_batch = _ALL << uint64(max(0, -first_row)) & _ALL >> uint64(max(0, first_row + 64 - batch.shots))
        faulty = masks[(_FAULTY + word % 2) * GROUPS + word // 2] & in_batch
        pending = masks[(_CANDIDATE + word % 2) * GROUPS + word // 2] & in_batch
        discards += count_ones(faulty & ~pending)
        if batch.skips_clean:
            clean += count_ones(~faulty & in_batch)
        else:
            pending |= ~faulty & in_batch
        for bit in set_bits(pending):
            queued[listed] = 2 * (first_row + np.int64(bit)) + np.int64(faulty >> bit & uint64(1))
            listed += 1
    batch.tallies[CLEAN] += clean
    batch.tallies[DISCARDS] += discards
    return listed


@part
def _compare(noise: NoiseTables, key: Word, first_group: int, masks: NDArray[np.uint64]) -> None:
    """From the top bit down. A comparison is *open* while the draw has equalled the threshold so far."""
    for index in range(_FAULTY_OPEN * GROUPS):
        masks[index], masks[_FAULTY_OPEN * GROUPS + index] = 0, _ALL
    for block in range(64):
        faulty_bit = _ALL * (noise.faulty >> uint64(63 - block) & uint64(1))
        candidate_bit = _ALL * (noise.candidate >> uint64(63 - block) & uint64(1))
        still_open = uint64(0)
        for group in range(GROUPS):  # vectorised
            low, high = philox_words(key, uint64(first_group + group), SIEVE, block)
            still_open |= _compare_bit(masks, _FAULTY * GROUPS + group, low, faulty_bit)
            still_open |= _compare_bit(masks, (_FAULTY + 1) * GROUPS + group, high, faulty_bit)
            still_open |= _compare_bit(masks, _CANDIDATE * GROUPS + group, low, candidate_bit)
            still_open |= _compare_bit(masks, (_CANDIDATE + 1) * GROUPS + group, high, candidate_bit)
        if not still_open:
            return


@inner
def _compare_bit(masks: NDArray[np.uint64], index: int, drawn: Word, threshold_bit: Word) -> Word:
    was_open = masks[_FAULTY_OPEN * GROUPS + index]
    masks[index] |= was_open & ~drawn & threshold_bit
    masks[_FAULTY_OPEN * GROUPS + index] = is_open = was_open & ~(drawn ^ threshold_bit)
    return is_open
