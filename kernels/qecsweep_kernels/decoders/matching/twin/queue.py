"""The nodes that wait for a look, by time. Of equal times, the one that a warp would take comes first."""

from qecsweep_kernels.decoders.matching.regions.scratch import LANES
from qecsweep_kernels.decoders.matching.twin.records import NEVER, Scratch
from qecsweep_kernels.hardware.jit import inner


@inner
def clear(scratch: Scratch) -> None:
    for lane in range(LANES):
        scratch.sizes[lane], scratch.soonest[lane] = 0, NEVER * LANES
    scratch.state[0].due = NEVER * LANES


@inner
def due_time(scratch: Scratch) -> int:
    time: int = scratch.state[0].due // LANES
    return time


@inner
def push(scratch: Scratch, lane: int, time: int, node: int) -> None:
    state, size = scratch.state[0], scratch.sizes[lane]
    if size == scratch.entries.shape[1]:
        state.overflowed = 1
        return
    entry = scratch.entries[lane, size]
    entry.time, entry.node = time, node
    scratch.sizes[lane] = size + 1
    scratch.soonest[lane] = min(scratch.soonest[lane], time * LANES + lane)
    state.due = min(state.due, time * LANES + lane)


@inner
def pop(scratch: Scratch) -> int:
    state, entries = scratch.state[0], scratch.entries
    due, lane = state.due // LANES, state.due % LANES
    last = scratch.sizes[lane] - 1
    chosen, rest = -1, NEVER
    for place in range(last + 1):
        time = entries[lane, place].time
        if time == due and chosen < 0:
            chosen = place
        else:
            rest = min(rest, time)
            if time == due and place % LANES < chosen % LANES:  # a lane reads every 32nd entry
                chosen = place
    node: int = entries[lane, chosen].node
    entries[lane, chosen] = entries[lane, last]
    scratch.sizes[lane], scratch.soonest[lane] = last, rest * LANES + lane
    soonest = NEVER * LANES
    for column in range(LANES):
        soonest = min(soonest, scratch.soonest[column])
    state.due = soonest
    return node
