"""A model's rates from detection events alone. It never sees an observable.

Invariant: the model of a fold is a function of the other folds' shots, so no shot is decoded by a model that
saw it. Counts are integers, and are taken on the CPU whatever the device.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.circuit.model import Circuit
from qecsweep_kernels.circuit.text import circuit_digest
from qecsweep_kernels.decoders.models.conditionals import Floats
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.learning.parities import count_parities
from qecsweep_kernels.estimators.learning.shrinkage import Evidence, pooled_events
from qecsweep_kernels.estimators.learning.structure import Structure
from qecsweep_kernels.estimators.learning.subsets import equations_of
from qecsweep_kernels.hardware.shelf import Memo, key_of
from qecsweep_kernels.shots.census import Census
from qecsweep_kernels.shots.recorded import RecordedShots, Recording
from qecsweep_kernels.shots.records import ShotReader

REVISION = 1  # raise it with any change to the models that a recording gives
FOLDS = 5  # shot i is in fold i modulo this
LEAST_SHOTS = 100
_BLOCKS = 4 * FOLDS  # whose differences measure the noise of each estimate


class Learner:
    def __init__(self, structure: Structure, reader: ShotReader) -> None:
        """Reads all shots once."""
        self._structure, self._equations = structure, equations_of(structure.detectors)
        self._counts = count_parities(reader, self._equations.sets, _BLOCKS)
        self.shots = int(self._counts.shots.sum())
        _check_shots(self.shots)
        sets = self._equations.sets
        fired = np.zeros(structure.detectors.shape[1], np.int64)
        fired[sets.last_detectors[sets.sizes == 1]] = self._counts.odd[:, sets.sizes == 1].sum(axis=0)
        _check_fractions(fired / self.shots, self.shots)

    def model(self, without_fold: int | None = None) -> str:
        """The text of a .dem."""
        return self._structure.model_text(self.strengths(without_fold))

    def strengths(self, without_fold: int | None = None) -> Floats:
        structure, blocks = self._structure, [b for b in range(_BLOCKS) if b % FOLDS != without_fold]
        events = self._counts.shots[blocks].sum() / 2  # of an error of strength 1
        strengths, variances = self._measured(blocks)
        seen = events * strengths
        evidence = Evidence(seen, np.maximum(events**2 * variances - np.maximum(seen, 0), 0))
        found = pooled_events(evidence, events * structure.strengths, structure.degrees, structure.classes)
        return np.asarray(found / events)

    def _measured(self, blocks: Sequence[int]) -> tuple[Floats, Floats]:
        """The strengths that the parities give, and their variances."""
        odd, shots = self._counts.odd, self._counts.shots
        total = sum(shots[block] for block in blocks)
        chances = sum((odd[block] for block in blocks), np.zeros(odd.shape[1])) / total
        # A parity as random as a coin tells nothing. Its variance, which is divided by this, then says so.
        means = np.maximum(1 - 2 * chances, 1 / np.sqrt(total))
        squares = np.zeros(len(self._structure.strengths))
        for block in blocks:
            squares += (
                shots[block]
                * self._equations.strengths(2 * (odd[block] / shots[block] - chances) / means) ** 2
            )
        return self._equations.strengths(-np.log(means)), squares / (total * (len(blocks) - 1))


def check_learnable(source: Circuit | str, census: Census) -> None:
    """Raises what learning would, without reading a shot."""
    _check_shots(census.shots)
    _check_fractions(np.array(census.detections) / census.shots, census.shots)
    Structure(source)


def _check_shots(shots: int) -> None:
    if shots < LEAST_SHOTS:
        raise InputError(f"There are {shots} shots, and learning needs {LEAST_SHOTS} or more.")


def _check_fractions(fractions: Floats, shots: int) -> None:
    """No errors that are rarer than 1/2 make a detector fire more often than that."""
    if fractions.max() > 0.5 + 2.5 / np.sqrt(shots):
        raise InputError(
            f"Detector {fractions.argmax()} fires in {fractions.max():.0%} of the shots, over half. "
            "Check that the circuit and the sweep bits are those of these shots."
        )


@dataclass(frozen=True, slots=True)
class LearnedModels:
    """Texts of a .dem."""

    whole: str  # from all shots, and so not for decoding them
    for_fold: tuple[str, ...]


_learned = Memo[LearnedModels](2)


def learned_models(
    source: Circuit | str, recording: Recording, contents: Contents, census: Census
) -> LearnedModels:
    """A host's workers learn each recording once, for all its decoders."""

    def learn() -> LearnedModels:
        learner = Learner(Structure(source), RecordedShots(recording, contents, np))
        census.confirm(recording, contents)
        return LearnedModels(learner.model(), tuple(map(learner.model, range(FOLDS))))

    structure = source if isinstance(source, str) else circuit_digest(source)
    return _learned.fetch(key_of("learned", structure, census.digest, census.detections), learn)
