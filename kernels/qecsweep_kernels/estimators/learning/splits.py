"""How the errors of a learned model are split into edges, for matching.

Stim lists an error once for each way in which it has split it, and data cannot tell those apart. So each is
written once: in the fewest edges, as more would lend its chance to needless ones, and then in the likeliest.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from qecsweep_kernels.decoders.models.conditionals import Floats
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.model import ErrorModel

_MOST_DETECTORS = 6  # of an error whose splits are searched

Row = tuple[int, ...]


class Splits:
    def __init__(self, model: ErrorModel, errors: ErrorMatrix) -> None:
        """`errors` are the model's distinct ones. One that the model has whole stays whole."""
        lines = str(model.dem.without_tags().flattened()).splitlines()
        listed = [line.partition(") ")[2] for line in lines if line.startswith("error")]
        self._declarations = [line for line in lines if not line.startswith("error")]
        rows, parts = errors.find(model.listed_errors), np.bincount(model.table.error_of_part)
        order = np.lexsort((-model.table.probabilities, parts, rows))
        found, firsts = np.unique(rows[order], return_index=True)
        simplest = order[firsts[found >= 0]]
        self._targets = [listed[line] for line in simplest]

        detectors, flips = _rows(errors.detectors), [frozenset(row) for row in _rows(errors.observables)]
        edges: dict[Row, list[int]] = {}
        for row in np.flatnonzero((parts[simplest] == 1) & (errors.degrees <= 2)).tolist():
            edges.setdefault(detectors[row], []).append(row)

        def splits(left: Row, flipped: frozenset[int]) -> Iterator[Row]:
            if not left:
                yield from [()] * (not flipped)
                return
            for edge in (left[:1], *((left[0], other) for other in left[1:])):
                for row in edges.get(edge, ()):
                    rest = tuple(detector for detector in left if detector not in edge)
                    yield from ((row, *others) for others in splits(rest, flipped ^ flips[row]))

        self._choices: dict[int, list[Row]] = {}
        for row in np.flatnonzero((parts[simplest] > 1) & (errors.degrees <= _MOST_DETECTORS)).tolist():
            if every := list(splits(detectors[row], flips[row])):
                fewest = min(map(len, every))
                self._choices[row] = [split for split in every if len(split) == fewest]

    def model_text(self, chances: Floats) -> str:
        targets, logs = self._targets.copy(), np.log(chances).tolist()
        for row, choices in self._choices.items():
            likeliest = max(choices, key=lambda split: sum(logs[edge] for edge in split))
            targets[row] = " ^ ".join(self._targets[edge] for edge in likeliest)
        # Five digits are more than any data tell, and hide the last bits, in which machines may differ.
        lines = [f"error({chance:.5g}) {own}" for chance, own in zip(chances.tolist(), targets, strict=True)]
        return "\n".join([*lines, *self._declarations, ""])


def _rows(matrix: csr_array) -> list[Row]:
    entries = matrix.indices.tolist()
    return [tuple(entries[start:end]) for start, end in pairwise(matrix.indptr.tolist())]
