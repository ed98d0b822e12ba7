"""How strongly a point's error rate depends on each kind of noise.

Any point can have variants that are run, and differenced. A stratified one needs none, as its faults are
Poisson events. So the derivative of the rate's logarithm, in the logarithm of one kind's strength, is the
mean number of that kind's faults in an error, less their mean number in a kept shot. A fault counts by how
fast its rate grows with that strength, which is about 1 for weak noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from qecsweep.analysis.budget import Budgets
from qecsweep.analysis.samples import TAIL
from qecsweep.analysis.selection import rate_columns
from qecsweep.columns import VARIED_KIND, VARIED_SCALE
from qecsweep.config.variants import SCALES
from qecsweep.noise.kinds import noise_kinds
from qecsweep.statistics.intervals import Floats
from qecsweep.statistics.strata import Strata
from qecsweep.statistics.weighted import estimate
from qecsweep_kernels.circuit.model import rewritten, written
from qecsweep_kernels.circuit.scaling import scale_noise
from qecsweep_kernels.estimators.stratified.faults import Faults, Origin, counted_faults, origins
from qecsweep_kernels.sampler.program import Program

LEAST_ERRORS = 30  # effective ones, for their mean to be about normal
_KEPT_SHOTS = 1 << 16  # that are drawn to find what post-selection lets through
_LEAST_CHANCE = 1e-5  # of a stratum among kept shots
_VAGUEST = 2.1  # the ratio of the ends of the interval of 30 errors
_STEP = 1e-7
_MOST_UNSEEN = 0.01  # of the error rate, in strata that have no shot to replay


@dataclass(frozen=True, slots=True)
class Slopes:
    """Of a quantity's logarithm, in that of each kind's strength."""

    kinds: list[str]
    values: Floats
    covariance: Floats

    def over(self, kinds: list[str]) -> "Slopes":
        chosen = np.array([[kind == own for own in self.kinds] for kind in kinds], float)
        return Slopes(kinds, chosen @ self.values, chosen @ self.covariance @ chosen.T)


def error_rate_slopes(budgets: Budgets, point_id: str) -> Slopes | None:
    """None if too few errors can be replayed."""
    program = budgets.program(point_id)
    faults, strata = counted_faults(program), budgets.totals(point_id)
    kinds, parts = _parts_of_events(program, faults)
    if not kinds or (in_errors := _mean_in_errors(budgets, point_id, strata, faults, parts)) is None:
        return None
    in_kept = faults.rates.events.rates @ parts, np.zeros((len(kinds), len(kinds)))
    if program.postselect:
        in_kept = _mean_in_kept(budgets, point_id, strata, parts)
    return Slopes(kinds, in_errors[0] - in_kept[0], in_errors[1] + in_kept[1])


def differenced_slopes(variants: pd.DataFrame) -> Slopes | None:
    """From the rows of one point's variants. None unless each has errors enough."""
    kinds, values, variances = [], [], []
    for kind, pair in variants.groupby(VARIED_KIND, sort=False):
        rate, low, high = rate_columns(pair)
        if sorted(pair[VARIED_SCALE]) != [*SCALES] or not np.all((rate > 0) & (high < _VAGUEST * low)):
            return None
        step = np.diff(np.log(pair[VARIED_SCALE].to_numpy(float)))[0]
        kinds.append(str(kind))
        values.append(np.diff(np.log(rate))[0] / step)
        variances.append(np.sum((np.log(high / low) / (2 * ndtri(1 - TAIL))) ** 2) / step**2)
    return Slopes(kinds, np.array(values), np.diag(variances) + 1e-30 * np.eye(len(kinds)))


def suppression_slopes(by_size: dict[float, Slopes]) -> Slopes:
    """Of 1 / Λ: twice the slope in size of the error rates' slopes, along a weighted line."""
    kinds = list(dict.fromkeys(kind for slopes in by_size.values() for kind in slopes.kinds))
    sizes, every = np.array([*by_size]), [slopes.over(kinds) for slopes in by_size.values()]
    weights = 1 / np.array([np.trace(slopes.covariance) for slopes in every])
    offsets = sizes - np.average(sizes, weights=weights)
    factors = 2 * weights * offsets / np.sum(weights * offsets**2)
    values, covariances = (np.array([getattr(s, name) for s in every]) for name in ("values", "covariance"))
    return Slopes(kinds, factors @ values, np.tensordot(factors**2, covariances, 1))


def _parts_of_events(program: Program, faults: Faults) -> tuple[list[str], Floats]:
    """The kinds, and the derivative of the logarithm of each event's rate in that of each kind's strength."""
    by_instruction, totals = noise_kinds(program.task.circuit), faults.rates.events.rates
    rates: dict[str, Floats] = {}
    for origin, first, growth in _growths(program, by_instruction):
        # The sites of an instruction in a loop are its groups of targets, again and again.
        sites = np.resize(by_instruction[first], len(origin.events))
        for kind in dict.fromkeys(sites.tolist()):
            events = origin.events[sites == kind]
            own = rates.setdefault(kind, np.zeros(len(totals)))
            np.add.at(own, events.ravel(), np.tile(growth, len(events)))
    table = np.reshape([*rates.values()], (len(rates), len(totals))).T
    return [*rates], table * np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)[:, None]


