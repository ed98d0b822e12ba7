"""Choosing the order of a CSS code's gates: first for the distance that hooks leave, then for few layers.

The annealer proposes a schedule, and a search finds its logical errors that are lighter than the code's. The
hooks in those cost more from then on. All work is counted and seeded, never timed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, compress, count

import numpy as np

from qecsweep.codes.annealing import Annealer, Integers
from qecsweep.codes.hooks import Sector, Supports

_MOST_TRIES, _PATIENCE = 40, 8  # for one depth, and in a row without a gain
_MOST_MOVES, _MOVES_PER_GATE = 2**21, 2**12
_MOST_GATES = 20_000  # past these, annealing with so few moves does not settle


@dataclass(frozen=True, slots=True)
class Timing:
    layers: Integers  # of each gate, check by check, with the X checks first
    x_layers: range
    z_layers: range
    distances: list[int]  # with hooks, of the worse basis and then of the other
    light: int  # errors that were seen below the code's distance


class Chooser:
    def __init__(self, qubits: int, checks: dict[str, Supports], sectors: dict[str, Sector], d: int) -> None:
        """`sectors` go by the basis of their errors, and so of the checks whose hooks they suffer."""
        self._checks, self._sectors, self._d = checks, sectors, d
        self._annealer = Annealer(checks["x"], checks["z"])
        self._descents = descents_for(qubits)
        self._tries = int(np.clip(16_000 // qubits, 2, _MOST_TRIES))
        self._moves = min(_MOST_MOVES, _MOVES_PER_GATE * len(self._annealer.check))

    def best(self, layers: Integers, x_layers: range, z_layers: range) -> Timing:
        """Starts from a valid schedule that runs one basis at a time."""
        best = self._judged(layers, x_layers, z_layers, 0)
        if len(layers) > _MOST_GATES:
            return best
        self._blame_hyperedges()
        if best.distances < (full := [self._d, self._d]):
            best = max([best, *self._attempts(x_layers, z_layers, full, layers)], key=lambda t: t.distances)
        # A round has two layers more than each basis has for its gates, but one more with a basis at a time.
        for width in reversed(range(self._least_width(), x_layers.stop - 1)):
            windows = (range(shift, shift + width) for shift in (0, 1))
            tried = (each for x in windows for each in self._attempts(x, range(width), best.distances))
            if not (shorter := next((each for each in tried if each.distances >= best.distances), None)):
                break
            best = shorter
        return best

    def _blame_hyperedges(self) -> None:
        """In a matchable code, such hooks do harm only in numbers, which a search is slow to find."""
        gates = count()
        for basis, checks in self._checks.items():
            pairs = [pair for own in checks for pair in combinations([next(gates) for _ in own], 2)]
            if self._sectors[basis].is_matchable:
                is_edge = self._sectors[basis].are_edges([self._annealer.qubit[[*p]].tolist() for p in pairs])
                for pair in compress(pairs, ~is_edge):
                    self._annealer.blame(pair)

    def _least_width(self) -> int:
        heaviest = max(len(support) for own in self._checks.values() for support in own)
        return max(heaviest, int(np.bincount(self._annealer.qubit).max()) - 1)

    def _attempts(
        self, x_layers: range, z_layers: range, goal: list[int], start: Integers | None = None
    ) -> Iterator[Timing]:
        scores = []
        for seed in range(1, self._tries + 1):
            if (layers := self._annealer.annealed(x_layers, z_layers, self._moves, seed, start)) is None:
                return
            yield (timing := self._judged(layers, x_layers, z_layers, seed))
            scores.append((timing.distances, -timing.light))
            if timing.distances >= goal or max(scores) in scores[:-_PATIENCE]:
                return
            # Where the bases interleave, a gate cannot move without its neighbours, so it starts afresh.
            start = None if start is None else layers

    def _judged(self, layers: Integers, x_layers: range, z_layers: range, seed: int) -> Timing:
        distances, light = list[int](), 0
        for basis, sector in self._sectors.items():
            hooks = list(self._annealer.hooks(layers, basis == "x"))
            supports = [self._annealer.qubit[hook].tolist() for hook in hooks]
            left, seen, guilty = sector.harm(supports, self._d, -(-self._descents // 4), seed)
            if left == self._d:  # a claim of the full distance gets the full search
                left, seen, guilty = sector.harm(supports, self._d, self._descents, seed)
            distances, light = sorted([*distances, left]), light + seen
            for index in guilty:
                self._annealer.blame(hooks[index])
        return Timing(layers, x_layers, z_layers, distances, light)


def descents_for(qubits: int) -> int:
    """As many as take about a second."""
    return int(np.clip(12_000 // qubits, 2, min(32, 2 + qubits // 4)))
