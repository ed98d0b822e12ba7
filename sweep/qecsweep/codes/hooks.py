"""The distance of a CSS code, alone or with the hook errors of a schedule.

Every fault of a memory circuit leaves at most one error on the data: on one qubit, or a hook. So the fewest
of those that make a logical operator are a lower bound on the circuit's distance.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from qecsweep_kernels.decoders.models.logicals import descent, fewest_edges, logical_errors

Supports = Sequence[Sequence[int]]

_HOOK_WEIGHT = 1.001  # so that a light error has only the hooks that it needs


class Sector:
    """The errors of one basis: the checks that see them, and the logical operators that they can flip."""

    def __init__(self, qubits: int, checks: Supports, logicals: Supports) -> None:
        self._qubits = qubits
        self._checks, self._logicals = (_matrix(rows, qubits).T.tocsr() for rows in (checks, logicals))
        self.is_matchable = bool(np.diff(self._checks.indptr).max() <= 2)

    def distance(self, descents: int) -> int:
        """Exact for a matchable code, and otherwise the least that a search finds."""
        if self.is_matchable and (path := fewest_edges(self._checks, self._logicals)) is not None:
            return len(path)
        return min(int(np.diff(sets.indptr).min()) for sets in self._errors([], descents, 0))

    def are_edges(self, hooks: Supports) -> NDArray[np.bool_]:
        """Whether each lights at most two checks."""
        return np.asarray(np.diff(_odd(_matrix(hooks, self._qubits) @ self._checks).indptr) <= 2)

    def harm(self, hooks: Supports, distance: int, descents: int, seed: int) -> tuple[int, int, set[int]]:
        """What is left of the distance, how many lighter errors were seen, and the hooks that are to blame.

        A light error may hold a harmless hook too, as a detour. Those with the fewest Paulis have none.
        """
        sets = vstack(list(self._errors(hooks, descents, seed)), "csr")
        if not (light := sets[np.diff(sets.indptr) < distance]).shape[0]:
            return distance, 0, set()
        touched = light @ np.diff(self._faults(hooks).indptr)
        members = light[touched == touched.min()].indices
        guilty = members[members >= self._qubits] - self._qubits
        return int(np.diff(light.indptr).min()), light.shape[0], set(guilty.tolist())

    def _faults(self, hooks: Supports) -> csr_array:
        return _matrix([*([qubit] for qubit in range(self._qubits)), *hooks], self._qubits)

    def _errors(self, hooks: Supports, descents: int, seed: int) -> Iterator[csr_array]:
        faults = self._faults(hooks)
        detectors, observables = (_odd(faults @ matrix) for matrix in (self._checks, self._logicals))
        weights = np.where(np.arange(faults.shape[0]) < self._qubits, 1, _HOOK_WEIGHT)
        random, degrees = np.random.default_rng(seed), np.diff(detectors.indptr)
        searches: list[Iterator[csr_array]]
        if self.is_matchable:
            most = None if degrees.max() <= 2 else 8 * descents
            searches = [islice(logical_errors(detectors, observables, weights, random), most)]
        else:
            ranks = (random.uniform(-0.4, 0) * degrees for _ in range(descents))
            searches = [descent(detectors, observables, weights, own, 2, 3, random) for own in ranks]
        return (sets for search in searches for sets in search if sets.shape[0])


def _matrix(supports: Supports, qubits: int) -> csr_array:
    columns = np.array([qubit for support in supports for qubit in support], np.int64)
    starts = np.cumsum([0, *map(len, supports)])
    return csr_array((np.ones(len(columns), np.int64), columns, starts), (len(supports), qubits))


def _odd(matrix: csr_array) -> csr_array:
    matrix.data %= 2
    matrix.eliminate_zeros()
    return matrix.sorted_indices()
