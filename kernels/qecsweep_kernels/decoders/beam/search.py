"""A beam search over the errors, in the order of a sweep, that sums the chances of each class.

A state is what the errors so far have done to the open detectors and the observables, with the chance of all
sets of errors that do the same. The errors come in runs, each up to the next that the guide finds likely, and
a state takes one error of a run or none. A step's last run leaves only the states that explain its detector.
Of the candidates, those are kept whose score is best: their chance, times the guide's chance that the errors
still to come make up the rest of the syndrome. search.cu is the twin.

Invariant: chances are logarithms in integers, and sums of them do not depend on the order of their terms.
Each state's chance is that of real sets of errors, so a class's is a lower bound, to within rounding.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.beam.guide import CODE_DIGITS, ODDS_ONE, Guidance, term_in, weight_scale
from qecsweep_kernels.decoders.beam.sweep import Common, Ints, Steps, Sweep
from qecsweep_kernels.decoders.models.conditionals import PER_NAT
from qecsweep_kernels.hardware import cuda
from qecsweep_kernels.hardware.intrinsics import bit_length, lowest_bit
from qecsweep_kernels.hardware.jit import compiled, inner, stage
from qecsweep_kernels.shots.bits import Words
from qecsweep_kernels.shots.records import DeviceArray

SEARCH_SOURCE = Path(__file__).with_name("search.cu")
MAX_WIDTH = 2**13  # a candidate holds its parent's number
NOTHING = -(2**30)  # the logarithm of no chance
RUN = 64  # the most errors in one
_STAYS = RUN  # in place of an error
_TIE_BITS = 12  # of a state's key, which rank candidates of equal scores
# A candidate may be so many nats below the best: this many, and more for each doubling of the width.
_DEPTH, _DEPTH_PER_DOUBLING = 5, 1.75
_GROWTH = 2  # nats, by which the depth may grow from one run to the next
_SCALE_SHIFT = 4
_LOG_BITS, _LOG_FINER = 9, 16
_LOGS = np.rint(np.log1p(np.arange(2**_LOG_BITS) / 2**_LOG_BITS) * PER_NAT * _LOG_FINER).astype(np.int32)
_LOG_OF_2 = round(math.log(2) * PER_NAT * _LOG_FINER)
_POWER_ONE, _POWER_SHIFT = 2**14, 2
_POWERS = np.rint(_POWER_ONE * np.exp(-np.arange(0, 11 * PER_NAT, 2**_POWER_SHIFT) / PER_NAT)).astype(
    np.int32
)
_LOG_OF_ODDS_ONE, _LOG_OF_POWER_ONE = (
    ((one.bit_length() - 1) * _LOG_OF_2 + _LOG_FINER // 2) // _LOG_FINER for one in (ODDS_ONE, _POWER_ONE)
)
_RESERVED_BYTES = 2688  # of shared memory, by the driver and the kernel's own variables


class Found(NamedTuple):
    """A row for each shot. Chances are logarithms of odds against no error, in parts of a nat."""

    predictions: DeviceArray
    chances: DeviceArray  # of the predicted class; NOTHING if no state was left
    others: DeviceArray  # of the classes that differ from it in a scored observable
    depths: DeviceArray  # how near to the best candidate of its run the best one was that was dropped


class _Limits(NamedTuple):
    scale: np.int32  # of the guide's costs
    most_depth: np.int32
    growth: np.int32


class Search:
    def __init__(self, sweep: Sweep, width: int, scored: Words, xp: Any) -> None:
        """`width` is the most states, and a power of two."""
        self._sweep, self._width, self._scored, self._xp = sweep, width, scored.view(np.uint32), xp
        scale = weight_scale(sweep)
        depth = _DEPTH + _DEPTH_PER_DOUBLING * math.log2(width)
        limits = 2**_SCALE_SHIFT, depth * PER_NAT, _GROWTH * PER_NAT
        self._limits = _Limits(*(np.int32(min(round(scale * limit), 2**18 - 1)) for limit in limits))
        self._slots, self._flip_words = len(sweep.steps.first_occupants), len(self._scored)
        self._words = self._slots // 32 + self._flip_words
        if xp is not np:
            tables = *sweep.common[:2], *sweep.steps, _LOGS, _POWERS, self._scored
            self._tables = [xp.asarray(table) for table in tables]

    def run(self, syndromes: DeviceArray, priors: DeviceArray, guidance: Guidance) -> Found:
        xp, shots = self._xp, len(syndromes)
        predictions, outcomes = (
            xp.empty((shots, self._flip_words // 2), np.uint64),
            xp.empty((shots, 3), np.int32),
        )
        if xp is np:
            # Numba spares an unsigned index the test for counting from the end.
            steps = self._sweep.steps._replace(edge_slots=self._sweep.steps.edge_slots.view(np.uint32))
            tables = self._sweep.common, steps, self._limits, self._scored, self._empty_beam()
            for shot, syndrome in enumerate(np.ascontiguousarray(syndromes).view(np.int64)):
                own = priors[shot].copy(), *(column[shot] for column in guidance)
                _search(*tables, syndrome, *own, predictions[shot].view(np.uint32), outcomes[shot])
        elif shots:
            self._launch(syndromes, priors, guidance, predictions, outcomes)
        return Found(predictions, outcomes[:, 0], outcomes[:, 1], outcomes[:, 2])

    @property
    def _beam_bytes(self) -> int:
        """At least the size of search.cu's `Beam`."""
        return self._width * (88 + 8 * self._words) + 12 * self._slots + 8 * (self._words + 1)

    @property
    def _blocks_in_shared(self) -> int:
        most = self._xp.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]
        return int(most // (self._beam_bytes + _RESERVED_BYTES))

    @property
    def defines(self) -> cuda.Defines:
        return {
            "THREADS": min(self._width, 1024),
            "WIDTH": self._width,
            "IN_SHARED": int(self._blocks_in_shared > 0),
            "BEAM_BYTES": self._beam_bytes,
            "SLOT_WORDS": self._slots // 32,
            "FLIP_WORDS": self._flip_words,
            "RUN": RUN,
            "TIE_BITS": _TIE_BITS,
            "ODDS_ONE": ODDS_ONE,
            "CODE_DIGITS": CODE_DIGITS,
            "SCALE_SHIFT": _SCALE_SHIFT,
            "LOG_BITS": _LOG_BITS,
            "LOG_FINER": _LOG_FINER,
            "LOG_OF_2": _LOG_OF_2,
            "LOG_OF_ODDS_ONE": _LOG_OF_ODDS_ONE,
            "LOG_OF_POWER_ONE": _LOG_OF_POWER_ONE,
            "POWERS": len(_POWERS),
            "POWER_SHIFT": _POWER_SHIFT,
        }

    def _launch(
        self, syndromes: DeviceArray, priors: DeviceArray, guidance: Guidance, *outputs: DeviceArray
    ) -> None:
        xp, defines, fitting = self._xp, self.defines, self._blocks_in_shared
        threads = int(defines["THREADS"])
        resident = min(fitting or 32, 32, max(2048 // threads, 1))
        blocks = min(len(syndromes), resident * xp.cuda.Device().attributes["MultiProcessorCount"])
        kernel = cuda.load_module(SEARCH_SOURCE, defines).get_function("search")
        kernel.max_dynamic_shared_size_bytes = shared_bytes = self._beam_bytes * bool(fitting)
        arguments = (
            *(syndromes, np.int64(syndromes.strides[0] // 8), np.int32(len(syndromes))),
            *(priors, np.int64(priors.strides[0] // 4), *guidance, *self._tables),
            *(np.int32(len(self._sweep.common.detectors)), *self._limits, xp.zeros(1, np.int32)),
            xp.empty(1 if fitting else blocks * self._beam_bytes // 8, np.uint64),
            xp.empty(blocks * self._width * (RUN + 1), np.uint64),
            *outputs,
        )
        kernel((blocks,), (threads,), arguments, shared_mem=shared_bytes)

    def _empty_beam(self) -> "_Beam":
        width, slots = self._width, self._slots
        shapes = (
            (2, width),
            (2, width),
            (2, width, self._words),
            (width * (RUN + 1), 4),
            2 * width,
            (width, 2),
        )
        return _Beam(*(np.zeros(shape, np.int64) for shape in (*shapes, (width, 2), slots, slots, slots, 32)))


class _Beam(NamedTuple):
    """The first three have the present states and the next ones."""

    keys: NDArray[np.int64]
    chances: NDArray[np.int64]
    bits: NDArray[np.int64]  # 32 to a word: the slots, then the observables
    candidates: NDArray[np.int64]  # rows of a score, a tie, an error of the run and a parent
    table: NDArray[np.int64]  # by the low bits of its key, a next state's number plus 1
    merging: NDArray[np.int64]  # by next state: its place in `table`, and the sum of its chances
    scores: NDArray[np.int64]  # by state: its own, and a bound on that of each of its moves
    is_in_run: NDArray[np.int64]  # by slot: whether an error of the run flips it
    terms: NDArray[np.int64]  # by slot: of the errors that are still to come
    costs: NDArray[np.int64]  # of having flipped the slot's detector
    bins: NDArray[np.int64]


@inner
def _logarithm(value: int) -> int:
    power = bit_length(value) - 1
    digits = (value << _LOG_BITS >> power) - 2**_LOG_BITS
    return int(_LOGS[digits] + power * _LOG_OF_2 + _LOG_FINER // 2) // _LOG_FINER


@inner
def _exponential(below: int) -> int:
    return int(_POWERS[min(below >> _POWER_SHIFT, len(_POWERS) - 1)])


@inner
def _key(steps: Steps, parent_key: int, first: int, error: int) -> Any:
    return parent_key if error == _STAYS else parent_key ^ np.int64(steps.keys[first + error]) & -2


class _Run(NamedTuple):
    first: int
    end: int
    slot: Any  # of the step's detector
    is_lit: int
    closes: bool
    turn: int  # which of the beam's two sets of states is the present one


@stage
def _score_states(edges: Ints, steps: Steps, priors: Any, beam: _Beam, run: _Run, count: int) -> None:
    """Scores count from the first state's costs, with which the others share most of their bits.

    No error gains more than if it flipped just the slots where that pays, at the least price of any.
    """
    bits, cheapest, gains = beam.bits[run.turn], -NOTHING, 0
    beam.is_in_run[:] = 0
    for error in range(run.first, run.end):
        price = priors[error]
        for slot in steps.edge_slots[edges[error] : edges[error + 1]]:
            price += abs(beam.costs[slot])
            gain = beam.costs[slot] * (2 * (bits[0, slot >> 5] >> (slot & 31) & 1) - 1)
            gains += 2 * max(gain, 0) * (1 - beam.is_in_run[slot])
            beam.is_in_run[slot] = 1
        cheapest = min(cheapest, price)
    for state in range(count):
        score = beam.chances[run.turn, state]
        bound = score + gains - cheapest
        for word in range(len(beam.costs) // 32):
            left = bits[state, word] ^ bits[0, word]
            while left:
                slot = 32 * word + lowest_bit(left)
                change = -beam.costs[slot] if bits[state, word] & left & -left else beam.costs[slot]
                score, bound = score + change, bound + change * (1 - 2 * beam.is_in_run[slot])
                left &= left - 1
        beam.scores[state, 0], beam.scores[state, 1] = score, bound


@stage
def _list_candidates(
    edges: Ints, steps: Steps, priors: Any, beam: _Beam, run: _Run, count: int, depth: int
) -> tuple[int, int]:
    """Their number, and the best score. Some of those that are more than `depth` below it are left out."""
    listed, best, bits = 0, NOTHING, beam.bits[run.turn]
    for moving in (False, True):
        for state in range(count):
            score, bound = beam.scores[state, 0], beam.scores[state, 1]
            is_right = bits[state, run.slot >> 5] >> (run.slot & 31) & 1 == run.is_lit
            if (run.closes and is_right == moving) or (moving and bound < best - depth):
                continue
            for choice in range(run.end - run.first) if moving else range(_STAYS, _STAYS + 1):
                own = score
                if moving:
                    own -= priors[run.first + choice]
                    for edge in range(edges[run.first + choice], edges[run.first + choice + 1]):
                        slot = steps.edge_slots[edge]
                        own += beam.costs[slot] * (2 * (bits[state, slot >> 5] >> (slot & 31) & 1) - 1)
                if own >= best - depth:
                    key = _key(steps, beam.keys[run.turn, state], run.first, choice)
                    row = beam.candidates[listed]
                    row[0], row[1], row[2], row[3] = (
                        own,
                        key >> 64 - _TIE_BITS & 2**_TIE_BITS - 1,
                        choice,
                        state,
                    )
                    listed, best = listed + 1, max(best, own)
    return listed, best


@inner
def _rank(candidate: Any, floor: int) -> int:
    return -1 if candidate[0] < floor else int((candidate[0] - floor) << _TIE_BITS | candidate[1])


@stage
def _least_rank(beam: _Beam, listed: int, floor: int, depth: int) -> int:
    """A cut that keeps no more than the beam holds, and nearly so many. Each round divides a bin into 32."""
    width, least, above = beam.keys.shape[1], 0, 0
    shift = bit_length(depth) + _TIE_BITS - 5
    while listed > width:
        beam.bins[:] = 0
        for index in range(listed):
            place = _rank(beam.candidates[index], floor) - least >> shift
            if 0 <= place < 32:
                beam.bins[place] += 1
        full = 32  # the number of bins from which on there are too many
        while full and above + beam.bins[full - 1] <= width:
            full, above = full - 1, above + beam.bins[full - 1]
        if not full or above >= width - width // 8 or shift < 5:
            return int(least + (full << shift))
        least, shift = least + (full - 1 << shift), shift - 5
    return least


@stage
def _merge(
    edges: Ints, steps: Steps, priors: Any, beam: _Beam, run: _Run, listed: int, floor: int, least: int
) -> int:
    """Makes the next states of the candidates that are kept, and gives their number."""
    count, now, then, slot_words = 0, run.turn, 1 - run.turn, len(beam.costs) // 32
    for index in range(listed):
        row = beam.candidates[index]
        if _rank(row, floor) < least:
            row[1] = -1
            continue
        choice, parent = row[2], row[3]
        key = _key(steps, beam.keys[now, parent], run.first, choice)
        chance = beam.chances[now, parent] - (0 if choice == _STAYS else priors[run.first + choice])
        place = key >> 1 & len(beam.table) - 1
        while beam.table[place] and beam.keys[then, beam.table[place] - 1] != key:
            place = place + 1 & len(beam.table) - 1
        if not beam.table[place]:
            bits, beam.table[place] = beam.bits[then, count], count + 1
            beam.keys[then, count], beam.chances[then, count] = key, chance
            beam.merging[count, 0], beam.merging[count, 1], count = place, 0, count + 1
            for word in range(len(bits)):
                bits[word] = beam.bits[now, parent, word]
            if choice != _STAYS:
                for edge in range(edges[run.first + choice], edges[run.first + choice + 1]):
                    bits[steps.edge_slots[edge] >> 5] ^= 1 << (steps.edge_slots[edge] & 31)
                for word in range(slot_words, len(bits)):
                    bits[word] ^= steps.flips[run.first + choice, word - slot_words]
            if run.closes:
                bits[run.slot >> 5] &= ~(1 << (run.slot & 31))
        row[0], row[1] = chance, beam.table[place] - 1
        beam.chances[then, row[1]] = max(beam.chances[then, row[1]], chance)
    for index in range(listed):
        state = beam.candidates[index, 1]
        if state >= 0:
            beam.merging[state, 1] += _exponential(beam.chances[then, state] - beam.candidates[index, 0])
    for state in range(count):
        beam.chances[then, state] += _logarithm(beam.merging[state, 1]) - _LOG_OF_POWER_ONE
        beam.table[beam.merging[state, 0]] = 0
    return count


@stage
def _conclude(beam: _Beam, turn: int, count: int, scored: Any, prediction: Any, outcome: Any) -> None:
    """What is left differs only in the observables."""
    keys, chances, bits = beam.keys[turn], beam.chances[turn], beam.bits[turn]
    best, runner_up, others, first_word = 0, NOTHING, 0, len(beam.costs) // 32
    for state in range(1, count):
        if (-chances[state], np.uint64(keys[state])) < (-chances[best], np.uint64(keys[best])):
            best = state
    for summing in (False, True):
        for state in range(count):
            differs = 0
            for word in range(len(scored)):
                differs |= (bits[state, first_word + word] ^ bits[best, first_word + word]) & scored[word]
            if differs and summing:
                others += _exponential(runner_up - chances[state])
            elif differs:
                runner_up = max(runner_up, chances[state])
    for word in range(len(scored)):
        prediction[word] = bits[best, first_word + word] if count else 0
    outcome[0] = chances[best] if count else NOTHING
    outcome[1] = runner_up + _logarithm(others) - _LOG_OF_POWER_ONE if others else NOTHING


@compiled
def _search(
    common: Common,
    steps: Steps,
    limits: _Limits,
    scored: Any,
    beam: _Beam,
    syndrome: Any,
    priors: Any,
    codes: Any,
    hot: Any,
    totals: Any,
    prediction: Any,
    outcome: Any,
) -> None:
    depth: Any = np.int64(limits.most_depth)
    edges = common.first_edges
    for slot, occupant in enumerate(steps.first_occupants):
        beam.terms[slot], beam.costs[slot] = 0 if occupant < 0 else totals[occupant], 0
    beam.keys[0, 0], beam.chances[0, 0] = 1, 0
    beam.bits[0, 0] = 0
    count, step, first, turn, outcome[2] = 1, 0, 0, 0, depth
    while step < len(common.detectors) and count:
        last, own_slot, detector = (
            steps.first_errors[step + 1],
            steps.closed_slots[step],
            common.detectors[step],
        )
        end = first
        while end < min(last, first + RUN) and not (end > first and hot[end - 1]):
            end += 1
        run = _Run(
            first, end, np.int64(own_slot), syndrome[detector >> 6] >> (detector & 63) & 1, end == last, turn
        )

        # The run's errors leave the future. No state has flipped a slot before its first error sets its cost.
        for edge in range(edges[first], edges[end]):
            beam.terms[steps.edge_slots[edge]] -= term_in(np.int64(codes[edge]))
        for edge in range(edges[first], edges[end]):
            terms = beam.terms[steps.edge_slots[edge]] & 0xFFFFFFFF
            cost = (
                _LOG_OF_ODDS_ONE - _logarithm(min(max(terms >> 1, 1), ODDS_ONE))
            ) * limits.scale >> _SCALE_SHIFT
            beam.costs[steps.edge_slots[edge]] = -cost if terms & 1 else cost
        if run.closes:
            beam.costs[own_slot] = 0
            beam.terms[own_slot] = 0 if steps.successors[step] < 0 else totals[steps.successors[step]]

        _score_states(edges, steps, priors, beam, run, count)
        listed, best = _list_candidates(edges, steps, priors, beam, run, count, depth)
        least = _least_rank(beam, listed, best - depth, depth)
        count = _merge(edges, steps, priors, beam, run, listed, best - depth, least)
        depth -= least >> _TIE_BITS
        outcome[2], depth = min(outcome[2], depth), min(int(limits.most_depth), max(depth, 0) + limits.growth)
        first, step, turn = end, step + run.closes, 1 - turn
    _conclude(beam, turn, count, scored, prediction, outcome)
