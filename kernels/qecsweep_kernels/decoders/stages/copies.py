"""Decoding with a model that has several copies of the detectors, one after the other in whole words."""

from typing import Any

import numpy as np

from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, Wrapper, in_batches, watched_by
from qecsweep_kernels.shots.bits import word_count
from qecsweep_kernels.shots.records import DeviceArray

_WORDS_AT_ONCE = 2**27


class WithCopies(Wrapper):
    def __init__(self, inner: CompiledStage, model: ErrorModel, xp: Any) -> None:
        """The stage is compiled for `model.for_matching`."""
        super().__init__(inner)
        watched = watched_by(inner, model.for_matching.num_detectors)
        by_copy = watched.reshape(-1, word_count(model.num_detectors))
        self.watched, self._copies, self._xp = np.bitwise_or.reduce(by_copy), len(by_copy), xp
        self._rows = max(_WORDS_AT_ONCE // len(watched), 1)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        return in_batches(self._decode, self._rows, self._xp, syndromes)

    def _decode(self, syndromes: DeviceArray) -> Decoded:
        return self.inner.decode(self._xp.tile(syndromes, (1, self._copies)))
