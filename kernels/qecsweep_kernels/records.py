"""Per-shot outputs, bit-packed and left on the device that made them."""

from dataclasses import dataclass
from typing import Any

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
