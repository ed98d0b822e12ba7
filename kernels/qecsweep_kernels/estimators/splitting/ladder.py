"""The ladder for a number of moves, and the populations that go down it.

Invariant: a ladder comes from pilots whose draws no estimate uses, and which no seed changes. Populations are
therefore unbiased, and those of all seeds are alike.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.splitting.lifts import MOST_HIDDEN, Lifts, choose_lifts, lifted
from qecsweep_kernels.estimators.splitting.likely import likely_failures, log_chances
from qecsweep_kernels.estimators.splitting.noise import TOO_FEW_ERRORS
from qecsweep_kernels.estimators.splitting.outcome import FEWEST_MOVES, SETS, Population
from qecsweep_kernels.estimators.splitting.populations import Populations
from qecsweep_kernels.estimators.splitting.sets import HOPS_PER_DROP, TRIES, FaultSets, Mover
from qecsweep_kernels.sampler.tables.streams import philox_key

_MOVES_PER_RUNG = 8
_THINNED_RUNGS = 4 * TRIES // _MOVES_PER_RUNG  # a thinning passes these at once, and takes half their moves
_DIRECT_SHARE = 8  # one in so many of a set's moves is a direct shot at the top
_FAILING_AT_TOP = 0.25  # of a set's direct shots, on average
_PILOT_FAILURES = 16
_FEWEST_DIRECT_SHOTS = FEWEST_MOVES // _DIRECT_SHARE
_TRIAL_SHOTS, _LIFTED_FAILURES = range(1024), 64  # lifts may make so many more of these fail
_SATURATED = 4  # faults in a shot for each event
_TOP_OF_LIFTS_ALONE = 2.0  # where no scale gives errors by itself
_LIKELIEST = 1 / 16  # of the chance of all failing sets that were found
_SCALE_STEP = 1.15
_PILOT_RUNGS, _PILOT_SETS = 96, 256
_BEST_ACCEPTANCE = 0.37  # 1/e, at which a set that needs all its faults is renewed fastest


@dataclass(frozen=True, slots=True)
class Rung:
    scale: float  # of the noise, where the point's own is 1
    is_thinned: bool  # the sets get there by thinning, and not by their weights alone
    dropped: float  # the share of its faults that a set drops in a move
    moves: int


@dataclass(frozen=True, slots=True)
class Ladder:
    top: float
    direct_shots: int
    rungs: list[Rung]


class Splitter:
    def __init__(self, mover: Mover) -> None:
        self._mover = mover
        self.ladder = cache(self._ladder)
        plain_top, rates = self._top_scale(_FEWEST_DIRECT_SHOTS), mover.noise.rates
        self.highest_scale = top = plain_top or _TOP_OF_LIFTS_ALONE
        self._likely = likely_failures(mover) if top > 1 else csr_array((0, len(rates)))
        self._chances = np.exp(self._likely @ log_chances(rates))
        most = _failures(mover, top, _TRIAL_SHOTS) + _LIFTED_FAILURES

        def adds_errors(lifts: Lifts) -> bool:
            return _failures(mover.with_rates(lifted(rates, lifts)), top, _TRIAL_SHOTS) > most

        self.lifts = choose_lifts(self._likely, mover.noise, top, adds_errors, has_errors=bool(plain_top))
        self._top_mover = mover if self.lifts is None else mover.with_rates(lifted(rates, self.lifts))
        if not plain_top and not self.failures(_TRIAL_SHOTS):
            raise InputError(TOO_FEW_ERRORS)
        self._tuned_scales = np.geomspace(1, top, _PILOT_RUNGS)
        # Lifted sets have fewer faults, and moves that suited them would be too bold for the others.
        self._tuned_drops = self._tune_drops(None if plain_top else self.lifts)

    def populations(self, moves: int, key: int, indices: range, size: int = SETS) -> Iterator[Population]:
        """Each decodes `size` times `moves` shots."""
        ladder, must_move = self.ladder(moves), self._must_move()
        tries = TRIES if any(rung.is_thinned for rung in ladder.rungs) else 1
        at_once = max(1, self._top_mover.most_sets(ladder.top, tries) // size)
        at_top = np.exp(self._likely @ log_chances(ladder.top * self._top_mover.noise.rates))
        for first in range(0, len(indices), at_once):
            chosen = indices[first : first + at_once]
            batch = Populations(
                self._mover, key, chosen, size, ladder.top, ladder.direct_shots, tries, self.lifts
            )
            for rung in ladder.rungs:
                if rung.is_thinned:
                    batch.thin(rung.scale)
                batch.step(rung.scale, rung.dropped, rung.moves)
            for top_rate, found in zip(batch.top_rates, batch.results(must_move), strict=True):
                is_unseen = MOST_HIDDEN * at_top * found.estimate < self._chances * top_rate
                yield replace(found, unseen=float(self._chances[is_unseen].sum()))

    def failures(self, shots: range) -> int:
        """Among direct shots at the highest top, which no estimate uses."""
        return _failures(self._top_mover, self.highest_scale, shots)

    def _must_move(self) -> NDArray[np.bool_]:
        """All events but those of sets that may well stay: of one or two faults, and the likeliest."""
        may_stay = (np.diff(self._likely.indptr) <= 2) | (self._chances > _LIKELIEST * self._chances.sum())
        return ~np.isin(np.arange(self._likely.shape[1]), self._likely[may_stay].indices)

    def _ladder(self, moves: int) -> Ladder:
        """Where errors are common enough without one, it has no rungs, and every move is a direct shot."""
        lower = self._top_scale(moves // _DIRECT_SHARE) if self.lifts is None else None
        top = lower or self.highest_scale
        count = (moves - moves // _DIRECT_SHARE) // _MOVES_PER_RUNG if top > 1 else 0
        scales, rungs, place = np.geomspace(top, 1, count + 1).tolist(), [], 0
        while place < count:
            far = place + _THINNED_RUNGS
            thins = far <= count and self._thinning_pays(scales[place], scales[far])
            place = far if thins else place + 1
            own_moves = 2 * TRIES if thins else _MOVES_PER_RUNG
            rungs.append(Rung(scales[place], thins, self._dropped(scales[place]), own_moves))
        return Ladder(top, moves - count * _MOVES_PER_RUNG, rungs)

    def _thinning_pays(self, scale: float, lower: float) -> bool:
        """By rough sizes of the variance that each way adds to the weights.

        A thinning must keep the faults that a set needs. Weights vary with the number of the others.
        """
        dropped, step = self._dropped(lower), math.log(scale / lower)
        needed = 1 / (dropped * (1 + HOPS_PER_DROP))
        renewals = _THINNED_RUNGS * _MOVES_PER_RUNG * dropped * _BEST_ACCEPTANCE
        by_weights = 2 * step**2 * lower * self._mover.mean_faults / max(renewals, 1)
        return step * needed < math.log1p(TRIES * by_weights)

    def _dropped(self, scale: float) -> float:
        return float(np.interp(scale, self._tuned_scales, self._tuned_drops))

    def _top_scale(self, direct_shots: int) -> float | None:
        """About the weakest noise at which enough of those fail. None if the noise saturates before that."""
        mover, rate = self._mover, _FAILING_AT_TOP / direct_shots
        scale, shots = max(1.0, rate / mover.mean_faults), range(round(_PILOT_FAILURES / rate))
        while (failures := _failures(mover, scale, shots)) < _PILOT_FAILURES:
            if scale * mover.mean_faults > _SATURATED * len(mover.noise.rates):
                return None
            scale *= _SCALE_STEP if failures else _SCALE_STEP**2
        return scale

    def _tune_drops(self, lifts: Lifts | None) -> list[float]:
        """Down a short ladder. The share accepted falls about exponentially with the share dropped."""
        top, key = self.highest_scale, philox_key(0, b"drops")
        pilot = Populations(self._mover, key, range(1), _PILOT_SETS, top, _FEWEST_DIRECT_SHOTS, lifts=lifts)
        tuned = [0.1]
        for scale in [top] * 8 + self._tuned_scales[::-1].tolist():
            accepted = np.clip(pilot.step(scale, tuned[-1], 1), 0.02, 0.9)
            tuned.append(min(0.5, tuned[-1] * float(np.log(_BEST_ACCEPTANCE) / np.log(accepted)) ** 0.5))
        return tuned[::-1][:_PILOT_RUNGS]


def _failures(mover: Mover, scale: float, shots: range) -> int:
    key, most = philox_key(0, b"top"), mover.most_sets(scale)
    batches = (shots[first : first + most] for first in range(0, len(shots), most))
    return sum(int(FaultSets(mover, key, batch, scale).move(scale, 1.0, 1).sum()) for batch in batches)
