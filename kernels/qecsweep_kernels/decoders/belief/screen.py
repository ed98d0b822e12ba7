"""A first stage that settles the shots whose answer is plain, and doubts the rest.

A wrong answer differs from the true errors by a logical error, so how plain a shot must be follows from the
code's distance. A solution is trusted if it is hardly heavier than a lower bound on all solutions, or if two
that agree come within a few iterations. A second pass, under priors from the other basis, may take longer.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from qecsweep_kernels.decoders.belief.decoder import BeliefPass, after_other_basis
from qecsweep_kernels.decoders.belief.graph import TYPICAL_PRIOR, WEIGHT_PARTS
from qecsweep_kernels.decoders.belief.greedy import DeviceGreedy, HostGreedy, greedy_tables
from qecsweep_kernels.decoders.belief.legs import Legs, Relayed
from qecsweep_kernels.decoders.models.heralded import heralded_errors
from qecsweep_kernels.decoders.stages.interface import (
    CompiledStage,
    Decoded,
    DecodingTask,
    Stage,
    TakesPriors,
    Target,
    Wrapper,
)
from qecsweep_kernels.decoders.stages.masks import DetectorSet
from qecsweep_kernels.decoders.stages.priors import WithPriors
from qecsweep_kernels.shots.records import DeviceArray

_TYPICAL_WEIGHT = TYPICAL_PRIOR * WEIGHT_PARTS
_CONFIRMING_GAP = 30  # decibels. With it the judge adds under 1% to the errors, and with 25 up to 2%


def distance_of(task: DecodingTask) -> int:
    """An estimate. A window has the distance of the whole, as a few faults can always flip its carry."""
    return task.cut_from.distance if task.cut_from else heralded_errors(task.model).own_basis[0].distance


def can_screen(task: DecodingTask) -> bool:
    """Heralds, or a distance below 3, make a single fault ambiguous, and then no answer is plain."""
    return not len(heralded_errors(task.model).by_herald) and distance_of(task) > 2


class Screen(CompiledStage):
    def __init__(
        self,
        task: DecodingTask,
        legs: Legs,
        target: Target,
        one_basis: bool = False,
        needs_both: bool = False,
        judge: Stage | None = None,
    ) -> None:
        """`legs` gives the iterations, the memory and the scaling. `judge` may confirm an answer in doubt.

        With `needs_both`, an answer is in doubt if only the second pass found one.
        """
        whole, distance = heralded_errors(task.model), distance_of(task)
        errors, self._xp = whole.own_basis[0], target.xp
        # The limits were fitted to the errors that they add to those of a search of every shot.
        few, more = np.clip(-(-(distance**2) // 11), 2, 16), int(min(6 * 2 ** (min(distance - 5, 8) / 2), 48))
        self._iterations = more if one_basis else few
        self._slack = round(_TYPICAL_WEIGHT * np.clip((distance - 5.5) / 10, 1 / 48, 1))
        self._pass = BeliefPass(errors, legs._replace(legs=1, solutions=2, slack=self._slack), target)
        self._is_light = _LightShots(task, target)
        self._correctable = (distance - 1) // 2 * _TYPICAL_WEIGHT
        # Two of those faults may be of the rarest kind.
        rarest = int(self._pass.graph.weights.max(initial=0))
        self._heaviest_few = self._correctable + int(
            np.clip(2 * (rarest - _TYPICAL_WEIGHT), 0, _TYPICAL_WEIGHT)
        )
        self.greedy: DeviceGreedy | HostGreedy | None = None
        if tables := greedy_tables(self._pass.graph, errors.errors.detectors.shape[1]):
            self.greedy = DeviceGreedy(tables, target.xp) if target.device == "gpu" else HostGreedy(tables)
        self._judge = judge and cache(lambda: judge.compile(task.for_stage(judge, gaps=True), target))
        self._second, self._needs_both = None, needs_both
        if not one_basis and (first := after_other_basis(whole, legs._replace(legs=2, solutions=1), target)):
            second = BeliefPass(errors, legs._replace(legs=3, solutions=2), target, own_priors=True)
            self._second = WithPriors(_DoubtingSlowShots(second, more), errors, target, first)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        xp, shots = self._xp, len(syndromes)
        found, bounds = Relayed.blank(self._pass.graph, shots, xp), xp.zeros(shots, np.int32)
        rows = xp.arange(shots)
        if self.greedy:
            rows = xp.flatnonzero(self.greedy.run(syndromes, self._slack, found.predictions, bounds))
            found.predictions[rows] = 0
        self._pass.relay.run(syndromes, rows.astype(np.int32), bounds, None, found)
        decoded = Decoded(found.predictions, unsolved=found.weights < 0, doubtful=found.disputed)
        weights, bounds = found.weights[rows], bounds[rows]
        # Fewer faults than half the distance must be decoded right, and a heavy solution has missed them.
        is_few = bounds <= self._heaviest_few
        is_few[is_few] = self._is_light(syndromes[rows[is_few]])
        is_far = (weights < 0) | (weights - bounds >= self._slack) & (weights > self._correctable)
        slow = rows[(weights < 0) | found.disputed[rows] | (found.iterations[rows] > self._iterations)]
        found.disputed[slow] = True
        if self._second and len(slow):
            second = self._second.decode(syndromes[slow])
            is_solved, earlier = ~second.flags("unsolved"), decoded.take(slow)
            differs = (second.predictions != earlier.predictions).any(axis=1)
            differs[earlier.flags("unsolved")] = self._needs_both
            second = replace(second, doubtful=second.flags("doubtful") | differs)
            decoded.put(slow[is_solved], second.take(xp.flatnonzero(is_solved)))
        found.disputed[rows[is_few & is_far]] = True
        if self._judge and len(rows := rows[~is_few & (found.disputed & ~decoded.flags("unsolved"))[rows]]):
            judged = self._judge().decode(syndromes[rows])
            assert judged.gaps is not None
            found.disputed[rows] = judged.disputes(found.predictions[rows]) | (judged.gaps < _CONFIRMING_GAP)
        return decoded


class _DoubtingSlowShots(TakesPriors):
    def __init__(self, inner: BeliefPass, iterations: int) -> None:
        self._inner, self._iterations = inner, iterations

    def decode(self, syndromes: DeviceArray, priors: DeviceArray | None = None) -> Decoded:
        found = self._inner.run(syndromes, priors)
        doubtful = found.disputed | (found.iterations > self._iterations)
        return Decoded(found.predictions, unsolved=found.weights < 0, doubtful=doubtful)


class _LightShots:
    """Those that fewer faults than half the distance could have made. Each must be decoded right."""

    def __init__(self, task: DecodingTask, target: Target) -> None:
        errors = heralded_errors(task.model).own_basis[0]
        self._most = (distance_of(task) - 1) // 2 * int(errors.errors.degrees.max(initial=0))
        self._basis = DetectorSet(errors.errors.is_flipped, target.xp)

    def __call__(self, syndromes: DeviceArray) -> DeviceArray:
        lit = self._basis.count(syndromes)
        return (lit > 0) & (lit <= self._most)


class DoubtingLightShots(Wrapper):
    def __init__(self, inner: CompiledStage, task: DecodingTask, target: Target) -> None:
        super().__init__(inner)
        self._is_light = _LightShots(task, target)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        decoded = self.inner.decode(syndromes)
        return replace(decoded, doubtful=decoded.flags("doubtful") | self._is_light(syndromes))
