"""Measurements as the probability that each was 1, in a byte or a float."""

from typing import Any

import numpy as np

from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.fixed_rows import BlockReader, NpyReader
from qecsweep_kernels.shots.records import DeviceArray
from qecsweep_kernels.shots.rows import Bytes, RowReader

_LEAST_OF_A_BYTE = 1 / 255 / 4  # 0 and 255 stand for all that rounds to them, and so are not certain


class RawBytesReader(BlockReader):
    def read(self, rows: int, first: int) -> Bytes:
        return self._blocks(rows, first, self.width, "a shot's")


class SoftNpyReader(NpyReader):
    def read(self, rows: int, first: int) -> Any:
        """In the array's own type."""
        values = np.asarray(self._array[first : first + rows])
        if values.shape[1] != self.width:
            raise self._wrong_width(f"A row has {values.shape[1]:,} values")
        if problem := fault_of(values, first):
            raise InputError(f"{self.name}: {problem}")
        return values.astype(values.dtype.newbyteorder("="), copy=False)


SOFT_READERS: dict[str, type[RowReader]] = {"npy": SoftNpyReader, "u8": RawBytesReader}


def fault_of(values: DeviceArray, first: int) -> str:
    if values.dtype != np.uint8 and values.dtype.kind != "f":
        return f"The type is {values.dtype}. Give probabilities as floats, or as uint8 with 255 for 1."
    if values.dtype.kind == "f" and not (is_valid := (values >= 0) & (values <= 1)).all():
        row, column = divmod(int(is_valid.argmin()), values.shape[1])
        return f"Shot {first + row:,} has the value {values[row, column]}. Give probabilities, from 0 to 1."
    return ""


def bits_and_doubts(values: DeviceArray, xp: Any) -> tuple[DeviceArray, DeviceArray]:
    """The likelier outcome of each measurement, and the chance that it is wrong."""
    chances = values.astype(np.float64)
    if values.dtype == np.uint8:
        chances = xp.clip(chances / 255, _LEAST_OF_A_BYTE, 1 - _LEAST_OF_A_BYTE)
    return chances > 0.5, xp.minimum(chances, 1 - chances)
