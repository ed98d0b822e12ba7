"""Running layers on one core, a group of 64 shots at a time."""

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from qecsweep_kernels.hardware.intrinsics import set_bits, unhoisted
from qecsweep_kernels.hardware.jit import compiled, inner, stage
from qecsweep_kernels.sampler.cpu.draws import Word, philox_words
from qecsweep_kernels.sampler.frames import layout
from qecsweep_kernels.sampler.frames.layout import CHUNK_SITES, GROUP_SHOTS, LOST, OUT, Carried, LayerTables
from qecsweep_kernels.shots.bits import Words

Sites = NDArray[np.int32]  # a chunk's operands

_ALL = uint64(2**64 - 1)
_NOTHING = Carried(np.zeros((0, 0), uint64), np.zeros(0, np.int32), np.zeros(0, np.int32))
# A chunk's stream of draws: its counter, how many it has drawn, and the unused half of the last block.
_KEY, _GROUP, _CHUNK, _DRAWN, _SPARE, _STREAM_WORDS = range(6)


def layer_runner(tables: LayerTables) -> layout.LayerRunner:
    def run(key: int, first_group: int, rows: Words, discarded: Words, carried: Carried | None) -> None:
        words, stream = np.empty(tables.num_words, uint64), np.full(_STREAM_WORDS, key, uint64)
        _run_groups(tables, stream, first_group, words, rows, discarded, *(carried or _NOTHING))

    return run


@compiled
def _run_groups(
    tables: LayerTables,
    stream: Words,
    first_group: int,
    words: Words,
    rows: Words,
    discarded: Words,
    state: Words,
    loaded: Sites,
    saved: Sites,
) -> None:
    for group in range(len(discarded)):
        stream[_GROUP] = first_group + group
        for word in range(len(words)):
            words[word] = 0
        for index in range(len(loaded)):
            words[loaded[index]] = state[group, index]
        for word in tables.ones:
            words[word] = _ALL
        for index in range(tables.num_layers):
            layer = tables.layers[index]
            stride, end = layer[layout.STRIDE], layer[layout.SITES]
            for first in range(0, end, CHUNK_SITES):
                stream[_CHUNK], stream[_DRAWN] = layer[layout.FIRST_CHUNK] + first // CHUNK_SITES, 0
                sites = tables.operands[layer[layout.FIRST_OPERAND] + first * stride :]
                _run_chunk(tables, layer, sites, first, stream, words)
        for index in range(len(saved)):
            state[group, index] = words[saved[index]]
        discarded[group] = words[layout.DISCARDED]
        for word in range(tables.row_words):
            square = words[tables.first_output_word + 64 * word :]
            _transpose(square)
            for shot in range(GROUP_SHOTS):
                rows[uint64(GROUP_SHOTS * group + shot), uint64(word)] = square[shot]


@inner
def _run_chunk(
    tables: LayerTables, layer: Sites, sites: Sites, first: int, stream: Words, words: Words
) -> None:
    kind, stride = layer[layout.KIND], layer[layout.STRIDE]
    count = min(CHUNK_SITES, layer[layout.SITES] - first)
    if kind <= layout.LOSE:
        _add_events(tables, layer, sites, first, count, stream, words)
    elif kind == layout.GATE:
        for at in range(0, 4 * count, 4):
            a, b = _operand(sites, at), _operand(sites, at + 2)
            acts = ~(words[_word(a, OUT)] | words[_word(b, OUT)])
            by_a = _anticommuting(words, a) ^ _ALL * _operand(sites, at + 1)
            by_b = _anticommuting(words, b) ^ _ALL * _operand(sites, at + 3)
            _flip(words, b, by_a & acts)
            _flip(words, a, by_b & acts)
    elif kind == layout.PARTNERS:
        for at in range(0, 6 * count, 6):
            _hit_partners(tables, sites, at, stream, words)
    elif kind == layout.PARITY:
        for at in range(0, stride * count, stride):
            parity = uint64(0)
            for term in range(at + 1, at + stride):
                parity ^= _read(words, _operand(sites, term))
            _flip(words, _operand(sites, at), parity)
    else:
        for at in range(0, stride * count, stride):
            _run_site(tables, layer, sites, at, stream, words)


