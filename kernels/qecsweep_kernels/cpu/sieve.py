"""Settling most shots from the top halves of their draws and a 16-bit print of their filter.

A print that is not 0 proves a discard. Anything short of proof is passed on, so the sieve decides nothing
that the full treatment would not. The loops have no branches, and the first is vectorised.
"""

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from qecsweep_kernels.cpu.draws import HALF, Word, philox
from qecsweep_kernels.cpu.jit import inner
from qecsweep_kernels.tables.batch import CLEAN, DISCARDS, Batch
from qecsweep_kernels.tables.noise import NoiseTables
from qecsweep_kernels.tables.streams import FAULTS

CHUNK = 512
# Rows of the scratch array. The first four hold a block of draws per shot that has more faults to come.
OPEN, COUNT_DRAWS, PRINTS, PASSED, SCRATCH_ROWS = range(4, 9)
_TIE = 1 << 16


@inner
def sieve(noise: NoiseTables, batch: Batch, first: Word, shots: int, scratch: NDArray[np.uint32]) -> int:
    """Tallies what it can, and returns how many shots it has listed in the row PASSED."""
    for shot in range(shots):
        scratch[OPEN, shot] = shot
        scratch[PRINTS, shot] = noise.first_print
    num_open, block = shots, 0
    while num_open:
        _draw_blocks(uint64(batch.key), first, block, num_open, scratch)
        if block == 0:
            for shot in range(shots):
                scratch[COUNT_DRAWS, shot] = scratch[0, shot]
        num_open = _add_faults(noise, block, num_open, scratch)
        block += 1
    passed = clean = 0
    any_fault = uint32(noise.survival[0] >> HALF)
    for shot in range(shots):
        mark = scratch[PRINTS, shot]
        is_clean = (scratch[COUNT_DRAWS, shot] > any_fault) & (batch.skips_clean != 0)
        scratch[PASSED, passed] = shot
        passed += ((mark == 0) | (mark >= _TIE)) & ~is_clean
        clean += is_clean
    batch.tallies[CLEAN] += clean
    batch.tallies[DISCARDS] += shots - clean - passed
    return passed


@inner
def _draw_blocks(key: Word, first: Word, block: int, num_open: int, scratch: NDArray[np.uint32]) -> None:
    for index in range(num_open):
        words = philox(key, first + uint64(scratch[OPEN, index]), FAULTS, block)
        scratch[0, index], scratch[1, index], scratch[2, index], scratch[3, index] = words


@inner
def _add_faults(noise: NoiseTables, block: int, num_open: int, scratch: NDArray[np.uint32]) -> int:
    shift = uint64(noise.bucket_shift)
    for fault in range(max(1, 4 * block), 4 * block + 4):
        exists = uint32(noise.survival[fault - 1] >> HALF)
        for index in range(num_open):
            shot, top = scratch[OPEN, index], scratch[fault & 3, index]
            count_draw = scratch[COUNT_DRAWS, shot]
            cut, prints = noise.sieve[top >> shift, 0], noise.sieve[top >> shift, 1]
            fault_print = (prints >> 16 * (top >= cut) & 0xFFFF) * (count_draw < exists)
            is_tie = (top == cut) | (count_draw == exists)
            scratch[PRINTS, shot] = scratch[PRINTS, shot] ^ fault_print | is_tie * _TIE
    still_open, more = 0, uint32(noise.survival[4 * block + 3] >> HALF)
    for index in range(num_open):
        shot = scratch[OPEN, index]
        scratch[OPEN, still_open] = shot
        scratch[PRINTS, shot] |= (scratch[COUNT_DRAWS, shot] == more) * _TIE
        still_open += scratch[COUNT_DRAWS, shot] < more
    return still_open
