"""The ways in which a shot gets priors of its own: from its heralds, and from a first pass."""

from pathlib import Path
from typing import Any

import numpy as np

from qecsweep_kernels.decoders.models.conditionals import Conditionals, expanded, weights_of
from qecsweep_kernels.decoders.models.heralded import HeraldedErrors
from qecsweep_kernels.decoders.stages.interface import (
    CompiledStage,
    Decoded,
    TakesPriors,
    Target,
    Wrapper,
    in_batches,
)
from qecsweep_kernels.hardware import cuda
from qecsweep_kernels.shots.bits import from_words, pack, word_count
from qecsweep_kernels.shots.records import DeviceArray

PRIORS_SOURCE = Path(__file__).with_name("priors.cu")
_PRIORS_AT_ONCE = {"cpu": 2**22, "gpu": 2**30}
_SHOTS_PER_BLOCK = 8


class _Lowering:
    """Changes priors, (shots, errors), by the causes that hold, which are packed in words."""

    def __init__(self, conditionals: Conditionals, xp: Any) -> None:
        self._xp, self._words = xp, word_count(int(conditionals.causes.max(initial=-1)) + 1)
        starts = np.searchsorted(conditionals.causes, np.arange(64 * self._words + 1))
        self._tables = [
            xp.asarray(table, np.int32) for table in (starts, conditionals.errors, conditionals.weights)
        ]

    def __call__(self, priors: DeviceArray, holds: DeviceArray) -> None:
        if self._xp is np:
            starts, errors, weights = self._tables
            shots, causes = np.nonzero(from_words(holds[:, : self._words], 64 * self._words, False, np))
            owners, entries = expanded(starts[causes], starts[causes + 1] - starts[causes])
            np.minimum.at(priors, (shots[owners], errors[entries]), weights[entries])
        elif priors.size and self._words:
            rows = holds, np.int64(holds.strides[0] // 8), np.int32(self._words), np.int64(len(holds))
            cuda.load_module(PRIORS_SOURCE, {}).get_function("lower")(
                (-(-len(holds) // _SHOTS_PER_BLOCK),),
                (32 * _SHOTS_PER_BLOCK,),
                (*rows, *self._tables, priors, np.int64(priors.shape[1])),
            )


class WithPriors(Wrapper, TakesPriors):
    """Gives a stage that chooses from `errors` the priors that each shot's heralds set.

    With `first`, it is a second pass: each error in that stage's correction is a cause of `by_first`.
    """

    inner: TakesPriors

    def __init__(
        self,
        inner: TakesPriors,
        errors: HeraldedErrors,
        target: Target,
        first: tuple[CompiledStage, Conditionals] | None = None,
    ) -> None:
        super().__init__(inner)
        xp = self._xp = target.xp
        self._base = xp.asarray(weights_of(errors.errors.probabilities).astype(np.int32))
        self._by_herald = _Lowering(errors.by_herald, xp) if len(errors.by_herald) else None
        self._first = first and (first[0], _Lowering(first[1], xp))
        self._rows = max(1, _PRIORS_AT_ONCE[target.device] // max(len(self._base), len(errors.watched), 1))
        self.watched = None if first else pack(errors.watched)

    def decode(self, syndromes: DeviceArray, priors: DeviceArray | None = None) -> Decoded:
        """Priors that are given have come from another such stage, and are passed on."""
        if priors is not None or not (self._by_herald or self._first):
            return self.inner.decode(syndromes, priors)
        return in_batches(self._decode, self._rows, self._xp, syndromes)

    def _decode(self, syndromes: DeviceArray) -> Decoded:
        priors = self._xp.tile(self._base, (len(syndromes), 1))
        if self._by_herald:
            self._by_herald(priors, syndromes)
        if self._first:
            self._first[1](priors, self._first[0].decode(syndromes).corrections)
        return self.inner.decode(syndromes, priors)