@inner
def _add_events(
    tables: LayerTables, layer: Sites, sites: Sites, first: int, count: int, stream: Words, words: Words
) -> None:
    channel, position, end = tables.channels[layer[layout.CHANNEL]], 0, GROUP_SHOTS * count
    while position < end:
        position += _bisect(tables.gaps, channel[layout.FIRST_GAP], end - position, _draw(stream))
        if position >= end:
            break
        at, shot = (position >> 6) * layer[layout.STRIDE], uint64(1) << uint64(position & 63)
        case = np.int64(channel[layout.FIRST_CASE] + (first + (position >> 6)) * channel[layout.SITE_CASES])
        position += 1
        if layer[layout.KIND] >= layout.LEAK:
            words[_word(_operand(sites, at), OUT)] |= shot
            words[_word(_operand(sites, at), LOST)] |= shot * uint64(layer[layout.KIND] == layout.LOSE)
            continue
        if channel[layout.CASES] > 1:
            case += _bisect(tables.case_cuts, case, channel[layout.CASES] - 1, _draw(stream))
        mask = tables.case_masks[uint64(case)]
        if layer[layout.KIND] == layout.NOISE:
            for flip in set_bits(mask):
                _flip(words, _operand(sites, at + np.int64(flip)), shot)
            continue
        if mask & uint64(layout.IF_ONE if _level(words, sites, at) & shot else layout.IF_ZERO):
            if layer[layout.KIND] == layout.LEAK_BY_LEVEL:
                words[_word(_operand(sites, at + 3), OUT)] |= shot
            else:
                _flip(words, _operand(sites, at + 3), shot)
        if mask & uint64(layout.PHASE):
            _flip(words, _operand(sites, at + 2), shot)


@inner
def _hit_partners(tables: LayerTables, sites: Sites, at: int, stream: Words, words: Words) -> None:
    a, b = _operand(sites, at), _operand(sites, at + 3)
    out_a, out_b = words[_word(a, OUT)], words[_word(b, OUT)]
    if out_a == out_b:
        return
    lost = (out_a ^ out_b) & (words[_word(a, LOST)] | words[_word(b, LOST)])
    leaked, x, z = out_a ^ out_b ^ lost, uint64(0), uint64(0)
    for state in range(2):
        shots, chances = lost if state else leaked, tables.partners[state]
        flipped = _chosen(stream, shots, chances[0])
        if chances[1] == chances[2]:
            z |= _chosen(stream, shots, chances[1])
        else:
            z |= _chosen(stream, flipped, chances[1])
            z |= _chosen(stream, shots & ~flipped, chances[2])
        x |= flipped
    _flip(words, _operand(sites, at + 1), x & out_b)
    _flip(words, _operand(sites, at + 2), z & out_b)
    _flip(words, _operand(sites, at + 4), x & out_a)
    _flip(words, _operand(sites, at + 5), z & out_a)
    spreads = _chosen(stream, leaked, tables.spread)
    words[_word(a, OUT)], words[_word(b, OUT)] = out_a | spreads, out_b | spreads


@inner
def _run_site(tables: LayerTables, layer: Sites, sites: Sites, at: int, stream: Words, words: Words) -> None:
    kind, qubit = layer[layout.KIND], _operand(sites, at)
    if kind >= layout.PREPARE:
        coin = uint64(0) if kind == layout.DISCARD else _draw(stream)
        if kind == layout.PREPARE:
            words[_word(qubit, layout.FRAME_X)] = words[_word(qubit, layout.FRAME_Z)] = 0
        for term in range(at, at + layer[layout.STRIDE]):
            _flip(words, _operand(sites, term), coin)
            if kind == layout.DISCARD:
                words[layout.DISCARDED] |= _read(words, _operand(sites, term))
        return
    out, lost = words[_word(qubit, OUT)], words[_word(qubit, LOST)]
    leaked = out ^ lost
    if kind == layout.READOUT:
        record = _word(_operand(sites, at + 1), 0)
        ones = _chosen_by_state(stream, leaked, lost, tables.readouts) ^ out * _operand(sites, at + 3)
        words[record] = words[record] & ~out | ones
        heralds = _chosen_by_state(stream, leaked, lost, tables.heralds)
        _flip(words, _operand(sites, at + 2), heralds | _chosen(stream, ~out, tables.heralds[2]))
    elif kind == layout.RESTORE:
        back = _chosen_by_state(stream, leaked, lost, tables.returns)
        words[_word(qubit, OUT)], words[_word(qubit, LOST)] = out & ~back, lost & ~back
    else:
        shots = lost if kind == layout.HERALD and _operand(sites, at + 2) else leaked
        chosen = _chosen(stream, shots, tables.gaps[tables.channels[layer[layout.CHANNEL], layout.FIRST_GAP]])
        if kind == layout.HERALD:
            _flip(words, _operand(sites, at + 1), shots & ~chosen)
        elif chosen:
            words[_word(qubit, OUT)] = out ^ chosen
            if layer[layout.STRIDE] > 3:
                flipped = _level(words, sites, at + 3) ^ _chosen(stream, chosen, tables.returns_as_one)
            else:
                flipped = _draw(stream)
            _flip(words, _operand(sites, at + 1), chosen & flipped)
            _flip(words, _operand(sites, at + 2), chosen & _draw(stream))


