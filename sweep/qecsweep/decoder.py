"""Decoding a caller's own shots, in this process."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qecsweep.points.in_process import CircuitOrModel, point_of, recorded_source, warn_of
from qecsweep.points.settings import Settings
from qecsweep_kernels.errors import InputError, located
from qecsweep_kernels.estimators.scoring.arrays import batch_rows, decoded_columns
from qecsweep_kernels.estimators.scoring.sources import RecordedSource
from qecsweep_kernels.hardware.devices import resolve_device
from qecsweep_kernels.shots.bits import to_words
from qecsweep_kernels.shots.collection import Columns, collected
from qecsweep_kernels.shots.records import DeviceArray, on_host


@dataclass(frozen=True, slots=True)
class Predictions:
    """Arrays with a row per shot. In a discarded row, only `discarded` has meaning."""

    predictions: DeviceArray  # whether each observable was flipped, packed if the detectors were
    discarded: DeviceArray
    unsolved: DeviceArray  # the decoder found no errors that explain the shot
    gaps: DeviceArray | None = None  # in decibels, if the decoder was given gaps=True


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
        target = self._scorer.target
        is_on_gpu = hasattr(detectors, "__cuda_array_interface__")
        with located("detectors"):
            if is_on_gpu:
                rows = on_host(detectors) if target.device == "cpu" else target.xp.asarray(detectors)
            else:
                rows = np.asarray(detectors)
            self._check_form(rows, bit_packed)
        most = batch_rows(self.num_detectors, bit_packed, target.device)
        batches = (self._decoded(rows[i : i + most], bit_packed) for i in range(0, max(len(rows), 1), most))
        return Predictions(**collected(batches, len(rows), target.xp, on_device=is_on_gpu))

    def _check_form(self, rows: DeviceArray, bit_packed: bool) -> None:
        count = self.num_detectors
        if rows.ndim != 2:
            raise InputError(f"The shape is {rows.shape}. Give a row for each shot, also for only one.")
        if not (rows.dtype == np.uint8 if bit_packed else rows.dtype.kind in "biu"):
            raise InputError(f"The type is {rows.dtype}. Give bools, or uint8 with bit_packed=True.")
        if rows.shape[1] != (-(-count // 8) if bit_packed else count):
            raise InputError(
                f"A row has {rows.shape[1]:,} {'bytes' if bit_packed else 'bits'}, but the model has "
                f"{count:,} detectors, or {-(-count // 8):,} bytes with bit_packed=True."
            )

    def _decoded(self, rows: DeviceArray, bit_packed: bool) -> Columns:
        xp, count = self._scorer.target.xp, self.num_detectors
        rows = xp.asarray(rows)
        if bit_packed and count % 8 and (rows[:, -1] >> count % 8).any():
            raise InputError(
                f"detectors: A row has bits past the model's {count:,}. Leave out the observables."
            )
        if not bit_packed and rows.dtype != bool and (rows >> 1).any():
            raise InputError("detectors: Some are neither 0 nor 1. For packed bytes, give bit_packed=True.")
        decoded = self._scorer.decoder.decode(to_words(rows, bit_packed, xp))
        return decoded_columns(decoded, self.num_observables, bit_packed, xp)
