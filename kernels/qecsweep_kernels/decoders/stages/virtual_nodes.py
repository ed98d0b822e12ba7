"""Decoding with a model that has more nodes than the shots have detectors. Those come last and never fire."""

from typing import Any

import numpy as np

from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, Wrapper, watched_by
from qecsweep_kernels.shots.bits import word_count
from qecsweep_kernels.shots.records import DeviceArray


class WithVirtualNodes(Wrapper):
    def __init__(self, inner: CompiledStage, num_nodes: int, num_detectors: int, xp: Any) -> None:
        super().__init__(inner)
        self.watched = watched_by(inner, num_nodes)[: word_count(num_detectors)]
        self._words, self._xp = word_count(num_nodes), xp

    def decode(self, syndromes: DeviceArray) -> Decoded:
        rows = self._xp.zeros((len(syndromes), self._words), np.uint64)
        rows[:, : syndromes.shape[1]] = syndromes
        return self.inner.decode(rows)
