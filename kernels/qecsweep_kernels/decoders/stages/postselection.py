"""Post-selection of detectors for shots that no sampler has post-selected."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, Wrapper, watched_by
from qecsweep_kernels.shots.bits import pack
from qecsweep_kernels.shots.records import DeviceArray


class Postselecting(Wrapper):
    def __init__(self, inner: CompiledStage, detectors: Sequence[int], num_detectors: int, xp: Any) -> None:
        super().__init__(inner)
        mask = pack(np.isin(np.arange(num_detectors), detectors))
        self.watched = watched_by(inner, num_detectors) | mask
        self._mask, self._xp = xp.asarray(mask), xp

    def decode(self, syndromes: DeviceArray) -> Decoded:
        discarded = (syndromes & self._mask).any(axis=1)
        rows = self._xp.flatnonzero(~discarded)
        answers = self.inner.decode(syndromes[rows])
        decoded = answers.spread(rows, len(syndromes), self._xp)
        if decoded.discarded is not None:
            discarded |= decoded.discarded
        return replace(decoded, discarded=discarded, custom_counts=answers.custom_counts)


class DiscardingUnsolved(Wrapper):
    def decode(self, syndromes: DeviceArray) -> Decoded:
        decoded = self.inner.decode(syndromes)
        return replace(decoded, discarded=decoded.flags("unsolved"))
