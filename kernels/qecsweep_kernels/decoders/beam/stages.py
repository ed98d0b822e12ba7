"""The beam search as a stage, and the shots and models that it can afford."""

import math
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, InstanceOf, field_validator

from qecsweep_kernels.decoders.beam.guide import Guide, Settings
from qecsweep_kernels.decoders.beam.search import MAX_WIDTH, NOTHING, Search
from qecsweep_kernels.decoders.beam.sweep import Sweep, sweep_of
from qecsweep_kernels.decoders.models.conditionals import DECIBELS_PER_PART
from qecsweep_kernels.decoders.models.heralded import heralded_errors
from qecsweep_kernels.decoders.stages.cache import Cached
from qecsweep_kernels.decoders.stages.composed import Composed, Gap
from qecsweep_kernels.decoders.stages.interface import (
    MAX_GAP,
    Abilities,
    CompiledStage,
    Decoded,
    DecodingTask,
    Stage,
    TakesPriors,
    Target,
    Wrapper,
    in_batches,
)
from qecsweep_kernels.decoders.stages.masks import DetectorSet
from qecsweep_kernels.decoders.stages.priors import WithPriors
from qecsweep_kernels.shots.bits import pack
from qecsweep_kernels.shots.records import DeviceArray

_GUIDANCE_BYTES = {"cpu": 2**22, "gpu": 2**33}
# Two errors that are not hot cannot come together in a run. A wider beam can afford more hot ones, and a
# model with few errors can afford all.
_HOT_CHANCE_TIMES_WIDTH_SQUARED, _MOST_HOT_CHANCE, FEW_ERRORS = 128, 1 / 16, 256
_LEAST_HOT_CHANCES = 0.001, 0.004  # between these, it is half a typical error's chance
# With more detectors lit at once, for each doubling of its width, a beam errs more often than matching does.
_LIT_PER_DOUBLING = 5
GAP_WIDTH = 512  # narrower searches miss so many rivals that their gaps are too large
# A search can miss a rival, and more so the nearer to the best it had to cut. So no gap is above a share of
# that depth, and so many decibels. Both were fitted to how often such shots are wrong.
_UNSEEN_SHARE, _UNSEEN_GAP = 0.5, 10


class Beam(Stage):
    revision = 2
    can = Abilities("heralded", gives_gaps=True, gives_weights=True, is_ours=True)

    width: Annotated[int, Field(ge=32, le=MAX_WIDTH)] = 64
    backward: bool = False
    iterations: Annotated[int, Field(ge=0, le=1000)] = 10
    trust: Annotated[float, Field(ge=0, le=0.99)] = 0.85
    one_basis: bool = False
    rival_gap: Gap = 0  # it doubts a shot if it has found another class within so many decibels

    @field_validator("width")
    @classmethod
    def _is_a_power_of_two(cls, width: int) -> int:
        if width.bit_count() != 1:
            raise ValueError("it must be a power of two")
        return width

    @property
    def title(self) -> str:
        return f"beam {self.width}"

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        errors = heralded_errors(task.model)
        sweep = sweep_of(errors.own_basis[0] if self.one_basis else errors, self.backward)
        return WithPriors(_GuidedSearch(self, sweep, task, target), sweep.errors, target)


class _GuidedSearch(TakesPriors):
    def __init__(self, beam: Beam, sweep: Sweep, task: DecodingTask, target: Target) -> None:
        xp = self._xp = target.xp
        hot_chance = _hot_chance(beam.width, sweep)
        settings = Settings(np.int32(beam.iterations), np.float32(beam.trust), np.float32(hot_chance))
        self.guide, self.search = (
            Guide(sweep, settings, xp),
            Search(sweep, beam.width, pack(task.is_scored), xp),
        )
        self._weights, self._order = xp.asarray(sweep.common.weights), xp.asarray(sweep.order)
        self._gives_gaps, self._rival_gap = task.gaps, beam.rival_gap
        self._rows = max(1, _GUIDANCE_BYTES[target.device] // (4 * int(sweep.common.first_edges[-1]) + 1))

    def decode(self, syndromes: DeviceArray, priors: DeviceArray | None = None) -> Decoded:
        return in_batches(
            self._decode, self._rows, self._xp, syndromes, *([] if priors is None else [priors])
        )

    def _decode(self, syndromes: DeviceArray, given: DeviceArray | None = None) -> Decoded:
        xp, shape = self._xp, (len(syndromes), len(self._weights))
        priors = xp.broadcast_to(self._weights, shape) if given is None else given.take(self._order, axis=1)
        found = self.search.run(syndromes, priors, self.guide.run(syndromes, priors))
        gaps, seen = None, (found.chances - found.others) * DECIBELS_PER_PART
        if self._gives_gaps:
            unseen = found.depths * (DECIBELS_PER_PART * _UNSEEN_SHARE) + _UNSEEN_GAP
            gaps = xp.rint(xp.minimum(seen, unseen).clip(0, MAX_GAP)).astype(np.int32)
        doubtful = seen < self._rival_gap if self._rival_gap else None
        return Decoded(found.predictions, gaps, None, found.chances == NOTHING, doubtful, -found.chances)


def _hot_chance(width: int, sweep: Sweep) -> float:
    if len(sweep.common.weights) <= FEW_ERRORS:
        return 0
    least = np.clip(math.exp(-sweep.errors.typical_weight) / 2, *_LEAST_HOT_CHANCES)
    return float(np.clip(_HOT_CHANCE_TIMES_WIDTH_SQUARED / width**2, least, _MOST_HOT_CHANCE))


class Affordable(Composed):
    """Leaves a shot unsolved if it lights so many detectors at once that no beam could hold its choices."""

    stage_options = ("stage",)

    stage: InstanceOf[Stage]
    width: int  # of its widest search

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        errors = heralded_errors(task.model)
        most = _LIT_PER_DOUBLING * math.log2(self.width / 2) / max(sweep_of(errors, False).open_share, 1e-9)
        flipped = DetectorSet(errors.errors.is_flipped, target.xp)
        return _WithinLoad(self.stage.compile(task, target), flipped, most, target.xp)


class _WithinLoad(Wrapper):
    def __init__(self, inner: CompiledStage, detectors: DetectorSet, most: float, xp: Any) -> None:
        super().__init__(inner)
        self._detectors, self._most, self._xp = detectors, most, xp

    def decode(self, syndromes: DeviceArray) -> Decoded:
        xp = self._xp
        is_heavy = self._detectors.count(syndromes) > self._most
        decoded = self.inner.decode(syndromes[(rows := xp.flatnonzero(~is_heavy))])
        whole = replace(decoded.spread(rows, len(syndromes), xp), custom_counts=decoded.custom_counts)
        return whole.with_unsolved(is_heavy)


class Exhaustive(Stage):
    """For a model with few errors, a beam holds nearly every state, and the same syndromes come again."""

    can = Beam.can

    one_basis: bool = False

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        search = Beam(width=GAP_WIDTH, one_basis=self.one_basis).compile(task, target)
        return Cached(search, task.model.num_detectors, target)
