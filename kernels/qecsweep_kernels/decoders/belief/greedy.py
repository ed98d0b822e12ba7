"""A first stage for easy shots: a greedy cover of the syndrome, kept only if it is provably light.

In each round, every lit detector votes for the error that costs least for each lit detector that it flips,
and an error is taken if all its lit detectors vote for it. What is left is mostly a detector that two faults
flipped back, so one repair follows: two errors replace a taken one, or none. Any solution must flip each
detector that was lit at first, so the sum of their least shares is a lower bound on its weight. greedy.cu is
the twin.

Invariant: a kept solution is heavier than the lightest one by at most 1/12 of its own weight, and by at most
the slack that it is given.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.belief.graph import TYPICAL_PRIOR, WEIGHT_PARTS, TannerGraph
from qecsweep_kernels.hardware import cuda
from qecsweep_kernels.hardware.intrinsics import count_ones
from qecsweep_kernels.hardware.jit import compiled, inner, stage
from qecsweep_kernels.shots.bits import Words, pack
from qecsweep_kernels.shots.records import DeviceArray

GREEDY_SOURCE = Path(__file__).with_name("greedy.cu")
ROUNDS = 2
MAX_LIT = 128
SHARES = 840  # a prior is split into this many, which any number of detectors up to 8 divides
# In a vote, an error pays these beside its prior: once, and for each detector that it would light.
FIXED_COST, UNLIT_COST = TYPICAL_PRIOR, 30
SLACK_SHARES = SHARES // 12
# What the fields of a vote can hold.
MAX_COST = 2**18 - 1
_MAX_DEGREE, _MAX_CHOICES, _MAX_NEIGHBOURS, _MAX_DETECTORS, _MAX_ERRORS = 15, 1024, 128, 2**16, 2**20
_WARPS = 4
_PLACES_PER_ERROR = 16  # in `by_key`, where the heavier of two errors in one place is left out


class GreedyTables(NamedTuple):
    """A detector's choices are the errors that flip it, ascending. Its neighbours share one with it.

    A key is a linear hash of detectors. The tables of errors end with one that flips and weighs nothing.
    """

    watched: NDArray[np.uint32]  # a bit for each detector
    neighbours: NDArray[np.uint16]  # (detectors, 32 * words)
    masks: NDArray[np.uint32]  # (detectors, words, choices): the neighbours that each choice flips
    priors: NDArray[np.uint8]  # (detectors, choices); 0 after the last
    errors: NDArray[np.int32]  # (detectors, choices)
    symptoms: NDArray[np.int32]  # (errors, degree): detectors, then -1
    flips: Words
    error_priors: NDArray[np.uint8]
    error_keys: NDArray[np.uint32]
    detector_keys: NDArray[np.uint32]
    by_key: NDArray[np.int32]  # errors, by the low bits of their keys


def greedy_tables(graph: TannerGraph, num_detectors: int) -> GreedyTables | None:
    """None if the graph is too dense or too large for them."""
    by_check = graph.checks.T.tocsr()
    by_check.sort_indices()
    choices, checks = np.diff(by_check.indptr), graph.padded_checks(-1)
    if not 0 < graph.num_errors <= _MAX_ERRORS or num_detectors > _MAX_DETECTORS:
        return None
    if checks.shape[1] > _MAX_DEGREE or choices.max() > _MAX_CHOICES:
        return None
    near = (by_check @ graph.checks).tocsr()
    near.sort_indices()
    near_counts = np.diff(near.indptr)
    if near_counts.max() > _MAX_NEIGHBOURS:
        return None
    words, everyone = -(-near_counts.max() // 32), np.arange(graph.num_checks)
    near_owners, owners = np.repeat(everyone, near_counts), np.repeat(everyone, choices)
    near_places = np.arange(near.nnz) - near.indptr[near_owners]
    neighbours = np.zeros((num_detectors, 32 * words), np.uint16)
    neighbours[graph.detectors[near_owners], near_places] = graph.detectors[near.indices]

    rows, places = graph.detectors[owners], np.arange(by_check.nnz) - by_check.indptr[owners]
    priors = np.zeros((num_detectors, choices.max()), np.uint8)
    errors = np.zeros(priors.shape, np.int32)
    priors[rows, places], errors[rows, places] = graph.priors[by_check.indices], by_check.indices
    masks = np.zeros((num_detectors, words, choices.max()), np.uint32)
    pairs = near_owners * graph.num_checks + near.indices
    for flipped in checks[by_check.indices].T:
        real = flipped >= 0
        bits = near_places[np.searchsorted(pairs, (owners * graph.num_checks + flipped)[real])]
        masks[rows[real], bits // 32, places[real]] |= (1 << bits % 32).astype(np.uint32)

    watched = pack(np.isin(np.arange(num_detectors), graph.detectors)).view(np.uint32)
    symptoms = np.where(checks < 0, -1, graph.detectors[checks]).astype(np.int32)
    symptoms = np.pad(symptoms, ((0, 1), (0, 0)), constant_values=-1)
    flips, error_priors = np.pad(graph.flips, ((0, 1), (0, 0))), np.pad(graph.priors, (0, 1)).astype(np.uint8)
    by_error = symptoms, flips, error_priors, *_keys(symptoms, error_priors, num_detectors)
    return GreedyTables(watched, neighbours, masks, priors, errors, *by_error)


def _keys(symptoms: Any, priors: Any, num_detectors: int) -> tuple[Any, Any, Any]:
    detector_keys = np.random.PCG64(0).random_raw(num_detectors).astype(np.uint32)
    error_keys = np.bitwise_xor.reduce(detector_keys[symptoms] * (symptoms >= 0), axis=1)
    by_key = np.full(1 << (_PLACES_PER_ERROR * len(priors)).bit_length() - 1, len(priors) - 1, np.int32)
    lightest_first = np.argsort(priors, kind="stable")
    places, first = np.unique(error_keys[lightest_first] % len(by_key), return_index=True)
    by_key[places] = lightest_first[first]
    return error_keys, detector_keys, by_key


class DeviceGreedy:
    def __init__(self, tables: GreedyTables, xp: Any) -> None:
        self._xp, self._tables = xp, [xp.asarray(table) for table in tables]
        self._blocks = 64 * xp.cuda.Device().attributes["MultiProcessorCount"]
        self.defines = {
            "WARPS": _WARPS,
            "WORDS": len(tables.watched),
            "NEIGHBOUR_WORDS": tables.masks.shape[1],
            "CHOICES": tables.masks.shape[2],
            "DEGREE": tables.symptoms.shape[1],
            "FLIP_WORDS": tables.flips.shape[1],
            "NO_ERROR": len(tables.error_keys) - 1,
            "KEY_PLACES": len(tables.by_key),
            "ROUNDS": ROUNDS,
            "MAX_LIT": MAX_LIT,
            "SHARES": SHARES,
            "WEIGHT_PARTS": WEIGHT_PARTS,
            "FIXED_COST": FIXED_COST,
            "UNLIT_COST": UNLIT_COST,
            "SLACK_SHARES": SLACK_SHARES,
            "MAX_COST": f"{MAX_COST}u",
        }
        self._kernel = cuda.load_module(GREEDY_SOURCE, self.defines).get_function("greedy")

    def run(
        self, syndromes: DeviceArray, slack: int, predictions: DeviceArray, bounds: DeviceArray
    ) -> DeviceArray:
        """Which rows are left. Predictions must start at 0, and mean nothing in those rows.

        Fills `bounds` with a weight that no solution is below, in the graph's units, as `slack` is.
        """
        left = self._xp.empty(len(syndromes), bool)
        if blocks := min(self._blocks, -(-len(syndromes) // _WARPS)):
            shots = syndromes, np.int64(syndromes.strides[0] // 4), np.int32(len(syndromes))
            self._kernel(
                (blocks,), (32 * _WARPS,), (*shots, *self._tables, np.int32(slack), predictions, bounds, left)
            )
        return left


class _Scratch(NamedTuple):
    lit: NDArray[np.uint32]
    entries: NDArray[np.int64]  # a lit detector, then its vote
    taken: NDArray[np.int64]
    near: NDArray[np.int64]


class HostGreedy:
    def __init__(self, tables: GreedyTables) -> None:
        self._tables = tables
        votes, taken, near = (np.zeros(size, np.int64) for size in (MAX_LIT, MAX_LIT + 1, 4))
        self._scratch = _Scratch(np.zeros_like(tables.watched), votes, taken, near)

    def run(
        self, syndromes: Words, slack: int, predictions: Words, bounds: NDArray[np.int32]
    ) -> NDArray[np.bool_]:
        left, words = np.empty(len(syndromes), bool), np.ascontiguousarray(syndromes).view(np.uint32)
        _greedy(self._tables, self._scratch, words, slack, predictions, bounds, left)
        return left


@inner
def _vote(tables: GreedyTables, lit: Any, near: Any, detector: int) -> tuple[int, int, int]:
    """The detector's choice (or -1), how many lit detectors that flips, and the least share of any choice."""
    for word in range(tables.masks.shape[1]):
        bits = 0
        for bit in range(32):
            other = tables.neighbours[detector, 32 * word + bit]
            bits |= (np.int64(lit[other >> 5]) >> (other & 31) & 1) << bit
        near[word] = bits
    choice, needed, least_cost, least_share = -1, 0, 2**31, MAX_COST
    for place in range(tables.priors.shape[1]):
        prior = int(tables.priors[detector, place])
        if not prior:
            break
        on = off = 0
        for word in range(tables.masks.shape[1]):
            mask = np.int64(tables.masks[detector, word, place])
            on, off = on + count_ones(mask & near[word]), off + count_ones(mask & ~near[word])
        part = SHARES // on
        least_share = min(least_share, prior * part)
        cost = min((prior + FIXED_COST + UNLIT_COST * off) * part, MAX_COST)
        if on > off and cost < least_cost:
            choice, needed, least_cost = place, on, cost
    return choice, needed, least_share


