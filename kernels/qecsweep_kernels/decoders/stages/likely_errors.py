"""An error likelier than 1/2 is taken to have happened, and the decoder gets the one that undoes it."""

from dataclasses import replace
from typing import Any

import numpy as np

from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, Wrapper
from qecsweep_kernels.shots.bits import pack
from qecsweep_kernels.shots.records import DeviceArray


class AssumingLikelyErrors(Wrapper):
    def __init__(self, inner: CompiledStage, model: ErrorModel, xp: Any) -> None:
        """The stage is compiled for the same model with `undoes_likely_errors`."""
        super().__init__(inner)
        matrices = model.unmended.table.check_matrices(model.num_detectors, model.num_observables)
        flips = (matrix[:, model.likely_errors].sum(axis=1, dtype=np.int64) % 2 == 1 for matrix in matrices)
        self._detectors, self._observables = (xp.asarray(pack(flipped)) for flipped in flips)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        decoded = self.inner.decode(syndromes ^ self._detectors)
        return replace(decoded, predictions=decoded.predictions ^ self._observables)