@inner
def _operand(sites: Sites, at: int) -> Word:
    return uint64(uint32(sites[uint64(at)]))


@inner
def _word(operand: Word, offset: int) -> Word:
    return (operand >> uint64(2)) + uint64(offset)


@inner
def _flip(words: Words, flip: Word, shots: Word) -> None:
    if flip & uint64(1):
        words[_word(flip, 0)] ^= shots
    if flip & uint64(2):
        words[_word(flip, 1)] ^= shots


@inner
def _read(words: Words, flip: Word) -> Word:
    first = words[_word(flip, 0)] if flip & uint64(1) else uint64(0)
    return first ^ words[_word(flip, 1)] if flip & uint64(2) else first


@inner
def _level(words: Words, sites: Sites, at: int) -> Word:
    return _read(words, _operand(sites, at)) ^ _ALL * _operand(sites, at + 1)


@inner
def _anticommuting(words: Words, axis: Word) -> Word:
    """The shots whose frame anticommutes with the axis: its X part with a Z, and its Z part with an X."""
    has_x, has_z = axis & uint64(1), axis >> uint64(1) & uint64(1)
    return words[_word(axis, 0)] * has_z ^ words[_word(axis, 1)] * has_x


@stage
def _draw(stream: Words) -> Word:
    drawn = stream[_DRAWN]
    stream[_DRAWN] = drawn + uint64(1)
    if drawn & uint64(1):
        return stream[_SPARE]
    first, stream[_SPARE] = philox_words(
        unhoisted(stream[_KEY]), stream[_GROUP], stream[_CHUNK], drawn >> uint64(1)
    )
    return first


@inner
def _chosen(stream: Words, shots: Word, threshold: Word) -> Word:
    """Those of the shots whose draw is below the threshold. A word gives one bit of each shot's draw."""
    if threshold == _ALL:
        return shots
    below = uint64(0)
    while shots and threshold:
        bits, threshold_bit = _draw(stream), _ALL * (threshold >> uint64(63))
        below |= shots & ~bits & threshold_bit
        shots &= ~(bits ^ threshold_bit)
        threshold <<= uint64(1)
    return below


@inner
def _chosen_by_state(stream: Words, leaked: Word, lost: Word, chances: Words) -> Word:
    return _chosen(stream, leaked, chances[0]) | _chosen(stream, lost, chances[1])


@inner
def _bisect(cuts: Words, first: int, count: int, draw: Word) -> int:
    """How many of these ascending cuts the draw is not below. No branch in the search is unpredictable."""
    draw = min(draw, _ALL - uint64(1))
    if draw >= cuts[uint64(first + count - 1)]:
        return count
    low = np.int64(first)
    while count > 1:
        half = count >> 1
        low += half & -np.int64(draw >= cuts[uint64(low + half - 1)])
        count -= half
    return int(low - first)


@inner
def _transpose(square: Words) -> None:
    """The first 64 words, as a matrix of bits."""
    half, mask = 32, uint64(0xFFFFFFFF)
    while half:
        for start in range(0, 64, 2 * half):
            for index in range(start, start + half):
                moved = (square[uint64(index)] >> uint64(half) ^ square[uint64(index + half)]) & mask
                square[uint64(index)] ^= moved << uint64(half)
                square[uint64(index + half)] ^= moved
        half >>= 1
        mask ^= mask << uint64(half)
