"""What a circuit's model gives the learner: which errors there are, and which of them repeat."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.decoders.models.conditionals import Floats
from qecsweep_kernels.decoders.models.edges import groups_by_first_member
from qecsweep_kernels.decoders.models.matrix import row_hashes
from qecsweep_kernels.decoders.models.model import error_model
from qecsweep_kernels.decoders.models.table import Indices
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.learning.shrinkage import sums
from qecsweep_kernels.estimators.learning.splits import Splits
from qecsweep_kernels.estimators.learning.subsets import check_size


class Structure:
    """Its errors are the distinct sets of detectors that the model's flip, as no data can tell more apart."""

    def __init__(self, source: Circuit | str) -> None:
        model = error_model(source, "decomposed", False)
        if model.is_herald.any():
            raise InputError(
                f"Detector {model.is_herald.argmax()} is a herald, whose errors exclude each other. Learning "
                "takes errors to be independent. Give a decoder_model of your own."
            )
        self._model, self._errors = model, model.merged_errors
        self._chances = self._errors.probabilities
        if (self._chances >= 0.5).any():
            raise InputError(
                "The model has an error of probability 0.5 or more. Learning starts from smaller ones."
            )
        self._seen = np.flatnonzero(self._errors.degrees)
        if not len(self._seen):
            raise InputError("The model has no error that a detector sees. Give the circuit with its noise.")
        firsts, self._error_of_seen = groups_by_first_member(
            row_hashes(self._errors.detectors, 0)[self._seen]
        )
        self.detectors: csr_array = self._errors.detectors[self._seen[firsts]].sorted_indices()
        self.strengths: Floats = sums(self._error_of_seen, -np.log1p(-2 * self._chances[self._seen]))
        check_size(self.detectors)

    @property
    def contents(self) -> Contents:
        return Contents(self._model.num_detectors, self._model.num_observables, 0, 0, (), ())

    @property
    def degrees(self) -> Indices:
        return np.asarray(np.diff(self.detectors.indptr), np.int64)

    @cached_property
    def coordinates(self) -> list[tuple[float, ...]]:
        found = self._model.dem.get_detector_coordinates()
        return [tuple(found[detector]) for detector in range(self.detectors.shape[1])]

    @cached_property
    def classes(self) -> Indices:
        """Errors of one class have one rate in the model, and differ only by a shift in time."""
        spots, keys = [place_and_time(own) for own in self.coordinates], dict[object, int]()
        classes = []
        rows = np.split(self.detectors.indices, self.detectors.indptr[1:-1])
        for error, (row, strength) in enumerate(zip(rows, self.strengths, strict=True)):
            own = [spots[detector] for detector in row.tolist()]
            shape = frozenset((place, round(time - own[0][1], 6)) for place, time in own)
            is_placed = all(place for place, _ in own)
            classes.append(
                keys.setdefault((shape, len(own), f"{strength:.3g}") if is_placed else error, len(keys))
            )
        return np.array(classes, np.int64)

    @cached_property
    def _splits(self) -> Splits:
        return Splits(self._model, self._errors)

    def model_text(self, strengths: Floats) -> str:
        """Errors on the same detectors keep the ratios that they had. One that flips none keeps its rate."""
        chances, factors = self._chances.copy(), (strengths / self.strengths)[self._error_of_seen]
        chances[self._seen] = -np.expm1(np.log1p(-2 * chances[self._seen]) * factors) / 2
        return self._splits.model_text(chances.clip(max=0.499))


def place_and_time(coordinates: tuple[float, ...]) -> tuple[tuple[float, ...], float]:
    """Of a detector. As in Stim's circuits, time is the third coordinate, or the last of fewer."""
    axis = min(len(coordinates) - 1, 2)
    return (coordinates[:axis] + coordinates[axis + 1 :], coordinates[axis]) if coordinates else ((), 0.0)
