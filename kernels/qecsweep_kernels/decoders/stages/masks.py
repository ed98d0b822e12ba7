"""How many of a set of detectors each shot lights."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.hardware import cuda
from qecsweep_kernels.shots.bits import pack
from qecsweep_kernels.shots.records import DeviceArray

MASKS_SOURCE = Path(__file__).with_name("masks.cu")
_THREADS = 128


class DetectorSet:
    def __init__(self, is_member: NDArray[np.bool_], xp: Any) -> None:
        self._words, self._xp = xp.asarray(pack(is_member)), xp

    def count(self, rows: DeviceArray) -> DeviceArray:
        """Of its members in each row. A row may have more bits after the detectors."""
        words = len(self._words)
        if self._xp is np:
            return np.bitwise_count(rows[:, :words] & self._words).sum(axis=1, dtype=np.int32)
        counts = self._xp.empty(len(rows), np.int32)
        if len(rows):
            of_rows = rows, np.int64(rows.strides[0] // 8), np.int64(len(rows))
            cuda.load_module(MASKS_SOURCE, {}).get_function("count_masked")(
                (-(-len(rows) // _THREADS),), (_THREADS,), (*of_rows, self._words, np.int32(words), counts)
            )
        return counts
