"""Handing the shots that one stage is unsure of to the next."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from qecsweep_kernels.decoders.stages.interface import CompiledStage, Decoded, TakesPriors
from qecsweep_kernels.shots.records import DeviceArray

UNSURE = ("unsolved", "doubtful")


class HandingOver(TakesPriors):
    """The second stage's answer holds, unless it is unsolved. Priors need two stages that take them."""

    def __init__(
        self,
        first: CompiledStage,
        open_second: Callable[[], CompiledStage],
        xp: Any,
        counted_as: str = "",
        flags: tuple[str, ...] = UNSURE,
    ) -> None:
        """The second is opened when it is first needed. It gets the rows that have any of `flags`."""
        self.first, self.second, self.has_stragglers = first, cache(open_second), True
        self._xp, self._counted_as, self._flags = xp, counted_as, flags

    def decode(self, syndromes: DeviceArray, priors: DeviceArray | None = None) -> Decoded:
        given = [syndromes] if priors is None else [syndromes, priors]
        first = self.first.decode(*given)
        decoded = Decoded(first.predictions, first.gaps, **{flag: first.flags(flag) for flag in _FLAGS})
        counts = Counter(first.custom_counts)
        if len(rows := self._xp.flatnonzero(first.flags(*self._flags))):
            second = self.second().decode(*(array[rows] for array in given))
            solved = self._xp.flatnonzero(~second.flags("unsolved"))
            gaps = None if first.gaps is None else second.gaps
            answers = Decoded(second.predictions, gaps, **{flag: second.flags(flag) for flag in _FLAGS})
            decoded.put(rows[solved], answers.take(solved))
            counts += Counter({self._counted_as: len(rows)} if self._counted_as else {}) + Counter(
                second.custom_counts
            )
        return replace(decoded, custom_counts=dict(counts))


_FLAGS = (*UNSURE, "discarded")
