"""The ways in which a shot gets priors of its own: from its heralds, and from a first pass."""

import numpy as np

from qecsweep_kernels.decoders.models.conditionals import Conditionals, weights_of
from qecsweep_kernels.decoders.models.heralded import HeraldedErrors
from qecsweep_kernels.decoders.stages.interface import (
    CompiledStage,
    Decoded,
    TakesPriors,
    Target,
    Wrapper,
    in_batches,
)
from qecsweep_kernels.shots.bits import from_words, pack
from qecsweep_kernels.shots.records import DeviceArray

_PRIORS_AT_ONCE = {"cpu": 2**22, "gpu": 2**30}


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
        self._by_herald, self._is_herald = errors.by_herald.on(xp), errors.watched & ~errors.errors.is_flipped
        self._heralds = xp.asarray(pack(self._is_herald))
        self._first = first and (first[0], first[1].on(xp))
        self._rows = max(1, _PRIORS_AT_ONCE[target.device] // max(len(self._base), len(self._is_herald), 1))
        self.watched = None if first else pack(errors.watched)

    def decode(self, syndromes: DeviceArray, priors: DeviceArray | None = None) -> Decoded:
        """Priors that are given have come from another such stage, and are passed on."""
        if priors is not None or not (len(self._by_herald) or self._first):
            return self.inner.decode(syndromes, priors)
        return in_batches(self._decode, self._rows, self._xp, syndromes)

    def _decode(self, syndromes: DeviceArray) -> Decoded:
        xp = self._xp
        priors = xp.tile(self._base, (len(syndromes), 1))
        if len(self._by_herald):
            self._by_herald.lower(
                priors, from_words(syndromes & self._heralds, len(self._is_herald), False, xp), xp
            )
        if self._first:
            corrections = self._first[0].decode(syndromes).corrections
            assert corrections is not None
            self._first[1].lower(priors, from_words(corrections, 64 * corrections.shape[1], False, xp), xp)
        return self.inner.decode(syndromes, priors)