def _growths(program: Program, kinds: list[list[str]]) -> Iterator[tuple[Origin, int, Floats]]:
    """Each channel, an instruction of it, and how fast its rates grow with that one's kind of noise.

    Only a chain of `E` has several instructions. Its kinds are made weaker in turn.
    """
    circuit, channels = program.task.circuit, [origin for origin in origins(program) if any(origin.rates)]
    turns = [0] * len(kinds)  # by instruction
    firsts: dict[int, list[int]] = {}  # by a channel's source: its first instruction of each kind
    own: list[int] = []
    for index, instruction in enumerate(written(circuit)):
        if instruction.name != "ELSE_CORRELATED_ERROR":
            firsts[index] = own = []
        known = [kinds[first] for first in own]
        own += [index] * (kinds[index] not in known)
        turns[index] = [*known, kinds[index]].index(kinds[index])

    def weaker(turn: int) -> Program:
        factors = (1 - _STEP * (each == turn) for each in turns)
        scaled = rewritten(circuit, lambda instruction: written(scale_noise((instruction,), next(factors))))
        return Program(replace(program.task, circuit=scaled), program.compiled)

    for turn in sorted(set(turns)):
        rates = {origin.channel.source: origin.rates for origin in origins(weaker(turn))}
        for origin in channels:
            for first in firsts[origin.channel.source][turn : turn + 1]:
                yield origin, first, np.subtract(origin.rates, rates[origin.channel.source]) / _STEP


def _mean_in_errors(
    budgets: Budgets, point_id: str, strata: Strata, faults: Faults, parts: Floats
) -> tuple[Floats, Floats] | None:
    """With its covariance: from the shots within each stratum, and from the strata's own weights."""
    errors = estimate(strata).errors_by_stratum
    shares = errors / (errors.sum() or 1)
    means, weight_variances = np.zeros((len(shares), parts.shape[1])), np.zeros(len(shares))
    covariance, squares, heaviest, unseen = np.zeros((parts.shape[1],) * 2), 0.0, 0.0, 0.0
    for stratum in np.flatnonzero(shares).tolist():
        if stratum not in strata.samples["exact"]:
            sums = strata.samples["estimate"][stratum].weights
            weight_variances[stratum] = shares[stratum] ** 2 * sums.errors_squared / sums.errors**2
        replayed = list(budgets.failing_events(point_id, stratum)) if stratum else []
        ratios = np.concatenate(
            [[], *(faults.ratios_to(drawn)[rows].prod(axis=1) for rows, drawn in replayed)]
        )
        if not ratios.any():
            unseen += shares[stratum] * bool(stratum)
            continue
        counts = np.concatenate([parts[rows].sum(axis=1) for rows, _ in replayed])
        means[stratum], weights = np.average(counts, 0, ratios), shares[stratum] * ratios / ratios.sum()
        covariance += _scatter(counts - means[stratum], weights**2)
        squares, heaviest = squares + np.sum(weights**2), max(heaviest, weights.max())
    if unseen > _MOST_UNSEEN or not 0 < squares <= 1 / LEAST_ERRORS:
        return None
    mean = shares @ means / (1 - unseen)
    # One error more gives some width to a kind that none of these holds.
    return mean, covariance + _scatter(means - mean, weight_variances) + heaviest**2 * np.eye(len(mean))


def _mean_in_kept(budgets: Budgets, point_id: str, strata: Strata, parts: Floats) -> tuple[Floats, Floats]:
    """The ledger lists no kept shots, so some are drawn, stratum by stratum until no more pass."""
    chances = strata.chances(int(strata.mean_faults + 6 * strata.mean_faults**0.5 + 6))
    counts, weights, kept = [], [], 0.0
    for stratum, chance in enumerate(chances.tolist()):
        if chance > _LEAST_CHANCE * kept:
            shots = max(_KEPT_SHOTS // 32, round(_KEPT_SHOTS * chance))
            events = budgets.replay(point_id, 0).kept_events(stratum, shots)
            counts.append(parts[events].sum(axis=1))
            weights.append(np.full(len(events), chance / shots))
            kept += weights[-1].sum()
    if not kept:
        return np.zeros(parts.shape[1]), np.full((parts.shape[1],) * 2, np.inf)
    every, shares = np.concatenate(counts), np.concatenate(weights) / kept
    return shares @ every, _scatter(every - shares @ every, shares**2)


def _scatter(deviations: Floats, weights: Floats) -> Floats:
    return np.asarray(deviations.T @ (weights[:, None] * deviations))
