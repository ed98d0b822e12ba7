"""A shot that no errors explain is unsolved, and never reaches a library, which might hang or raise."""

import numpy as np

from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.parities import even_sets
from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, Wrapper
from qecsweep_kernels.shots.bits import Words, from_words


class OnlyExplained(Wrapper):
    def __init__(self, inner: CompiledStage, errors: ErrorMatrix) -> None:
        super().__init__(inner)
        self._sets = even_sets(errors).astype(np.uint8)

    def decode(self, syndromes: Words) -> Decoded:
        detectors, sets = self._sets.shape
        unsolved = np.zeros(len(syndromes), bool)
        if sets:
            unsolved = (from_words(syndromes, detectors, False, np).view(np.uint8) @ self._sets % 2).any(
                axis=1
            )
        return self.inner.decode(syndromes * ~unsolved[:, None]).with_unsolved(unsolved)
