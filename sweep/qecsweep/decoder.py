"""Decoding a caller's own shots, in this process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qecsweep.points.in_process import CircuitOrModel, point_of, recorded_source, warn_of
from qecsweep.points.recordings import check_sweep_bits, conversion_of
from qecsweep.points.settings import Settings
from qecsweep_kernels.decoders.models.soft import Heralding
from qecsweep_kernels.decoders.stages.interface import CompiledStage, Target
from qecsweep_kernels.errors import InputError, located
from qecsweep_kernels.estimators.scoring.arrays import batch_rows, decoded_columns
from qecsweep_kernels.estimators.scoring.sources import RecordedSource
from qecsweep_kernels.hardware.devices import resolve_device
from qecsweep_kernels.shots.bits import from_words, to_words
from qecsweep_kernels.shots.collection import Columns, collected
from qecsweep_kernels.shots.conversion import Converter
from qecsweep_kernels.shots.records import DeviceArray, on_host
from qecsweep_kernels.shots.soft_rows import bits_and_doubts, fault_of


@dataclass(frozen=True, slots=True)
class Predictions:
    """Arrays with a row per shot. In a discarded row, only `discarded` has meaning."""

    predictions: DeviceArray  # whether each observable was flipped, packed if the detectors were
    discarded: DeviceArray
    unsolved: DeviceArray  # the decoder found no errors that explain the shot
    gaps: DeviceArray | None = None  # in decibels, if the decoder was given gaps=True
    observables: DeviceArray | None = None  # the flips that were measured, if it was given measurements


class Decoder:
    """Any of the decoders, for a Clifford circuit (text or a `stim.Circuit`) or a `stim.DetectorErrorModel`.

    `decoder` is as in a config, and `options` are that decoder's. `device` is "auto", "gpu" or "cpu".
    """

    def __init__(
        self, model: CircuitOrModel, decoder: Any = "matching", *, device: str = "auto", **options: Any
    ) -> None:
        point = point_of(recorded_source(model), Settings(), decoder, options)
        assert isinstance(point.source, RecordedSource)
        self._scorer = point.source.scorer(point.decoder, resolve_device(device))
        self._source, self._spec = point.source, point.decoder
        warn_of(point)

    @property
    def num_detectors(self) -> int:
        """The bits of a row that `decode` takes."""
        return self._scorer.contents.num_detectors

    @property
    def num_observables(self) -> int:
        """The bits of a row of predictions."""
        return self._scorer.contents.num_observables

    def decode(self, detectors: Any, *, bit_packed: bool = False) -> Predictions:
        """Decode a row of bools for each shot, or with `bit_packed` a row of uint8 as Stim packs them.

        A CuPy array gives CuPy arrays if the decoder is on the GPU. Any other gives NumPy arrays.
        """
        given = _Bits("detectors", self.num_detectors, bit_packed, self._scorer.target)
        rows = given.checked(detectors)
        return self._collected(
            lambda part: self._decoded(self._scorer.decoder, given.words(rows[part]), bit_packed),
            detectors,
            given.count,
            bit_packed,
        )

    def decode_measurements(
        self, measurements: Any, sweep_bits: Any = None, *, bit_packed: bool = False, soft: bool = False
    ) -> Predictions:
        """Decode what the circuit measured, with its sweep bits if it has any. Rows are as for `decode`.

        The result's `observables` are the flips that were measured, so a shot is an error where they differ
        from its `predictions`. With `soft`, a measurement is the probability that it was 1: a float, or a
        uint8 with 255 for 1.
        """
        convert, target = self._converter, self._scorer.target
        check_sweep_bits(convert.conversion, given=sweep_bits is not None)
        count = convert.conversion.num_measurements
        kinds = [(_Chances if soft else _Bits)("measurements", count, bit_packed, target)]
        if sweep_bits is not None:
            kinds.append(_Bits("sweep_bits", convert.conversion.num_sweep_bits, bit_packed, target))
        arrays = [kind.checked(given) for kind, given in zip(kinds, (measurements, sweep_bits), strict=False)]
        if len(arrays[0]) != len(arrays[-1]):
            raise InputError(
                f"measurements has {len(arrays[0]):,} shots, but sweep_bits has {len(arrays[-1]):,}. "
                "Give a row of each for every shot."
            )

        def decoded(part: slice) -> Columns:
            detectors, flips = convert(*(k.words(a[part]) for k, a in zip(kinds, arrays, strict=True)))
            decoder = self._scorer.decoder
            if soft:
                decoder, heralding = self._soft
                doubts = bits_and_doubts(target.xp.asarray(arrays[0][part]), target.xp)[1]
                detectors = heralding.appended(detectors, doubts)
            measured = from_words(flips, self.num_observables, bit_packed, target.xp)
            return {**self._decoded(decoder, detectors, bit_packed), "observables": measured}

        return self._collected(decoded, measurements, count * (256 if soft else 1), bit_packed)

    @cached_property
    def _soft(self) -> tuple[CompiledStage, Heralding]:
        source, target = replace(self._source, soft_readout=True), self._scorer.target
        soft = source.soft(self._spec)
        assert soft
        return source.scorer(self._spec, target.device, None, soft).decoder, Heralding(soft, target.xp)

    @cached_property
    def _converter(self) -> Converter:
        return Converter(conversion_of(self._source.model), self._scorer.target.xp)

    def _collected(
        self, decoded: Callable[[slice], Columns], given: Any, bits: int, bit_packed: bool
    ) -> Predictions:
        target, shots = self._scorer.target, len(given)
        most = batch_rows(bits, bit_packed, target.device)
        batches = (decoded(slice(first, first + most)) for first in range(0, max(shots, 1), most))
        return Predictions(**collected(batches, shots, target.xp, on_device=_is_on_gpu(given)))

    def _decoded(self, decoder: CompiledStage, detectors: DeviceArray, bit_packed: bool) -> Columns:
        decoded = decoder.decode(detectors)
        return decoded_columns(decoded, self.num_observables, bit_packed, self._scorer.target.xp)


@dataclass(frozen=True, slots=True)
class _Bits:
    """An argument that has a row of bits for each shot."""

    name: str
    count: int
    bit_packed: bool
    target: Target

    def _array(self, given: Any) -> DeviceArray:
        if _is_on_gpu(given):
            return on_host(given) if self.target.device == "cpu" else self.target.xp.asarray(given)
        return np.asarray(given)

    def checked(self, given: Any) -> DeviceArray:
        rows = self._array(given)
        count, bit_packed, noun = self.count, self.bit_packed, self.name.replace("_", " ")
        with located(self.name):
            if rows.ndim != 2:
                raise InputError(f"The shape is {rows.shape}. Give a row for each shot, also for only one.")
            if not (rows.dtype == np.uint8 if bit_packed else rows.dtype.kind in "biu"):
                raise InputError(f"The type is {rows.dtype}. Give bools, or uint8 with bit_packed=True.")
            if rows.shape[1] != (-(-count // 8) if bit_packed else count):
                raise InputError(
                    f"A row has {rows.shape[1]:,} {'bytes' if bit_packed else 'bits'}, but the model has "
                    f"{count:,} {noun}, or {-(-count // 8):,} bytes with bit_packed=True."
                )
        return rows

    def words(self, rows: DeviceArray) -> DeviceArray:
        xp, count = self.target.xp, self.count
        rows = xp.asarray(rows)
        if self.bit_packed and count % 8 and (rows[:, -1] >> count % 8).any():
            way_out = "Leave out the observables." if self.name == "detectors" else "Check the circuit."
            raise InputError(f"{self.name}: A row has bits past the model's {count:,}. {way_out}")
        if not self.bit_packed and rows.dtype != bool and (rows >> 1).any():
            raise InputError(
                f"{self.name}: Some are neither 0 nor 1. For packed bytes, give bit_packed=True."
            )
        return to_words(rows, self.bit_packed, xp)


class _Chances(_Bits):
    """Soft measurements, which are never packed."""

    def checked(self, given: Any) -> DeviceArray:
        rows = self._array(given)
        if rows.ndim != 2 or rows.shape[1] != self.count:
            raise InputError(f"{self.name}: The shape is {rows.shape}. Give {self.count:,} for each shot.")
        if problem := fault_of(rows, 0):
            raise InputError(f"{self.name}: {problem}")
        return rows

    def words(self, rows: DeviceArray) -> DeviceArray:
        xp = self.target.xp
        return to_words(bits_and_doubts(xp.asarray(rows), xp)[0], False, xp)


def _is_on_gpu(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")
