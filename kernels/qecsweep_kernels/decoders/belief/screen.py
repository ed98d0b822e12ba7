"""A first stage that settles the shots whose answer is plain from one basis, and doubts the rest.

A wrong answer differs from the true errors by a logical error, so how plain a shot must be follows from the
code's distance. A solution is trusted if it is hardly heavier than a lower bound on all solutions. Where a
shot has more faults than the distance protects against, two that agree and come quickly are trusted too.
"""

from dataclasses import replace

import numpy as np

from qecsweep_kernels.decoders.belief.decoder import BeliefPass
from qecsweep_kernels.decoders.belief.graph import TYPICAL_PRIOR, WEIGHT_PARTS
from qecsweep_kernels.decoders.belief.greedy import DeviceGreedy, HostGreedy, greedy_tables
from qecsweep_kernels.decoders.belief.legs import Legs, Relayed
from qecsweep_kernels.decoders.models.heralded import HeraldedErrors
from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, Target, Wrapper
from qecsweep_kernels.shots.bits import count_bits, pack
from qecsweep_kernels.shots.records import DeviceArray

_MOST_ITERATIONS = 64


def can_screen(errors: HeraldedErrors) -> bool:
    """Heralds, or a distance below 3, make a single fault ambiguous, and then no answer is plain."""
    return not len(errors.by_herald) and errors.own_basis[0].distance > 2


class Screen(CompiledStage):
    def __init__(self, errors: HeraldedErrors, legs: Legs, target: Target) -> None:
        """`errors` are those of one basis, with no heralds. `legs` gives the memory and the scaling."""
        distance = errors.distance
        # Fitted so that the screen adds only a few percent to the errors of a search of every shot.
        self._iterations = min(round(4 * 2 ** (min(distance - 5, 16) / 2)), _MOST_ITERATIONS)
        self._slack = round(TYPICAL_PRIOR * WEIGHT_PARTS * np.clip((distance - 5.5) / 10, 1 / 48, 1))
        limit = self._iterations
        legs = legs._replace(first_iterations=limit, iterations=limit, legs=1, solutions=2, slack=self._slack)
        self._pass, self._xp = BeliefPass(errors, legs, target), target.xp
        self._is_light = _LightShots(errors, target)
        self.greedy: DeviceGreedy | HostGreedy | None = None
        if tables := greedy_tables(self._pass.graph, errors.errors.detectors.shape[1]):
            self.greedy = DeviceGreedy(tables, target.xp) if target.device == "gpu" else HostGreedy(tables)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        xp, shots = self._xp, len(syndromes)
        found, bounds = Relayed.blank(self._pass.graph, shots, xp), xp.zeros(shots, np.int32)
        rows = xp.arange(shots)
        if self.greedy:
            rows = xp.flatnonzero(self.greedy.run(syndromes, self._slack, found.predictions, bounds))
            found.predictions[rows] = 0
        self._pass.relay.run(syndromes, rows.astype(np.int32), bounds, xp.zeros((0, 0), np.int16), found)
        is_near = found.weights[rows] - bounds[rows] < self._slack
        is_quick = (found.iterations[rows] <= self._iterations) & ~self._is_light(syndromes[rows])
        doubtful = found.disputed
        doubtful[rows] |= (found.weights[rows] < 0) | ~(is_near | is_quick)
        return Decoded(found.predictions, unsolved=found.weights < 0, doubtful=doubtful)


class _LightShots:
    """Those that fewer faults than half the distance could have made. Each must be decoded right."""

    def __init__(self, errors: HeraldedErrors, target: Target) -> None:
        self._most = (errors.distance - 1) // 2 * int(errors.errors.degrees.max(initial=0))
        self._mask = target.xp.asarray(pack(errors.errors.is_flipped))

    def __call__(self, syndromes: DeviceArray) -> DeviceArray:
        return count_bits(syndromes & self._mask) <= self._most


class DoubtingLightShots(Wrapper):
    def __init__(self, inner: CompiledStage, errors: HeraldedErrors, target: Target) -> None:
        super().__init__(inner)
        self._is_light = _LightShots(errors, target)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        decoded = self.inner.decode(syndromes)
        return replace(decoded, doubtful=decoded.flags("doubtful") | self._is_light(syndromes))
