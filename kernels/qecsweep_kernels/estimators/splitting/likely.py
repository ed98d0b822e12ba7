"""The likeliest failing sets of faults at a point's own noise, as far as a search finds them.

The two parts of a logical error have one syndrome and differ in an observable. So any decoder fails on one of
them. Moves that add no faults then lead from such parts to lighter and likelier sets.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from qecsweep_kernels.decoders.models.logicals import Floats, distinct, logical_errors, sets_of
from qecsweep_kernels.estimators.splitting.sets import FaultSets, Mover
from qecsweep_kernels.sampler.tables.streams import philox_key

_BATCHES = 9  # of logical errors, for each choice of weights
_EXPLORED = 1024  # failing sets


def log_chances(rates: Floats) -> Floats:
    """That an event acts, which it does if it happens an odd number of times."""
    return np.log(-np.expm1(-2 * rates) / 2)


def likely_failures(mover: Mover) -> csr_array:
    """A row for each set, likeliest first, and a column for each event."""
    weights, random = -log_chances(mover.noise.rates), np.random.default_rng(0)
    # Equal weights serve a decoder whose model is not that of the noise.
    parts = [part for own in (weights, np.ones(len(weights))) for part in _parts(mover, own, random)]
    tried = vstack([eye_array(len(weights), dtype=np.uint8), *parts], "csr")
    tried = tried[random.permutation(tried.shape[0])]  # so that the first show how slow the decoder is
    failing = tried[np.concatenate([batch.move(0, 0, 1) > 0 for batch in _batches(mover, tried)])]
    # The likeliest may all lie in one part of the circuit, so the ranks only thin out toward the rarest.
    count, even = failing.shape[0], np.linspace(0, 1, min(failing.shape[0], _EXPLORED), endpoint=False)
    ranks = even * len(even) + even**4 * (count - len(even))
    starts = failing[np.argsort(failing @ weights, kind="stable")[ranks.astype(int)]]
    sets = distinct(vstack([failing, *_explored(mover, starts)], "csr"))
    return sets[np.argsort(sets @ weights, kind="stable")]


def _parts(mover: Mover, weights: Floats, random: np.random.Generator) -> tuple[csr_array, csr_array]:
    """Of light logical errors, each shuffled and cut in the middle of its weight."""
    noise, batches = mover.noise, []
    observables = noise.observables[:, list(mover.scorer.scored)]
    for batch in islice(logical_errors(noise.detectors, observables, weights, random), _BATCHES):
        mover.deadline.check()
        batches.append(batch)
    logicals = distinct(vstack(batches, "csr"))
    if not logicals.shape[0]:
        return logicals, logicals
    cuts = max(len(weights), min(16 * len(weights), _EXPLORED))
    chosen = logicals[np.resize(np.argsort(logicals @ weights, kind="stable"), cuts)]
    rows, events = chosen.nonzero()
    events = events[np.lexsort((random.random(len(rows)), rows))]
    # The sets lie end to end on a line of weight, and a fault goes to the half that holds its own middle.
    totals = chosen @ weights
    middles = totals.cumsum() - totals / 2 + random.uniform(-1e-3, 1e-3, cuts)
    is_first = weights[events].cumsum() - weights[events] / 2 < middles[rows]
    first, second = (sets_of(rows[side], events[side], chosen.shape) for side in (is_first, ~is_first))
    return first, second


def _explored(mover: Mover, failing: csr_array) -> Iterator[csr_array]:
    """Hops seldom lead to a rare event, so for a while they take all events to be equally likely."""
    even = mover.with_rates(np.ones(len(mover.noise.rates)))
    chances = np.geomspace(0.5 / np.diff(failing.indptr).max(initial=1), 0.3, 4)
    for batch in _batches(mover, failing):
        for batch.mover in (mover, mover, even, even, even, mover, mover, mover):
            for dropped in chances:
                batch.move(0, dropped, 1)
            yield batch.events()


def _batches(mover: Mover, sets: csr_array) -> Iterator[FaultSets]:
    key, most, count = philox_key(0, b"likely"), mover.most_sets(0), sets.shape[0]
    for first in range(0, count, most):
        yield FaultSets.holding(mover, key, first, sets[first : first + most])
