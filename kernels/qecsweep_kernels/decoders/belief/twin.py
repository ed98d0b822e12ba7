"""Relay belief propagation on the CPU: the twin of relay.cu, with a shot in each lane of a vector."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.belief.graph import MAX_MARGINAL, MAX_MESSAGE, MAX_PRIOR, ONE, TannerGraph
from qecsweep_kernels.decoders.belief.legs import Legs
from qecsweep_kernels.decoders.belief.vectors import (
    LANES,
    equal,
    greater,
    high_product,
    lesser,
    load,
    store,
    times_fraction,
)
from qecsweep_kernels.hardware.jit import compiled, stage
from qecsweep_kernels.shots.bits import Words

_SIGN = -0x8000
# The rows of the table that steers the lanes.
_RUNNING, _FRESH, _KEY, _LEAST, _SPAN, _PRIOR_SPAN, _UNSATISFIED = range(7)
_PROGRESS = np.dtype(
    [
        (name, np.int64)
        for name in ("shot", "leg", "left", "spent", "solutions", "phase", "weight", "first", "unanimous")
    ]
)


class _Tables(NamedTuple):
    error_starts: NDArray[np.int32]
    check_starts: NDArray[np.int32]
    check_edges: NDArray[np.int32]
    detectors: NDArray[np.int32]
    inverted: NDArray[np.uint8]
    priors: NDArray[np.int16]
    salts: NDArray[np.uint16]
    weights: NDArray[np.int32]
    classes: NDArray[np.uint32]
    flips: Words


class _State(NamedTuple):
    messages: NDArray[np.int16]
    marginals: NDArray[np.int16]
    seeds: NDArray[np.int16]
    steering: NDArray[np.int16]
    progress: NDArray[Any]


class HostRelay:
    """The methods are those of `DeviceRelay`."""

    def __init__(self, graph: TannerGraph, legs: Legs) -> None:
        self._legs = legs
        checks = graph.checks
        self._tables = _Tables(
            checks.indptr.astype(np.int32),
            np.cumsum([0, *np.bincount(checks.indices, minlength=graph.num_checks)]).astype(np.int32),
            np.argsort(checks.indices, kind="stable").astype(np.int32),
            *(getattr(graph, name) for name in _Tables._fields[3:]),
        )
        rows = checks.nnz, graph.num_errors, graph.num_checks, _UNSATISFIED + 1
        messages, marginals, seeds, steering = map(_aligned_rows, rows)
        self._state = _State(messages, marginals, seeds, steering, np.zeros(LANES, _PROGRESS))

    def run(
        self,
        syndromes: Words,
        queue: NDArray[np.int32],
        bounds: NDArray[np.int32],
        predictions: Words,
        iterations: NDArray[np.int32],
    ) -> None:
        self._run(syndromes, queue, bounds, predictions, iterations, np.empty((0, 0), np.int16))

    def marginals(self, syndromes: Words) -> NDArray[np.int16]:
        count, (errors, words) = len(syndromes), self._tables.flips.shape
        marginals = np.empty((count, errors), np.int16)
        outputs = np.zeros((count, words), np.uint64), np.empty(count, np.int32)
        self._run(syndromes, np.arange(count, dtype=np.int32), np.zeros(count, np.int32), *outputs, marginals)
        return marginals

    def _run(self, syndromes: Words, *rest: NDArray[Any]) -> None:
        _relay(self._tables, self._legs, self._state, np.ascontiguousarray(syndromes).view(np.int64), *rest)


def _aligned_rows(rows: int) -> NDArray[np.int16]:
    """No row straddles two cache lines."""
    room = np.zeros((rows + 1) * LANES, np.int16)
    return room[-room.ctypes.data // 2 % LANES :][: rows * LANES].reshape(rows, LANES)


@stage
def _update_errors(tables: _Tables, state: _State) -> None:
    messages, steering = state.messages, state.steering
    running, fresh = load(steering, _RUNNING), load(steering, _FRESH)
    key, least, span = load(steering, _KEY), load(steering, _LEAST), load(steering, _SPAN)
    prior_span, is_any_noisy = load(steering, _PRIOR_SPAN), False
    for lane in range(LANES):
        is_any_noisy |= steering[_PRIOR_SPAN, lane] != 0
    for error in range(len(tables.priors)):
        first, end = tables.error_starts[error], tables.error_starts[error + 1]
        mixed = (key ^ tables.salts[error]) * 0x6F4B
        memory = least + high_product((mixed ^ (mixed >> 8 & 0xFF)) * 0x9D2D, span)
        prior = lesser(tables.priors[error], MAX_PRIOR)
        if is_any_noisy:
            drawn = high_product((mixed ^ (mixed >> 7 & 0x1FF)) * 0x5BD1, prior_span)
            prior = lesser(times_fraction(prior, ONE - (prior_span >> 1) + drawn), MAX_PRIOR)
        last = load(state.marginals, error)
        last = last ^ (last ^ prior) & fresh
        total = times_fraction(last - prior, memory) + prior
        for three in range(first, end, 3):
            for edge in range(three, min(three + 3, end)):
                total = total + load(messages, edge)
            total = greater(lesser(total, MAX_MARGINAL), -MAX_MARGINAL)
        store(state.marginals, error, last ^ (last ^ total) & running)
        total = prior ^ (total ^ prior) & running
        decision = total >> 15 & 1
        for edge in range(first, end):
            message = total - (load(messages, edge) & running)
            store(messages, edge, greater(message, 0 - message) & -2 | decision | message & _SIGN)


@stage
def _update_checks(tables: _Tables, state: _State, scaling: int) -> None:
    messages = state.messages
    unsatisfied = lesser(0, 0)
    for check in range(len(tables.detectors)):
        edges = tables.check_edges[tables.check_starts[check] : tables.check_starts[check + 1]]
        parities = load(state.seeds, check)
        least = second = lesser(MAX_MESSAGE, MAX_MESSAGE)
        for edge in edges:
            heard = load(messages, edge)
            parities = parities ^ heard
            second = lesser(second, greater(least, heard & ~_SIGN))
            least = lesser(least, heard & ~_SIGN)
        unsatisfied = unsatisfied | parities
        usual = times_fraction(least, scaling)
        change = times_fraction(second, scaling) ^ usual
        for edge in edges:
            heard = load(messages, edge)
            negative = (heard ^ parities) >> 15
            store(messages, edge, (usual ^ change & equal(heard & ~_SIGN, least) ^ negative) - negative)
    store(state.steering, _UNSATISFIED, unsatisfied & 1)


@stage
def _predict(tables: _Tables, marginals: Any, prediction: Words) -> None:
    prediction[:] = 0
    for error in range(len(marginals)):
        if marginals[error] < 0:
            for word in range(len(prediction)):
                prediction[word] ^= tables.flips[error, word]


@stage
def _record(tables: _Tables, legs: Legs, own: Any, bound: int, marginals: Any, prediction: Words) -> bool:
    """Count the solution that a lane has reached, and say whether that is enough."""
    own.solutions += 1
    if own.solutions == 1 and (legs.solutions == 1 or own.spent <= legs.one_within):
        _predict(tables, marginals, prediction)
        return True
    weight = kind = 0
    for error in range(len(marginals)):
        if marginals[error] < 0:
            weight += tables.weights[error]
            kind ^= tables.classes[error]
    if own.solutions == 1:
        own.first = kind
    own.unanimous &= kind == own.first
    if weight < own.weight:
        own.weight = weight
        _predict(tables, marginals, prediction)
    within = -1 if own.solutions == 1 else legs.two_within if own.solutions == 2 else legs.three_within
    is_light = own.weight - bound < max(own.solutions, 2 * own.solutions - 3) * legs.slack
    return bool(own.solutions == legs.solutions or (own.unanimous and (own.spent <= within or is_light)))


@stage
def _start(tables: _Tables, legs: Legs, state: _State, lane: int, syndrome: Any) -> None:
    own, steering = state.progress[lane], state.steering
    own.leg, own.left, own.spent, own.solutions = 0, legs.first_iterations, -1, 0
    own.weight, own.unanimous, own.phase = 2**62, 1, 0
    steering[_FRESH, lane], steering[_LEAST, lane], steering[_SPAN, lane] = -1, legs.first_memory, 0
    for check, detector in enumerate(tables.detectors):
        lit = (syndrome[detector >> 6] >> (detector & 63) ^ tables.inverted[check]) & 1
        state.seeds[check, lane] = lit * (_SIGN + 1)


@compiled
def _relay(
    tables: _Tables,
    legs: Legs,
    state: _State,
    syndromes: Any,
    queue: Any,
    bounds: Any,
    predictions: Any,
    iterations: Any,
    ends: Any,
) -> None:
    steering = state.steering
    taken = busy = 0
    for lane in range(LANES):
        state.progress[lane].shot = -1
    while taken < len(queue) or busy:
        for lane in range(LANES):
            if state.progress[lane].shot < 0 and taken < len(queue):
                state.progress[lane].shot = queue[taken]
                _start(tables, legs, state, lane, syndromes[queue[taken]])
                taken, busy = taken + 1, busy + 1
        _update_errors(tables, state)
        _update_checks(tables, state, legs.scaling)
        for lane in range(LANES):
            own, marginals = state.progress[lane], state.marginals[:, lane]
            steering[_RUNNING, lane] = steering[_FRESH, lane] = 0
            if own.shot < 0:
                continue
            own.spent += 1
            solved = not steering[_UNSATISFIED, lane]
            if not solved and own.left:
                own.left -= 1
                steering[_RUNNING, lane] = -1
            elif (
                solved and _record(tables, legs, own, bounds[own.shot], marginals, predictions[own.shot])
            ) or own.leg == legs.legs:
                iterations[own.shot] = own.spent if own.solutions else ~own.spent
                if not own.solutions:
                    _predict(tables, marginals, predictions[own.shot])
                    for error in range(ends.shape[1]):
                        ends[own.shot, error] = marginals[error]
                own.shot, busy, steering[_PRIOR_SPAN, lane] = -1, busy - 1, 0
            else:
                own.leg, own.spent, own.left = own.leg + 1, own.spent - 1, legs.iterations
                steering[_KEY, lane] = own.leg * 0x9E37
                steering[_LEAST, lane], steering[_SPAN, lane] = legs.least_memory, legs.memory_span
                cycle = legs.calm_legs + legs.noisy_legs
                own.phase = 0 if solved else (own.phase + 1) % cycle
                span = legs.prior_span * (cycle - own.phase) // legs.noisy_legs
                steering[_PRIOR_SPAN, lane] = span if own.phase >= legs.calm_legs else 0