@inner
def _list_lit(scratch: _Scratch) -> int:
    count = 0
    for word in range(len(scratch.lit)):
        bits = np.int64(scratch.lit[word])
        while bits:
            if count < MAX_LIT:
                scratch.entries[count] = 32 * word + count_ones((bits & -bits) - 1)
            count, bits = count + 1, bits & bits - 1
    return count


@inner
def _flip(tables: GreedyTables, lit: Any, error: int, prediction: Words) -> None:
    for flipped in tables.symptoms[error]:
        if flipped >= 0:
            lit[flipped >> 5] ^= np.uint32(1 << (flipped & 31))
    for word in range(len(prediction)):
        prediction[word] ^= tables.flips[error, word]


@stage
def _repair(tables: GreedyTables, scratch: _Scratch, count: int, taken: int, prediction: Words) -> int:
    """Make the lightest exchange whose keys explain the lit detectors, if any. Gives the weight it adds."""
    key, detector = 0, scratch.entries[0]
    for entry in range(count):
        key ^= tables.detector_keys[scratch.entries[entry]]
    best: tuple[Any, ...] = (2**31, 0, 0, 0)
    for index in range(taken):
        dropped = scratch.taken[index]
        for place in range(tables.priors.shape[1]):
            if not tables.priors[detector, place]:
                break
            first = np.int64(tables.errors[detector, place])
            wanted = key ^ tables.error_keys[dropped] ^ tables.error_keys[first]
            second = np.int64(tables.by_key[wanted & len(tables.by_key) - 1])
            if tables.error_keys[second] == wanted:
                priors = tables.error_priors
                added = np.int64(priors[first]) + np.int64(priors[second]) - np.int64(priors[dropped])
                if (added, dropped, first, second) < best:
                    best = added, dropped, first, second
    if best[0] < 2**31:
        for error in best[1:]:
            _flip(tables, scratch.lit, error, prediction)
    return int(best[0])


