"""Relay belief propagation on the CPU: the twin of relay.cu, with a shot in each lane of a vector."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.belief.graph import (
    MAX_MARGINAL,
    MAX_MESSAGE,
    MAX_PRIOR,
    ONE,
    WEIGHT_PARTS,
    TannerGraph,
    relay_weights,
)
from qecsweep_kernels.decoders.belief.joining import DISPUTED, UNSOLVED, Patches, join
from qecsweep_kernels.decoders.belief.legs import Legs, Relayed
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
from qecsweep_kernels.hardware.jit import compiled, inner, stage
from qecsweep_kernels.shots.bits import Words

# A message to a check is a sign bit and a magnitude, whose lowest bit is its error's hard decision.
_SIGN, _DECISION = -0x8000, 1
# Odd factors that mix a leg's number with an error's salt, as `draw` in relay.cu does.
_LEG_FACTOR, _MIXING_FACTOR, _MEMORY_FACTOR, _PRIOR_FACTOR = 0x9E37, 0x6F4B, 0x9D2D, 0x5BD1
# The rows of the table that steers the lanes.
_RUNNING, _FRESH, _KEY, _LEAST, _SPAN, _PRIOR_SPAN, _UNSATISFIED = range(7)
_LAST, _DRAFT, _BEST = range(3)
_PROGRESS = np.dtype(
    [
        (name, np.int64)
        for name in ("shot", "leg", "left", "spent", "solutions", "phase", "weight", "disputed", "has_draft")
    ]
)


class _RelayTables(NamedTuple):
    error_starts: NDArray[np.int32]
    check_starts: NDArray[np.int32]
    check_edges: NDArray[np.int32]
    detectors: NDArray[np.int32]
    priors: NDArray[np.int16]
    salts: NDArray[np.uint16]
    flips: Words


class _State(NamedTuple):
    messages: NDArray[np.int16]
    marginals: NDArray[np.int16]
    priors: NDArray[np.int16]
    seeds: NDArray[np.int16]
    steering: NDArray[np.int16]
    progress: NDArray[Any]
    sets: NDArray[np.bool_]  # by lane: the errors of its last leg, its draft and its best solution
    weights: NDArray[np.int16]  # by lane
    patches: Patches


class HostRelay:
    """The methods are those of `DeviceRelay`."""

    def __init__(self, graph: TannerGraph, legs: Legs) -> None:
        self._legs, self._scale = legs, graph.scale
        checks = graph.checks
        self._tables = _RelayTables(
            checks.indptr.astype(np.int32),
            np.cumsum([0, *np.bincount(checks.indices, minlength=graph.num_checks)]).astype(np.int32),
            np.argsort(checks.indices, kind="stable").astype(np.int32),
            *(getattr(graph, name) for name in _RelayTables._fields[3:]),
        )
        rows = checks.nnz, graph.num_errors, graph.num_errors, graph.num_checks, _UNSATISFIED + 1
        messages, marginals, priors, seeds, steering = map(_aligned_rows, rows)
        priors[:] = graph.priors[:, None]
        progress, sets = np.zeros(LANES, _PROGRESS), np.zeros((LANES, 3, graph.num_errors), bool)
        weights = np.tile(graph.weights.astype(np.int16), (LANES, 1))
        self._state = _State(
            messages, marginals, priors, seeds, steering, progress, sets, weights, Patches.of(graph)
        )

    def run(
        self,
        syndromes: Words,
        queue: NDArray[np.int32],
        bounds: NDArray[np.int32],
        priors: Any,
        found: Relayed,
    ) -> None:
        weights = np.zeros((0, 0), np.int16) if priors is None else relay_weights(priors, self._scale)
        rows = np.ascontiguousarray(syndromes).view(np.int64)
        _relay(self._tables, self._legs, self._state, rows, queue, bounds, weights, found)


def _aligned_rows(rows: int) -> NDArray[np.int16]:
    """No row straddles two cache lines."""
    spare = np.zeros((rows + 1) * LANES, np.int16)
    return spare[-spare.ctypes.data // 2 % LANES :][: rows * LANES].reshape(rows, LANES)


@inner
def _chosen(mask: Any, where_set: Any, where_clear: Any) -> Any:
    return where_clear ^ (where_clear ^ where_set) & mask


@inner
def _drawn(mixed: Any, shift: int, factor: int, span: Any) -> Any:
    """A whole number below `span`. The mask makes the shift one of unsigned numbers."""
    return high_product((mixed ^ (mixed >> shift & 0xFFFF >> shift)) * factor, span)


@stage
def _update_errors(tables: _RelayTables, state: _State) -> None:
    """A lane that is not running starts a leg: it keeps its marginals, and sends its priors."""
    messages, steering = state.messages, state.steering
    running, fresh = load(steering, _RUNNING), load(steering, _FRESH)
    key, least, span = load(steering, _KEY), load(steering, _LEAST), load(steering, _SPAN)
    prior_span, is_any_noisy = load(steering, _PRIOR_SPAN), False
    for lane in range(LANES):
        is_any_noisy |= steering[_PRIOR_SPAN, lane] != 0
    for error in range(len(tables.priors)):
        first, end = tables.error_starts[error], tables.error_starts[error + 1]
        mixed = (key ^ tables.salts[error]) * _MIXING_FACTOR
        memory, prior = least + _drawn(mixed, 8, _MEMORY_FACTOR, span), load(state.priors, error)
        if is_any_noisy:
            factor = ONE - (prior_span >> 1) + _drawn(mixed, 7, _PRIOR_FACTOR, prior_span)
            prior = lesser(times_fraction(prior, factor), MAX_PRIOR)
        last = _chosen(fresh, prior, load(state.marginals, error))
        total = times_fraction(last - prior, memory) + prior
        for three in range(first, end, 3):
            for edge in range(three, min(three + 3, end)):
                total = total + load(messages, edge)
            total = greater(lesser(total, MAX_MARGINAL), -MAX_MARGINAL)
        store(state.marginals, error, _chosen(running, total, last))
        total = _chosen(running, total, prior)
        decision = total >> 15 & _DECISION
        for edge in range(first, end):
            message = total - (load(messages, edge) & running)
            magnitude = greater(message, 0 - message)
            store(messages, edge, magnitude & ~_DECISION | decision | message & _SIGN)


@stage
def _update_checks(tables: _RelayTables, state: _State, scaling: int) -> None:
    """Each edge is told the least magnitude of the others, with the product of their signs."""
    messages = state.messages
    unsatisfied = lesser(0, 0)
    for check in range(len(tables.detectors)):
        edges = tables.check_edges[tables.check_starts[check] : tables.check_starts[check + 1]]
        parities = load(state.seeds, check)  # of the signs and of the decisions at once
        least = second = lesser(MAX_MESSAGE, MAX_MESSAGE)
        for edge in edges:
            heard = load(messages, edge)
            parities = parities ^ heard
            second = lesser(second, greater(least, heard & ~_SIGN))
            least = lesser(least, heard & ~_SIGN)
        unsatisfied = unsatisfied | parities
        usual, to_the_least = times_fraction(least, scaling), times_fraction(second, scaling)
        for edge in edges:
            heard = load(messages, edge)
            magnitude = _chosen(equal(heard & ~_SIGN, least), to_the_least, usual)
            negative = (heard ^ parities) >> 15  # all ones, with which the next line negates
            store(messages, edge, (magnitude ^ negative) - negative)
    store(state.steering, _UNSATISFIED, unsatisfied & _DECISION)


@stage
def _end_leg(legs: Legs, state: _State, lane: int, is_solved: bool) -> bool:
    """Joins the leg's errors to the draft, and a draft that is a solution to the best. Says if it was one."""
    own, sets, weights, seeds = (
        state.progress[lane],
        state.sets[lane],
        state.weights[lane],
        state.seeds[:, lane],
    )
    last = sets[_LAST if own.has_draft else _DRAFT]
    for error in range(len(last)):
        last[error] = state.marginals[error, lane] < 0
    if own.has_draft:
        is_solved = not join(state.patches, sets[_DRAFT], last, seeds, weights, legs) & UNSOLVED
    own.has_draft = legs.joins and not is_solved
    if is_solved:
        if own.solutions:
            own.disputed |= join(state.patches, sets[_BEST], sets[_DRAFT], seeds, weights, legs) & DISPUTED
        own.weight = 0
        for error in range(len(last)):
            sets[_BEST, error] = sets[_BEST if own.solutions else _DRAFT, error]
            own.weight += weights[error] * sets[_BEST, error]
        own.solutions += 1
    return is_solved


