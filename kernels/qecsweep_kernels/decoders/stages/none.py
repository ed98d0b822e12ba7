"""No decoder: it predicts no flip, and reads no model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded
from qecsweep_kernels.shots.records import DeviceArray


@dataclass(frozen=True)
class NoFlips(CompiledStage):
    words: int
    xp: Any

    def decode(self, syndromes: DeviceArray) -> Decoded:
        return Decoded(self.xp.zeros((len(syndromes), self.words), np.uint64))
