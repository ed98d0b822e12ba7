"""The seam between decoders and all that uses them. A decoder is a tree of stages.

Invariant: a shot's answer depends on its syndrome and the tree alone. Batches, caches and workers therefore
change no count. A stage whose answers change gets a new revision, and so its points get new ids.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_snake

from qecsweep_kernels.decoders.models.model import ErrorModel, Form
from qecsweep_kernels.decoders.models.windows import Timeline
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.shots.bits import Words, pack
from qecsweep_kernels.shots.records import DeviceArray

MAX_GAP = 9999  # decibels; also the gap of a shot that only one class explains
_COLUMNS = ("predictions", "gaps", "discarded", "unsolved", "doubtful", "weights", "corrections")


@dataclass(frozen=True, slots=True)
class Decoded:
    """A row for each shot. A column of bools may be None if it is all false."""

    predictions: DeviceArray  # the observables, packed in uint64 words
    gaps: DeviceArray | None = None  # the soft output, in whole decibels
    discarded: DeviceArray | None = None  # bool
    unsolved: DeviceArray | None = None  # bool; such a shot is an error unless it is discarded
    doubtful: DeviceArray | None = None  # bool; a stronger stage might well answer otherwise
    weights: DeviceArray | None = None  # minus the log-odds of what it found, in parts of `PER_NAT`
    corrections: DeviceArray | None = None  # on request: which of its errors it found, packed in words
    custom_counts: Mapping[str, int] = field(default_factory=dict)  # of the batch as a whole

    @property
    def columns(self) -> dict[str, DeviceArray]:
        return {name: column for name in _COLUMNS if (column := getattr(self, name)) is not None}

    def map(self, change: Callable[[DeviceArray], DeviceArray]) -> "Decoded":
        return Decoded(**{name: change(column) for name, column in self.columns.items()})

    def take(self, rows: DeviceArray) -> "Decoded":
        return self.map(lambda column: column.take(rows, axis=0))

    def put(self, rows: DeviceArray, other: "Decoded") -> None:
        for name, column in other.columns.items():
            self.columns[name][rows] = column

    def flags(self, *names: str) -> DeviceArray:
        """The rows in which any of these columns is true."""
        rows = self.predictions[:, :0].any(axis=1)
        for name in self.columns.keys() & names:
            rows |= self.columns[name]
        return rows

    def disputes(self, predictions: DeviceArray) -> DeviceArray:
        """The rows in which it has another answer, or none."""
        return (self.predictions != predictions).any(axis=1) | self.flags("unsolved")

    def with_unsolved(self, unsolved: DeviceArray) -> "Decoded":
        """Those rows predict no flip, and have no gap to speak of, whatever was written there."""
        gaps = None if self.gaps is None else self.gaps * ~unsolved
        every = unsolved if self.unsolved is None else unsolved | self.unsolved
        return replace(self, predictions=self.predictions * ~unsolved[:, None], gaps=gaps, unsolved=every)

    def spread(self, rows: DeviceArray, shots: int, xp: Any) -> "Decoded":
        """These answers at those rows of so many, with zeros in the others."""
        whole = self.map(lambda column: xp.zeros((shots, *column.shape[1:]), column.dtype))
        whole.put(rows, self)
        return whole

    @staticmethod
    def joined(parts: Sequence["Decoded"], xp: Any) -> "Decoded":
        columns = {name: xp.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        return Decoded(
            **columns, custom_counts=sum((Counter(part.custom_counts) for part in parts), Counter())
        )


def in_batches(decode: Callable[..., Decoded], rows: int, xp: Any, *arrays: DeviceArray) -> Decoded:
    """For work that takes much memory for each shot. The batches are of equal size, and at most `rows`."""
    shots = len(arrays[0])
    if shots <= rows:
        return decode(*arrays)
    rows = -(-shots // -(-shots // rows))
    return Decoded.joined(
        [decode(*(a[start : start + rows] for a in arrays)) for start in range(0, shots, rows)], xp
    )


class CompiledStage(ABC):
    watched: Words | None = None  # the detectors that can change an answer; None for all
    has_stragglers = False  # a batch ends with a long wait for its slowest shot

    @abstractmethod
    def decode(self, syndromes: DeviceArray) -> Decoded:
        """Takes detectors packed as in `Records`, on its device. Raises InputError if the decoder fails."""


class TakesPriors(CompiledStage):
    @abstractmethod
    def decode(self, syndromes: DeviceArray, priors: DeviceArray | None = None) -> Decoded:
        """`priors` has each shot's own weight for each of the stage's errors: int32 parts of `PER_NAT`."""


class Wrapper(CompiledStage):
    """A stage around another, of which it declares the same."""

    def __init__(self, inner: CompiledStage) -> None:
        self.inner, self.watched, self.has_stragglers = inner, inner.watched, inner.has_stragglers


def watched_by(stage: CompiledStage, num_detectors: int) -> Words:
    return pack(np.ones(num_detectors, bool)) if stage.watched is None else stage.watched


class DecoderPool(Protocol):
    def decode(self, decoder: CompiledStage, syndromes: Words) -> Decoded:
        """As `decoder.decode(syndromes)`, on more cores. The decoder must pickle."""


@dataclass(frozen=True, slots=True)
class Target:
    """Where a decoder is to run."""

    device: Device
    xp: Any  # numpy or cupy
    pool: DecoderPool | None = None  # with None, this process does all work of the CPU
    is_trial: bool = False  # it only has to refuse what it would refuse, and to decode an empty syndrome


@dataclass(frozen=True, slots=True)
class DecodingTask:
    """What a stage is compiled for."""

    model: ErrorModel  # in the stage's own form
    scored: tuple[int, ...]  # the observables whose mistakes are errors
    gaps: bool = False  # whether they are wanted
    gap_cap: int = MAX_GAP  # a larger gap need not be exact: a stage may give any value from this one up
    cut_from: Timeline | None = None  # if the model is a window, whose last observables are its carry

    @property
    def is_scored(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(self.model.num_observables), self.scored)

    def for_stage(self, stage: "Stage", gaps: bool) -> "DecodingTask":
        return replace(self, model=self.model.in_form(stage.abilities.form), gaps=gaps)


@dataclass(frozen=True, slots=True)
class Abilities:
    form: Form  # of the model that it reads
    gives_gaps: bool = False
    uses_heralds: bool = True
    uses_leakage_heralds: bool = True  # each of which tells of many faults, where an erasure's tells of few
    reads_only_edges: bool = False  # without heralds it needs each edge's chance, and nothing of whole errors
    takes_likely_errors: bool = False  # else it gets no error likelier than 1/2
    gives_weights: bool = False
    is_ours: bool = False  # then `sinter_decoders()` offers it
    is_fast: bool = False  # microseconds a shot, so that millions of fault sets can be enumerated
    may_crash: bool = False  # then it is first tried in a process of its own

    def view_of(self, model: ErrorModel) -> ErrorModel:
        """Blind to the heralds of leakage and loss, unless the decoder uses them."""
        return model if self.uses_heralds and self.uses_leakage_heralds else model.blind


class Stage(BaseModel):
    """A decoder, or a part of one. Its fields are its options."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    revision: ClassVar[int] = 1  # raise it with any change of its answers or its defaults
    can: ClassVar[Abilities]
    stage_options: ClassVar[tuple[str, ...]] = ()  # those that are other stages

    @property
    def abilities(self) -> Abilities:
        """With these options."""
        return self.can

    @property
    def parts(self) -> list["Stage"]:
        options = [getattr(self, name) for name in self.stage_options]
        return [part for option in options for part in (option if isinstance(option, tuple) else [option])]

    @property
    def title(self) -> str:
        """For the count of the shots that are handed to it."""
        return to_snake(type(self).__name__)

    def postselected(self, model: ErrorModel) -> tuple[int, ...]:
        """Detectors that discard a shot, besides the user's. The sampler then spares the decoder those."""
        return ()

    def compile(self, task: DecodingTask, target: Target) -> CompiledStage:
        raise NotImplementedError
