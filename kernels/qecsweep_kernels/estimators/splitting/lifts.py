"""Raising rare events at the top of the ladder, so that what fails at its bottom also fails there.

A failing set's *gain* is its chance at the top over that at the bottom. One scale for all noise gives little
gain to a set of few faults. Such sets can make most errors and yet never be met at the top, and no moves need
lead to them. So their rarest events are *lifted*, until they gain as much as the rest.

Invariant: lifts only choose the way down, and are gone at the bottom. Any lifts leave the estimate unbiased.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.decoders.models.logicals import Floats
from qecsweep_kernels.estimators.splitting.likely import log_chances
from qecsweep_kernels.estimators.splitting.noise import ScalableNoise

UNIT = 1 / 16  # of the logarithm of a rate. Lifts are whole numbers, so every device sums them alike.
MOST_HIDDEN = 100  # a failing set's share of the errors at the bottom, over its share at the top
_SLACK, _SLACK_PER_FAULT = math.log(8), 0.25  # a set that falls short of the gain by less is left alone
_NOTABLE = math.log(1e-5)  # the chance at the top, once lifted, above which a set has the least slack
_RAREST = math.log(200)  # sets with so much less than all errors are left alone too
_FAMILY, _RARE_FAMILY = 8, 0.1  # so many lifted events speak for a family with so few faults in a shot
_HIGHEST = math.log(0.45)  # the chance to which an event can be lifted

Lifts = NDArray[np.int32]  # by event


def lifted(rates: Floats, lifts: Lifts, share: float = 1.0) -> Floats:
    return np.asarray(rates * np.exp(share * UNIT * lifts))


def choose_lifts(
    sets: csr_array, noise: ScalableNoise, top: float, adds_errors: Callable[[Lifts], bool], has_errors: bool
) -> Lifts | None:
    """For the highest gain, within a factor of e, that does not yet add clearly to the errors at the top.

    None if the top `has_errors` without them, and the sets that fall short of that gain are too rare to
    matter. The sets come likeliest first.
    """
    rates, families = noise.rates, _rare_families(noise, top)
    at_bottom, at_top = sets @ log_chances(rates), sets @ log_chances(top * rates)
    gains = at_top - at_bottom

    def lifts_for(gain: float, is_short: NDArray[np.bool_]) -> Lifts:
        lifts = _lifts_to(at_bottom[is_short] + gain, sets[is_short], top * rates)
        for family in families:
            if np.count_nonzero(own := lifts[family]) >= _FAMILY:
                lifts[family[own == 0]] = np.median(own[own > 0])
        return lifts

    # The step doubles until a gain adds errors, and halves from then on.
    gain, step, is_bracketed = gains.min(initial=np.inf), 1.0, False  # logarithms
    while step >= 1 and gain < -at_bottom.min(initial=0):
        if adds_errors(lifts_for(gain + step, gains < gain + step)):
            is_bracketed = True
        else:
            gain += step
        step = step / 2 if is_bracketed else 2 * step
    if not has_errors:
        return lifts_for(gain, gains < gain)
    # A large code has countless rare sets with a fault fewer than the rest, and its moves do lead to those.
    slack = np.minimum(_SLACK + _SLACK_PER_FAULT * np.diff(sets.indptr), math.log(MOST_HIDDEN))
    is_short = gains < gain - np.where(at_bottom + gain > _NOTABLE, _SLACK, slack)
    matters = is_short.any() and (not is_bracketed or adds_errors(lifts_for(gain + _RAREST, is_short)))
    return lifts_for(gain, is_short) if matters else None


def _rare_families(noise: ScalableNoise, top: float) -> list[NDArray[np.intp]]:
    """Events with about one rate and as many detectors, of which few shots at the top have any.

    A rare fault that recurs all over a large circuit is found in only some places. The others follow those.
    """
    kinds = np.column_stack([np.log2(noise.rates).round(), np.diff(noise.detectors.indptr)])
    numbers = np.unique(kinds, axis=0, return_inverse=True)[1].ravel()
    is_rare = (np.bincount(numbers) > _FAMILY) & (top * np.bincount(numbers, noise.rates) < _RARE_FAMILY)
    return [np.flatnonzero(numbers == number) for number in np.flatnonzero(is_rare)]


def _lifts_to(wanted: Floats, sets: csr_array, rates: Floats) -> Lifts:
    """The rarest events of each set rise to one level, at which the logarithm of its chance is that wanted.

    The first sets go first, so that later ones take only what they still lack.
    """
    before, sizes = log_chances(rates), np.diff(sets.indptr)
    # Rows are filled up with an event that is certain.
    events, after = np.full((len(sizes), sizes.max(initial=0)), len(rates)), np.r_[before, 0]
    events[np.arange(events.shape[1]) < sizes[:, None]] = sets.indices
    for rows in np.split(np.arange(len(sizes)), np.unique(np.geomspace(1, len(sizes) + 1, 64).astype(int))):
        # Column k has the level if a set's k + 1 rarest events rise. The right k is that of the lowest.
        rising = np.sort(after[events[rows]], axis=1)
        others = rising.sum(axis=1, keepdims=True) - rising.cumsum(axis=1)
        levels = (wanted[rows, None] - others) / np.arange(1, events.shape[1] + 1)
        np.maximum.at(after, events[rows], levels.min(axis=1, keepdims=True, initial=_HIGHEST))
    raised = np.flatnonzero(after[:-1] > before)
    lifts = np.zeros(len(rates), np.int32)
    lifts[raised] = np.round(np.log(-np.log1p(-2 * np.exp(after[raised])) / 2 / rates[raised]) / UNIT)
    return lifts
