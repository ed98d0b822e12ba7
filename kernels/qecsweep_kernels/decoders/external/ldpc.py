"""BP-OSD and BP-LSD from the package `ldpc`. The options have its names."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from scipy.sparse import csc_matrix

from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.stages.interface import Abilities, CompiledStage, Decoded, DecodingTask
from qecsweep_kernels.decoders.stages.on_cpu import CpuStage, imported
from qecsweep_kernels.shots.bits import Words, from_words, pack


class _Ldpc(CpuStage):
    can = Abilities("whole", may_crash=True)
    class_name: ClassVar[str]

    max_iter: PositiveInt = 100
    bp_method: Literal["minimum_sum", "product_sum"] = "minimum_sum"
    ms_scaling_factor: NonNegativeFloat = 0.625
    schedule: Literal["parallel", "serial"] = "parallel"

    def compile_on_cpu(self, task: DecodingTask) -> CompiledStage:
        errors, decoder_class = task.model.merged_errors, getattr(imported("ldpc"), self.class_name)
        return _ShotByShot(decoder_class, self.model_dump(), errors.rows(errors.degrees > 0))


class BpOsd(_Ldpc):
    class_name = "BpOsdDecoder"

    osd_method: Literal["osd_cs", "osd_e"] = "osd_cs"
    osd_order: NonNegativeInt = 10


class BpLsd(_Ldpc):
    class_name = "BpLsdDecoder"

    lsd_method: Literal["lsd_cs", "lsd_e"] = "lsd_cs"
    lsd_order: NonNegativeInt = 0


class _ShotByShot(CompiledStage):
    def __init__(self, decoder_class: Any, options: dict[str, Any], errors: ErrorMatrix) -> None:
        self._is_watched, self._observables = errors.is_flipped, errors.observables.T
        self._checks = csc_matrix(errors.detectors.T[self._is_watched], dtype=np.uint8)
        self.watched = pack(self._is_watched)
        if len(errors):
            if "osd_order" in options:  # ldpc writes past its arrays at a higher order
                options["osd_order"] = min(options["osd_order"], max(0, len(errors) - self._checks.shape[0]))
            self._decoder = decoder_class(
                self._checks, error_channel=errors.probabilities.tolist(), **options
            )

    def decode(self, syndromes: Words) -> Decoded:
        events = from_words(syndromes, len(self._is_watched), False, np)[:, self._is_watched]
        flips = np.zeros((len(events), self._observables.shape[0]), bool)
        unsolved = np.zeros(len(events), bool)
        for shot, syndrome in enumerate(events.astype(np.uint8) if events.size else ()):
            errors = self._decoder.decode(syndrome)
            flips[shot] = self._observables @ errors % 2
            unsolved[shot] = (self._checks @ errors % 2 != syndrome).any()
        return Decoded(pack(flips), unsolved=unsolved)
