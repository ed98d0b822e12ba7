"""One memory's error per round, from how its fidelity decays over the number of rounds r.

The fidelity 1 - 2P is A (1 - 2e)^r, where A takes up preparation and readout. Its logarithm is a line in r,
which is fitted by the binomial likelihood. Each interval is the range of its quantity over the lines whose
deviance is within that of the level of the best one's: the profile likelihood interval.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # loads `optimize` at its first use
from scipy.special import chdtrc, chdtri, fdtri, xlog1py, xlogy

from qecsweep.analysis import rates
from qecsweep.statistics.intervals import LEVEL, Floats

_RAYS = np.array([np.cos(angles := np.arange(256) * np.pi / 128), np.sin(angles)])
_LONGEST_RAY = 2.0**14  # standard errors


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float

    @staticmethod
    def over(values: Floats) -> "Estimate":
        """The first is the best."""
        return Estimate(float(values[0]), float(values.min()), float(values.max()))


@dataclass(frozen=True, slots=True)
class Decay:
    per_round: Estimate  # the chance that a round flips any observable
    amplitude: Estimate  # A, of each observable
    chi2_per_dof: float | None
    fits_poorly: bool  # then the intervals are wider
    observables: int

    def fidelity(self, rounds: Floats) -> Floats:
        each = rates.per_observable(self.per_round.value, self.observables)
        return np.asarray(self.amplitude.value * (1 - 2 * each) ** rounds)


def fit_decay(rounds: Floats, errors: Floats, kept: Floats, observables: int = 1) -> Decay:
    """Needs two numbers of rounds. A line is given by -log(fidelity) at the least and the most of them."""
    share = (rounds - rounds.min()) / np.ptp(rounds)
    basis = np.array([1 - share, share])

    def chances(ends: Floats) -> Floats:
        flips = -np.expm1(-ends.T @ basis) / 2
        return np.asarray(rates.per_observable(flips, 1 / observables).clip(1e-300))

    def deviance(ends: Floats) -> Floats:
        expected, seen = chances(np.abs(ends)), errors / kept
        right = xlog1py(kept - errors, (expected - seen) / (1 - expected))
        return np.asarray(2 * (xlogy(errors, seen / expected) + right).sum(axis=-1))

    def round_axes(lost: Floats) -> Floats:
        """Steps along these make the likely region about round, if the points have lost so much."""
        weighted = basis * np.sqrt(observables * kept / np.expm1(2 * lost.clip(1 / kept, 2)))
        return np.asarray(np.linalg.cholesky(np.linalg.inv(weighted @ weighted.T)))

    lost = -np.log1p(-2 * rates.per_observable((errors + 0.5) / (kept + 1), observables).clip(max=0.49))
    weights = np.sqrt(kept / np.expm1(2 * lost))
    best = np.abs(np.linalg.lstsq((basis * weights).T, lost * weights)[0])
    for _ in range(2):  # the first guess may be many standard errors off
        axes = round_axes(best @ basis)
        step = scipy.optimize.minimize(
            lambda step, start=best, axes=axes: deviance(start + axes @ step),
            [0.0, 0.0],
            method="Nelder-Mead",
            options={"initial_simplex": [[0, 0], [1, 0], [0, 1]], "xatol": 1e-2, "fatol": 1e-4},
        ).x
        best = np.abs(best + axes @ step)
        if np.hypot(*step) < 1:
            break

    least, freedom = float(deviance(best)), len(rounds) - 2
    fits_poorly = bool(freedom and chdtrc(freedom, least) < 1 - LEVEL)
    # Points that scatter by more than their counts explain tell the size of their own noise.
    rise = least / freedom * fdtri(1, freedom, LEVEL) if fits_poorly else chdtri(1, 1 - LEVEL)
    rays, radii = axes @ _RAYS, np.zeros(_RAYS.shape[1])
    for stride in _LONGEST_RAY / 2.0 ** np.arange(1, 25):
        radii += stride * (deviance((best[:, None] + (radii + stride) * rays).clip(0)) <= least + rise)
    first, last = np.column_stack([best, (best[:, None] + radii * rays).clip(0)])
    slopes = (last - first) / np.ptp(rounds)
    return Decay(
        Estimate.over(rates.per_observable(-np.expm1(-slopes.clip(0)) / 2, 1 / observables)),
        Estimate.over(np.exp((slopes * rounds.min() - first).clip(max=700))),
        least / freedom if freedom else None,
        fits_poorly,
        observables,
    )
