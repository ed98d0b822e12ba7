"""From noisy strengths, which may be negative, to their means given the data and what is expected of them.

How far strengths scatter about their expected values is itself measured (empirical Bayes). So a circuit that
describes the hardware well is kept where the data are thin, and one that does not is soon overruled.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax, xlogy

from qecsweep_kernels.decoders.models.conditionals import Floats
from qecsweep_kernels.decoders.models.table import Indices

_LEAST_SCATTER, _MOST_SCATTER = 0.01, 30.0  # as a share of the expected value
_FEW = 8  # so few errors cannot show that their scatter is small
_STEPS = np.linspace(-5, 5, 25)  # standard deviations


@dataclass(frozen=True, slots=True)
class Evidence:
    """In events: how often each error seems to have happened, and the variance that other errors add."""

    seen: Floats
    background: Floats

    def __getitem__(self, rows: Indices) -> "Evidence":
        return Evidence(self.seen[rows], self.background[rows])


def pooled_events(evidence: Evidence, expected: Floats, kinds: Indices, classes: Indices) -> Floats:
    """The totals of classes are drawn toward `expected`, and then each error toward its share of its class.

    Errors of one kind are taken to scatter alike. A class lies within a kind.
    """
    sizes, firsts = np.bincount(classes), np.unique(classes, return_index=True)[1]
    totals = Evidence(sums(classes, evidence.seen), sums(classes, evidence.background))
    evidence = Evidence(evidence.seen, (totals.background / sizes)[classes])
    expected_totals, ratios = sums(classes, expected), np.zeros(len(sizes))
    found = np.zeros(len(expected))
    for kind in np.unique(kinds):
        own = np.flatnonzero(kinds[firsts] == kind)
        scaled = _scaled(totals[own], expected_totals[own])
        ratios[own] = _shrunk(totals[own], scaled, len(own) - 1) / expected_totals[own]
        rows = np.flatnonzero(kinds == kind)
        found[rows] = expected[rows] * ratios[classes[rows]]
        if len(shared := rows[sizes[classes[rows]] > 1]):
            found[shared] = _shrunk(evidence[shared], found[shared], len(rows) - len(own))
        found[rows] = np.maximum(found[rows], np.minimum(_resolution(evidence[rows]), expected[rows]))
    return found


def sums(groups: Indices, values: Floats) -> Floats:
    return np.bincount(groups, values).astype(np.float64)


def _resolution(evidence: Evidence) -> float:
    """The least number of events that the data can vouch for. It is about 0 if the model has all errors.

    Correlations that the model lacks push some estimates further below 0 than their noise can. That shows
    how far off any may be. A decoder suffers much from an error that it wrongly takes for impossible.
    """
    below = evidence[np.flatnonzero(evidence.seen < 0)]
    excess = (below.seen**2 - below.background).mean() if len(below.seen) else 0
    return float(np.sqrt(max(excess, 0)))


def _scaled(evidence: Evidence, expected: Floats) -> Floats:
    """By the one factor that fits the sum."""
    total = Evidence(evidence.seen.sum(keepdims=True), evidence.background.sum(keepdims=True))
    whole = expected.sum(keepdims=True)
    return expected * float(_posterior_mean(total, whole, 3.0)[0] / whole[0])


def _shrunk(evidence: Evidence, expected: Floats, freedom: int) -> Floats:
    """The scatter is the likeliest, if `freedom` of the misfits are free."""
    misfits, noise = (evidence.seen - expected) ** 2, evidence.background + expected
    low, high = 0.5 if freedom < _FEW else _LEAST_SCATTER, _MOST_SCATTER
    for _ in range(12):
        middle = np.sqrt(low * high)
        variances = noise + (middle * expected) ** 2
        surplus = (misfits / variances - freedom / len(expected)) @ (expected**2 / variances)
        is_explained = surplus <= 0 or not freedom
        low, high = (low, middle) if is_explained else (middle, high)
    return _posterior_mean(evidence, expected, high)


def _posterior_mean(evidence: Evidence, expected: Floats, scatter: float) -> Floats:
    """Under a log-normal prior. With its background added, a count is taken to be Poisson's.

    The integral runs over two grids together, as either the prior or the likelihood may be the narrower.
    """
    width = np.sqrt(np.log1p(scatter**2))
    centre, background = np.log(expected)[:, None] - width**2 / 2, evidence.background[:, None]
    counts = np.maximum(evidence.seen[:, None] + background, 0)
    by_prior = centre + width * _STEPS
    by_data = np.maximum(np.sqrt(np.maximum(counts, background) + 0.25) + _STEPS / 2, 0) ** 2 - background
    by_data = np.log(np.maximum(by_data, 1e-3 * np.minimum(by_data[:, -1:], np.exp(by_prior[:, :1]))))
    between = np.linspace(by_prior[:, len(_STEPS) // 2], by_data[:, len(_STEPS) // 2], len(_STEPS), axis=1)
    logs = np.sort(np.hstack([by_prior, by_data, between]), axis=1)
    events = np.exp(logs)
    log_density = xlogy(counts, events + background) - events - ((logs - centre) / width) ** 2 / 2
    weights = softmax(log_density + np.log(np.gradient(logs, axis=1) + 1e-12), axis=1)
    return np.asarray((weights * events).sum(axis=1))
