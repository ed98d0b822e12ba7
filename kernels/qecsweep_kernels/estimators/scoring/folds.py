"""A decoder for each fold of a recording, with the model that the other folds gave.

A decoder sees only a shot's row, so the row gets one more word, which is its fold.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded
from qecsweep_kernels.shots.records import DeviceArray, Records, ShotReader


@dataclass(frozen=True, slots=True)
class WithFolds:
    """A `ShotReader`."""

    inner: ShotReader
    folds: int
    xp: Any

    @property
    def postselects(self) -> bool:
        return self.inner.postselects

    def records(self, shots: int, shot_offset: int) -> Records:
        xp, records = self.xp, self.inner.records(shots, shot_offset)
        folds = ((shot_offset + xp.arange(len(records.discarded))) % self.folds).astype(np.uint64)
        return replace(records, detectors=xp.concatenate([records.detectors, folds[:, None]], axis=1))


class ByFold(CompiledStage):
    def __init__(self, decoders: Sequence[CompiledStage], xp: Any) -> None:
        self._decoders, self._xp = decoders, xp
        self.has_stragglers = any(decoder.has_stragglers for decoder in decoders)

    def decode(self, syndromes: DeviceArray) -> Decoded:
        xp, columns, counts = self._xp, dict[str, DeviceArray](), Counter[str]()
        for fold, decoder in enumerate(self._decoders):
            rows = xp.flatnonzero(syndromes[:, -1] == fold)
            decoded = decoder.decode(xp.ascontiguousarray(syndromes[rows, :-1]))
            counts.update(decoded.custom_counts)
            for name, column in decoded.columns.items():
                if name not in columns:
                    columns[name] = xp.zeros((len(syndromes), *column.shape[1:]), column.dtype)
                columns[name][rows] = column
        return Decoded(**columns, custom_counts=counts)
