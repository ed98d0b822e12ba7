"""A move's proposal on the CPU. proposal.cu is its twin, and gives the same bits.

Each fault is dropped with one chance, and fresh ones arrive at that share of the noise's rate. Those that
stay hop with another chance, as hops.py says. This is reversible under the noise's own law, so taking the
proposals that fail keeps the law of the failing sets.

A set has several slots, one of which holds its faults. Try t of a move is written t + 1 slots further on, and
draws as if it were t moves later.

A fault is 64 bits: its event in the low half, then ORIGINAL, then a random rank. Of the faults at one site
other than 0, the lowest acts. Draws are Philox blocks of (key, set, move): block 0 counts the fresh faults,
block 3i + 1 drops fault i or makes it hop, block 3i + 2 says where to, and block 3j + 3 is fresh fault j.
"""

from typing import Any

import numpy as np
from numpy import uint64

from qecsweep_kernels.hardware.jit import compiled, inner
from qecsweep_kernels.sampler.cpu.draws import HALF, philox

ORIGINAL = uint64(1 << 32)  # the fault has been in its place since the top of the ladder
EVENT = uint64(0xFFFFFFFF)
_RANK_SHIFT = uint64(33)


@inner
def _draw(block: Any) -> Any:
    return min(block[0] << HALF | block[1], uint64(2**64 - 2))


@compiled
def propose(
    tables: Any,
    key: Any,
    first_set: Any,
    first_move: int,
    dropped: Any,
    hopping: Any,
    survival: Any,
    faults: Any,
    sizes: Any,
    slots: Any,
    chosen: Any,
    rows: Any,
) -> None:
    """Writes each chosen set's proposals, and their rows. `dropped` and `hopping` are thresholds."""
    cuts, picks, events, hops, bucket_shift = tables
    tries = len(rows) // len(chosen)
    for job in range(len(rows)):
        index, move = chosen[job // tries], first_move + job % tries
        number, slot = first_set + uint64(index), (slots[index] + 1 + job % tries) % sizes.shape[1]
        old, new, size = faults[index, slots[index]], faults[index, slot], 0
        for place in range(sizes[index, slots[index]]):
            block, fault = philox(key, number, move, 3 * place + 1), old[place]
            if _draw(block) >= dropped:
                if block[2] << HALF < hopping:
                    fault = _hopped(hops, fault, philox(key, number, move, 3 * place + 2))
                new[size], size = fault, size + 1
        draw, fresh = _draw(philox(key, number, move, 0)), 0
        while draw < survival[fresh] and size < len(new):
            block = philox(key, number, move, 3 * fresh + 3)
            bucket = np.int64(_draw(block) >> bucket_shift)
            new[size] = block[2] << _RANK_SHIFT | uint64(picks[2 * bucket + (_draw(block) >= cuts[bucket])])
            size, fresh = size + 1, fresh + 1
        sizes[index, slot] = size
        _write_row(events, new[:size], rows[job])


@inner
def _hopped(hops: Any, fault: Any, block: Any) -> Any:
    """It keeps its rank. If it lands on another event, it is no longer original."""
    event = np.int64(fault & EVENT)
    first, count = hops.detector_starts[event], hops.detector_starts[event + 1] - hops.detector_starts[event]
    if not count:
        return fault
    entry = hops.neighbour_starts[hops.detectors[first + np.int64(block[2] * uint64(count) >> HALF)]]
    while _draw(block) >= hops.neighbour_cuts[entry]:
        entry += 1
    landed = hops.neighbours[entry]
    return fault if landed == event else fault >> _RANK_SHIFT << _RANK_SHIFT | uint64(landed)


@inner
def _write_row(events: Any, faults: Any, row: Any) -> None:
    sites, starts, words, masks = events
    for word in range(len(row)):
        row[word] = 0
    for entry in range(starts[0], starts[1]):
        row[words[entry]] ^= masks[entry]
    for fault in faults:
        event, acts = np.int64(fault & EVENT), True
        for other in range(len(faults) if sites[event] else 0):
            acts &= faults[other] >= fault or sites[faults[other] & EVENT] != sites[event]
        if acts:
            for entry in range(starts[event + 1], starts[event + 2]):
                row[words[entry]] ^= masks[entry]