@stage
def _cover(tables: GreedyTables, scratch: _Scratch, slack: int, prediction: Words) -> tuple[bool, int]:
    """Whether the cover is kept, and the bound."""
    votes, count = scratch.entries, _list_lit(scratch)
    if count > MAX_LIT:
        return False, 0
    weight, bound, taken = 0, 0, 1
    scratch.taken[0] = len(tables.error_keys) - 1
    for round_ in range(ROUNDS):
        for voter in range(count):
            detector = votes[voter]
            choice, needed, share = _vote(tables, scratch.lit, scratch.near, detector)
            votes[voter] = np.int64(tables.errors[detector, choice]) << 4 | needed
            bound += share * (round_ == 0)
        for voter in range(count):
            vote, later = votes[voter], 0
            for other in range(voter, count):
                later += votes[other] == vote
            if later == vote & 15:
                scratch.taken[taken] = vote >> 4
                weight, taken = weight + tables.error_priors[vote >> 4], taken + 1
                _flip(tables, scratch.lit, vote >> 4, prediction)
        count = _list_lit(scratch)
    if 0 < count <= 3 * tables.symptoms.shape[1]:
        weight += _repair(tables, scratch, count, taken, prediction)
        count = _list_lit(scratch)
    return not count and weight * SHARES - bound <= min(
        weight * SLACK_SHARES, slack * SHARES // WEIGHT_PARTS
    ), bound


@compiled
def _greedy(
    tables: GreedyTables,
    scratch: _Scratch,
    syndromes: Any,
    slack: int,
    predictions: Words,
    bounds: Any,
    left: Any,
) -> None:
    for shot in range(len(syndromes)):
        for word in range(len(scratch.lit)):
            scratch.lit[word] = syndromes[shot, word] & tables.watched[word]
        kept, bound = _cover(tables, scratch, slack, predictions[shot])
        left[shot], bounds[shot] = not kept, bound * WEIGHT_PARTS // SHARES
