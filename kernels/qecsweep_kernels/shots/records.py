"""Per-shot outputs, bit-packed and left on the device that made them."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.circuit.contents import Contents

DeviceArray = Any  # numpy.ndarray on the CPU, cupy.ndarray on a GPU


@dataclass(frozen=True, slots=True)
class Records:
    """A row per attempt. Only `discarded` is meaningful in a discarded row.

    Bit i of a packed row is bit i % 64 of its uint64 word i // 64, and padding bits are 0. The packed
    arrays are column slices of one buffer: a row's words are adjacent, but rows are `strides[0]` apart.
    """

    detectors: DeviceArray
    observables: DeviceArray
    measurements: DeviceArray  # no columns unless they were asked for
    discarded: DeviceArray  # bool
    exp_vals: DeviceArray  # float64
    first_draw: int = 0  # plus a row's index, it numbers a draw that only the seed and the shot decide
    doubts: DeviceArray | None = None  # of soft readout: the chance that each measurement was misread

    def take(self, rows: DeviceArray) -> "Records":
        arrays = self.detectors, self.observables, self.measurements, self.discarded, self.exp_vals
        taken = Records(*(array[rows] for array in arrays))
        return taken if self.doubts is None else replace(taken, doubts=self.doubts[rows])


class ShotReader(Protocol):
    """Any range of the shots of a compiled circuit, or of a recorded file."""

    @property
    def postselects(self) -> bool:
        """If not, no row of its records is discarded."""

    def records(self, shots: int, shot_offset: int) -> Records:
        """On its device. A reader that has run out gives fewer rows."""


@dataclass(frozen=True, slots=True)
class Shots:
    """Arrays with a row per attempt. Only `discarded` is meaningful in a discarded row."""

    detectors: DeviceArray
    observables: DeviceArray
    measurements: DeviceArray | None  # None unless they were asked for
    discarded: DeviceArray
    exp_vals: DeviceArray
    predictions: DeviceArray | None = None  # of the observables; None without a decoder
    gaps: DeviceArray | None = None  # in decibels; None unless they were asked for
    unsolved: DeviceArray | None = None  # the decoder found no explanation, so the shot is an error
    corrected_exp_vals: DeviceArray | None = None  # None without a decoder or an EXP_VAL
    soft_measurements: DeviceArray | None = None  # the probability that each was 1, under soft readout


def on_host(array: DeviceArray) -> NDArray[Any]:
    return np.ascontiguousarray(array if isinstance(array, np.ndarray) else array.get())


def unpacked(records: Records, contents: Contents) -> Shots:
    def bits(words: DeviceArray, count: int) -> NDArray[np.bool_]:
        return np.unpackbits(on_host(words).view(np.uint8), axis=1, count=count, bitorder="little").view(
            np.bool_
        )

    has_measurements = records.measurements.shape[1] or not contents.num_measurements
    return Shots(
        bits(records.detectors, contents.num_detectors),
        bits(records.observables, contents.num_observables),
        bits(records.measurements, contents.num_measurements) if has_measurements else None,
        on_host(records.discarded),
        on_host(records.exp_vals),
    )
