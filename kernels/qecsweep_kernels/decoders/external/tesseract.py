"""Tesseract, a search for the likeliest set of errors. The options and their defaults are its own."""

from typing import Any

import numpy as np
import stim
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from qecsweep_kernels.decoders.external.through_sinter import SinterStage
from qecsweep_kernels.decoders.stages.interface import Abilities, CompiledStage, Decoded
from qecsweep_kernels.decoders.stages.on_cpu import imported
from qecsweep_kernels.shots.bits import Words, from_words, pack


class Tesseract(SinterStage):
    can = Abilities("whole", may_crash=True)

    det_beam: NonNegativeInt = 20
    beam_climbing: bool = True
    no_revisit_dets: bool = True
    pqlimit: PositiveInt = 1_000_000
    det_penalty: NonNegativeFloat = 0.0
    num_det_orders: NonNegativeInt = 21

    def sinter_decoder(self) -> Any:
        return imported("tesseract_decoder").TesseractSinterDecoder(**self.model_dump())

    def adapted(self, compiled: Any, dem: stim.DetectorErrorModel) -> CompiledStage:
        return _Searching(compiled.decoder)


class _Searching(CompiledStage):
    """The library's call for a batch does not tell which searches gave up."""

    def __init__(self, decoder: Any) -> None:
        self._decoder = decoder

    def decode(self, syndromes: Words) -> Decoded:
        decoder = self._decoder
        flips = np.zeros((len(syndromes), decoder.num_observables), bool)
        unsolved = np.zeros(len(syndromes), bool)
        for shot, events in enumerate(from_words(syndromes, decoder.num_detectors, False, np)):
            flips[shot] = decoder.decode(events)
            unsolved[shot] = decoder.low_confidence_flag
        return Decoded(pack(flips), unsolved=unsolved)