@stage
def _start(tables: _RelayTables, legs: Legs, state: _State, lane: int, syndrome: Any, weights: Any) -> None:
    own, steering = state.progress[lane], state.steering
    own.leg, own.left, own.spent, own.solutions = 0, legs.first_iterations, -1, 0
    own.weight, own.disputed, own.phase, own.has_draft = -1, 0, 0, 0
    steering[_FRESH, lane], steering[_LEAST, lane], steering[_SPAN, lane] = -1, legs.first_memory, 0
    for check, detector in enumerate(tables.detectors):
        state.seeds[check, lane] = (syndrome[detector >> 6] >> (detector & 63) & 1) * (_SIGN + _DECISION)
    for error in range(weights.shape[1]):
        state.weights[lane, error] = weights[own.shot, error]
        prior = (weights[own.shot, error] + WEIGHT_PARTS // 2) // WEIGHT_PARTS
        state.priors[error, lane] = min(max(prior, 1), MAX_PRIOR)


@stage
def _finish(tables: _RelayTables, state: _State, lane: int, found: Relayed) -> None:
    own = state.progress[lane]
    found.weights[own.shot], found.disputed[own.shot] = own.weight, own.disputed != 0
    found.iterations[own.shot] = own.spent
    prediction, correction = found.predictions[own.shot], found.corrections[own.shot]
    for error, is_held in enumerate(state.sets[lane, _BEST if own.solutions else _DRAFT]):
        if is_held:
            for word in range(len(prediction)):
                prediction[word] ^= tables.flips[error, word]
            if len(correction):
                correction[error >> 6] |= np.uint64(1 << (error & 63))
    for error in range(0 if own.solutions else found.marginals.shape[1]):
        found.marginals[own.shot, error] = state.marginals[error, lane]


@stage
def _start_leg(legs: Legs, own: Any, steering: Any, after_a_solution: bool) -> None:
    own.leg, own.spent, own.left = own.leg + 1, own.spent - 1, legs.iterations
    steering[_KEY], steering[_LEAST], steering[_SPAN] = (
        own.leg * _LEG_FACTOR,
        legs.least_memory,
        legs.memory_span,
    )
    cycle = legs.calm_legs + legs.noisy_legs
    own.phase = 0 if after_a_solution else (own.phase + 1) % cycle
    span = legs.prior_span * (cycle - own.phase) // legs.noisy_legs
    steering[_PRIOR_SPAN] = span if own.phase >= legs.calm_legs else 0


@compiled
def _relay(
    tables: _RelayTables,
    legs: Legs,
    state: _State,
    syndromes: Any,
    queue: Any,
    bounds: Any,
    weights: Any,
    found: Relayed,
) -> None:
    steering = state.steering
    taken = busy = 0
    for lane in range(LANES):
        state.progress[lane].shot = -1
    while taken < len(queue) or busy:
        for lane in range(LANES):
            if state.progress[lane].shot < 0 and taken < len(queue):
                state.progress[lane].shot = queue[taken]
                _start(tables, legs, state, lane, syndromes[queue[taken]], weights)
                taken, busy = taken + 1, busy + 1
        _update_errors(tables, state)
        _update_checks(tables, state, legs.scaling)
        for lane in range(LANES):
            own = state.progress[lane]
            steering[_RUNNING, lane] = steering[_FRESH, lane] = 0
            if own.shot < 0:
                continue
            own.spent += 1
            solved = not steering[_UNSATISFIED, lane]
            if not solved and own.left:
                own.left -= 1
                steering[_RUNNING, lane] = -1
                continue
            solved = _end_leg(legs, state, lane, solved)
            is_light = solved and not own.disputed and own.weight - bounds[own.shot] < legs.slack
            if is_light or own.solutions == legs.solutions or own.leg == legs.legs:
                _finish(tables, state, lane, found)
                own.shot, busy, steering[_PRIOR_SPAN, lane] = -1, busy - 1, 0
            else:
                _start_leg(legs, own, steering[:, lane], solved)
