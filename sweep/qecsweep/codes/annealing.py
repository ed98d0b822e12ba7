"""Simulated annealing of the layers in which a round's gates run.

A state gives each gate a layer, and no check two gates in one layer. It is valid if no data qubit has two
gates in a layer either, and if each X check comes before each Z check on an even number of their qubits.
All arithmetic is in integers, so that a seed gives one schedule on every machine.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.hardware.jit import compiled, stage

Integers = NDArray[np.int64]

_TABLE = 2**18  # of the hooks' penalties. Two hooks that share a place only mislead the search
_MOST_PENALTY = 8
# Each phase has the chance, in 256ths, of taking a step up by 1, and the cost of a broken rule.
_PHASES = ((190, 6), (178, 6), (166, 6), (154, 6), (140, 6), (115, 6), (70, 7), (16, 9))


class _Gates(NamedTuple):
    check: Integers  # X checks are numbered first
    qubit: Integers
    code: Integers  # a hook's key is the XOR of those of its gates
    starts: Integers  # of each gate's run of `rivals` and `pairs`
    rivals: Integers  # the gates of the other basis on its qubit
    pairs: Integers  # the pair of checks that it makes with each of those
    totals: Integers  # the XOR of each check's codes
    penalties: Integers


class _State(NamedTuple):
    layer: Integers  # by gate; -1 before it has one
    slots: Integers  # the gate of each check and layer, or -1
    loads: Integers  # by qubit and layer
    is_odd: Integers  # by pair
    first: Integers  # the first layer of each check's window
    width: Integers


class Annealer:
    """Gates are numbered check by check, in the order of each one's qubits."""

    def __init__(self, x_checks: Sequence[Sequence[int]], z_checks: Sequence[Sequence[int]]) -> None:
        self._num_x, self._num_checks = len(x_checks), len(x_checks) + len(z_checks)
        gates = [(check, qubit) for check, support in enumerate([*x_checks, *z_checks]) for qubit in support]
        self.check, self.qubit = np.array(gates, np.int64).reshape(-1, 2).T.copy()
        on_qubit: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for gate, (check, qubit) in enumerate(gates):
            on_qubit[qubit][check >= self._num_x].append(gate)
        pairs: dict[tuple[int, int], int] = {}
        rivals: list[list[tuple[int, int]]] = [[] for _ in gates]
        for x, z in (pair for own in on_qubit.values() for pair in product(*own)):
            pair = pairs.setdefault((gates[x][0], gates[z][0]), len(pairs))
            rivals[x].append((z, pair))
            rivals[z].append((x, pair))
        self._num_pairs = len(pairs)
        flat = np.array([each for own in rivals for each in own], np.int64).reshape(-1, 2).T.copy()
        codes = (np.random.PCG64(0).random_raw(len(gates)) % _TABLE).astype(np.int64)
        totals = np.zeros(self._num_checks, np.int64)
        np.bitwise_xor.at(totals, self.check, codes)
        starts = np.cumsum([0, *map(len, rivals)])
        self._gates = _Gates(
            self.check, self.qubit, codes, starts, flat[0], flat[1], totals, np.zeros(_TABLE, np.int64)
        )

    def blame(self, hook: Sequence[int]) -> None:
        """Makes it dearer to run these gates of one check before its others, or after them."""
        key = int(np.bitwise_xor.reduce(self._gates.code[list(hook)]))
        key = min(key, key ^ int(self._gates.totals[self.check[hook[0]]]))
        self._gates.penalties[key] = min(self._gates.penalties[key] + 2, _MOST_PENALTY)

    def annealed(
        self, x_layers: range, z_layers: range, moves: int, seed: int, start: Integers | None = None
    ) -> Integers | None:
        """Each gate's layer in the valid state with the least penalty, if any was met.

        From a `start` it runs only the cold phases, which mend the blamed hooks and leave the rest.
        """
        windows = [x_layers] * self._num_x + [z_layers] * (self._num_checks - self._num_x)
        depth = max(x_layers.stop, z_layers.stop)
        state = _State(
            layer=np.full(len(self.check), -1),
            slots=np.full((self._num_checks, depth), -1),
            loads=np.zeros((self.qubit.max() + 1, depth), np.int64),
            is_odd=np.zeros(self._num_pairs, np.int64),
            first=np.array([window.start for window in windows]),
            width=np.array([len(window) for window in windows]),
        )
        best, phases = np.full(len(self.check), -1), np.array(_PHASES if start is None else _PHASES[-2:])
        if start is None:
            start = state.first[self.check] + np.arange(len(best)) - np.searchsorted(self.check, self.check)
        _anneal(self._gates, state, start, phases, moves // len(_PHASES), seed, best)
        return best if best[0] >= 0 else None

    def hooks(self, layers: Integers, is_x: bool) -> Iterator[list[int]]:
        """The gates that one fault on an ancilla reaches: those after it, or as well those before it."""
        order = np.lexsort((layers, self.check))
        for own in np.split(order, np.flatnonzero(np.diff(self.check[order])) + 1):
            if (self.check[own[0]] < self._num_x) == is_x:
                yield from (min(own[:cut], own[cut:], key=len).tolist() for cut in range(2, len(own) - 1))


@stage
def _move(gates: _Gates, state: _State, gate: int, layer: int) -> int:
    """Returns the change in the number of broken rules. The caller keeps `slots`."""
    qubit, old, change = gates.qubit[gate], state.layer[gate], 0
    if old >= 0:
        state.loads[qubit, old] -= 1
        change -= state.loads[qubit, old]
    change += state.loads[qubit, layer]
    state.loads[qubit, layer] += 1
    for index in range(gates.starts[gate], gates.starts[gate + 1]):
        rival = gates.rivals[index]
        edge = state.layer[rival] + (gate > rival)  # a tie counts the same from both of its sides
        if (old < edge) != (layer < edge):
            state.is_odd[gates.pairs[index]] ^= 1
            change += 2 * state.is_odd[gates.pairs[index]] - 1
    state.layer[gate] = layer
    return int(change)


@stage
def _swap(gates: _Gates, state: _State, check: int, one: int, other: int) -> int:
    first, second = state.slots[check, one], state.slots[check, other]
    state.slots[check, one], state.slots[check, other] = second, first
    change = _move(gates, state, first, other) if first >= 0 else 0
    return change + (_move(gates, state, second, one) if second >= 0 else 0)


@stage
def _penalty(gates: _Gates, state: _State, check: int) -> int:
    key, total = 0, 0
    for gate in state.slots[check]:
        if gate >= 0:
            key ^= gates.code[gate]
            total += gates.penalties[min(key, key ^ gates.totals[check])]
    return total


@compiled
def _anneal(gates: _Gates, state: _State, start: Any, phases: Any, moves: int, seed: int, best: Any) -> None:
    broken, penalty, least, draw = 0, 0, 1 << 60, seed
    for gate in range(len(best)):
        state.slots[gates.check[gate], start[gate]] = gate
        broken += _move(gates, state, gate, start[gate])
    for check in range(len(state.slots)):
        penalty += _penalty(gates, state, check)
    for step in range(moves * len(phases)):
        if not broken and penalty < least:
            least = penalty
            for gate in range(len(best)):
                best[gate] = state.layer[gate]
            if not penalty:
                return
        draw = draw * 6364136223846793005 + 1442695040888963407  # Knuth's generator; its high bits are good
        gate = (draw >> 40 & 0xFFFFFF) % len(best)
        check, one = gates.check[gate], state.layer[gate]
        other = state.first[check] + (draw >> 28 & 0xFFF) % state.width[check]
        if one == other:
            continue
        before = _penalty(gates, state, check)
        more_broken = _swap(gates, state, check, one, other)
        more_penalty = _penalty(gates, state, check) - before
        chance = 1 << 16
        for _ in range(min(more_broken * phases[step // moves, 1] + more_penalty, 48)):
            chance = chance * phases[step // moves, 0] >> 8
        if draw >> 12 & 0xFFFF < chance:
            broken, penalty = broken + more_broken, penalty + more_penalty
        else:
            _swap(gates, state, check, one, other)
