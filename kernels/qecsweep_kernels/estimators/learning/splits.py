"""How the errors of a learned model are split into edges, for matching.

Stim lists an error once for each way in which it has split it, and data cannot tell those apart. So each is
written once, in the fewest edges and then in those that the learned rates make likeliest.
"""

from dataclasses import replace

import numpy as np

from qecsweep_kernels.decoders.models.conditionals import Floats
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.splits import fewest_edges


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
        self._errors, self._targets = errors, [listed[line] for line in simplest]
        self._edges = np.flatnonzero((parts[simplest] == 1) & (errors.degrees <= 2))
        self._split = np.flatnonzero(parts[simplest] > 1)

    def model_text(self, chances: Floats) -> str:
        targets, errors = self._targets.copy(), replace(self._errors, probabilities=chances)
        splits = fewest_edges(errors.rows(self._split), errors.rows(self._edges))
        of_edges = [targets[row] for row in self._edges.tolist()]
        for row, split in zip(self._split.tolist(), splits.tolist(), strict=True):
            targets[row] = " ^ ".join(of_edges[edge] for edge in split if edge >= 0) or targets[row]
        # Five digits are more than any data tell, and hide the last bits, in which machines may differ.
        lines = [f"error({chance:.5g}) {own}" for chance, own in zip(chances.tolist(), targets, strict=True)]
        return "\n".join([*lines, *self._declarations, ""])
