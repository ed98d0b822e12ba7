"""A list of errors as sparse matrices, with a row for each distinct error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import stim
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.decoders.models.edges import BOUNDARY, first_places, groups_by_first_member, odd_chances
from qecsweep_kernels.decoders.models.table import ErrorTable, Indices
from qecsweep_kernels.shots.many_rows import xor_by_row


@dataclass(frozen=True, eq=False)
class ErrorMatrix:
    detectors: csr_array  # (errors, detectors), sorted within each row
    observables: csr_array
    probabilities: NDArray[np.float64]

    @staticmethod
    def of_table(table: ErrorTable, num_detectors: int, num_observables: int) -> "ErrorMatrix":
        """A row for each error that it lists, with its parts put together."""
        detectors, observables = (
            csr_array((own.data.astype(np.int64), own.indices, own.indptr), shape=own.shape[::-1])
            for own in table.check_matrices(num_detectors, num_observables)
        )
        return ErrorMatrix(detectors, observables, table.probabilities)

    @staticmethod
    def of_edges(
        ends: Indices, flips: NDArray[np.bool_], chances: NDArray[np.float64], nodes: int
    ) -> "ErrorMatrix":
        edges, sides = np.nonzero(ends != BOUNDARY)
        entries = np.ones(len(edges), np.int64), (edges, ends[edges, sides])
        return ErrorMatrix(csr_array(entries, shape=(len(ends), nodes)), sparse(flips), chances)

    def __len__(self) -> int:
        return len(self.probabilities)

    @property
    def degrees(self) -> Indices:
        return np.asarray(np.diff(self.detectors.indptr), np.int64)

    @property
    def is_flipped(self) -> NDArray[np.bool_]:
        """By detector."""
        return np.bincount(self.detectors.indices, minlength=self.detectors.shape[1]) > 0

    @cached_property
    def keys(self) -> NDArray[np.uint64]:
        """A hash of what each error flips."""
        return row_hashes(self.detectors, 0) ^ row_hashes(self.observables, 1)

    def rows(self, chosen: Indices | NDArray[np.bool_]) -> "ErrorMatrix":
        return ErrorMatrix(self.detectors[chosen], self.observables[chosen], self.probabilities[chosen])

    def find(self, others: "ErrorMatrix") -> Indices:
        """The row that has the effect of each of those, or -1."""
        return first_places(self.keys, others.keys)

    def masked(self, kept: NDArray[np.bool_]) -> "ErrorMatrix":
        """The same rows, as the `kept` detectors see them."""
        if kept.all():
            return self
        detectors = self.detectors.copy()
        detectors.data *= kept[detectors.indices]
        detectors.eliminate_zeros()
        return ErrorMatrix(detectors, self.observables, self.probabilities)

    def merged(self) -> "ErrorMatrix":
        """Errors with one effect become one, in the place of the first. Those with none are left out."""
        firsts, groups = groups_by_first_member(self.keys)
        chances = odd_chances(groups, self.probabilities, len(firsts))
        has_effect = self.degrees + np.diff(self.observables.indptr) > 0
        is_kept = has_effect[firsts] & (chances > 0)
        kept = firsts[is_kept]
        return ErrorMatrix(self.detectors[kept].sorted_indices(), self.observables[kept], chances[is_kept])

    def table(self) -> ErrorTable:
        """Each error is one part."""
        errors = np.arange(len(self))
        columns = [
            column
            for matrix in (self.detectors, self.observables)
            for column in (matrix.indices.astype(np.int64), errors.repeat(np.diff(matrix.indptr)))
        ]
        return ErrorTable(self.probabilities, errors, *columns)

    def dem(self, coordinates: Mapping[int, Sequence[float]]) -> stim.DetectorErrorModel:
        """With every detector of `coordinates` and every observable declared."""

        def targets(matrix: csr_array, letter: str) -> list[str]:
            names = [f"{letter}{index}" for index in matrix.indices.tolist()]
            return [" ".join(names[start:end]) for start, end in pairwise(matrix.indptr.tolist())]

        columns = self.probabilities.tolist(), targets(self.detectors, "D"), targets(self.observables, "L")
        lines = [f"error({chance!r}) {lit} {flipped}" for chance, lit, flipped in zip(*columns, strict=True)]
        for index, place in coordinates.items():
            lines.append(f"detector({','.join(map(repr, place))}) D{index}".replace("()", ""))
        lines += [f"logical_observable L{index}" for index in range(self.observables.shape[1])]
        return stim.DetectorErrorModel("\n".join(lines))


def sparse(bits: NDArray[np.bool_]) -> csr_array:
    """SciPy's own search takes ten times as long, and a window has hundreds of observables for each edge."""
    places = np.divmod(np.flatnonzero(bits), max(bits.shape[1], 1))
    return csr_array((np.ones(len(places[0]), np.int64), places), shape=bits.shape)


def column_hashes(count: int, seed: int) -> NDArray[np.uint64]:
    hashes: NDArray[np.uint64] = np.random.PCG64(seed).random_raw(count)
    return hashes


def row_hashes(matrix: csr_array, seed: int) -> NDArray[np.uint64]:
    """The XOR of each row's `column_hashes`, so that the hash of a sum of rows is the XOR of theirs."""
    return xor_by_row(column_hashes(matrix.shape[1], seed)[:, None], matrix.indptr, matrix.indices)[:, 0]
