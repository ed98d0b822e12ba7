"""The seam between decoders and all that uses them.

Invariant: a shot's answer depends on its syndrome and the decoder's options alone. Batches, caches and
workers therefore change no count.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict

from qecsweep_kernels.error_models.model import ErrorModel, Form
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.shots.bits import Words, pack
from qecsweep_kernels.shots.records import DeviceArray

_COLUMNS = ("predictions", "gaps", "discarded", "unsolved")


@dataclass(frozen=True, slots=True)
class Decoded:
    """A row for each shot. A column of bools may be None if it is all false."""

    predictions: DeviceArray  # the observables, packed in uint64 words
    gaps: DeviceArray | None = None  # the soft output, in whole decibels
    discarded: DeviceArray | None = None  # bool
    unsolved: DeviceArray | None = None  # bool; such a shot is an error unless it is discarded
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

    def spread(self, rows: DeviceArray, shots: int, xp: Any) -> "Decoded":
        """These answers at those rows of so many, with zeros in the others."""
        whole = self.map(lambda column: xp.zeros((shots, *column.shape[1:]), column.dtype))
        whole.put(rows, self)
        return whole

    @staticmethod
    def joined(parts: Sequence["Decoded"], xp: Any) -> "Decoded":
        return Decoded(
            **{name: xp.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns}
        )


class CompiledDecoder(Protocol):
    def decode(self, syndromes: DeviceArray) -> Decoded:
        """Takes detectors packed as in `Records`, on its device. Raises InputError if the decoder fails."""


def watched_by(decoder: CompiledDecoder, num_detectors: int) -> Words:
    """The detectors that can change an answer: all, unless the decoder names some in `watched`."""
    watched: Words | None = getattr(decoder, "watched", None)
    return pack(np.ones(num_detectors, bool)) if watched is None else watched


def has_stragglers(decoder: CompiledDecoder) -> bool:
    """Whether a batch ends with a long wait for its slowest shot, as a decoder says in `has_stragglers`."""
    return getattr(decoder, "has_stragglers", False)


class DecoderPool(Protocol):
    def decode(self, decoder: CompiledDecoder, syndromes: Words) -> Decoded:
        """As `decoder.decode(syndromes)`, on more cores. The decoder must pickle."""


@dataclass(frozen=True, slots=True)
class Target:
    """Where a decoder is to run."""

    device: Device
    xp: Any  # numpy or cupy
    pool: DecoderPool | None = None  # with None, this process does all work of the CPU


class DecoderKind(BaseModel):
    """A decoder. Its fields are its options.

    Those that differ from their defaults are part of a point's identity, so a default must never change.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    form: ClassVar[Form]
    is_ours: ClassVar[bool] = False  # then `sinter_decoders()` offers it
    may_crash: ClassVar[bool] = False  # then it is first tried in a process of its own
    is_fast: ClassVar[bool] = False  # microseconds a shot, so that millions of fault sets can be enumerated
    ignores_heralds: ClassVar[bool] = False

    def model_form(self) -> Form:
        return self.form

    def postselected(self, model: ErrorModel) -> tuple[int, ...]:
        """Detectors that discard a shot, besides the user's. The sampler then spares the decoder those."""
        return ()

    def compile(self, model: ErrorModel, scored: tuple[int, ...], target: Target) -> CompiledDecoder:
        """`scored` lists the observables whose mistakes are errors."""
        raise NotImplementedError
