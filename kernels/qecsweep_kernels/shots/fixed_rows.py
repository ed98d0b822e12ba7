"""The formats in which a row's place follows from its number: b8, ptb64 and .npy."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.bits import from_words, transposed
from qecsweep_kernels.shots.rows import Bytes, RowReader


class BlockReader(RowReader):
    _offset = 0

    def _blocks(self, count: int, first: int, size: int, whose: str) -> Bytes:
        if first * size != self._offset:
            self._seek(first * size)
        data = self._file.read(count * size)
        self._offset = first * size + len(data)
        if len(data) % size:
            raise self._wrong_width(
                f"It has {self._offset:,} bytes, which is no multiple of {whose} {size:,}"
            )
        return np.frombuffer(data, np.uint8).reshape(-1, size)


class B8Reader(BlockReader):
    def read(self, rows: int, first: int) -> Bytes:
        return self._checked_padding(self._blocks(rows, first, self.row_bytes, "a shot's"), first)


class Ptb64Reader(BlockReader):
    """A block holds 64 shots, with a word for each bit of a row."""

    _held: tuple[int, Bytes] | None = None  # the last block and its number, as a pipe cannot go back for it

    def read(self, rows: int, first: int) -> Bytes:
        start, end = first // 64, -(-(first + rows) // 64)
        held = [self._held[1]] if self._held and self._held[0] == start < end else []
        new = self._blocks(end - start - len(held), start + len(held), 8 * self.width, "64 shots'")
        blocks = np.concatenate([*held, new])
        self._held = start + len(blocks) - 1, blocks[-1:].copy()
        shots = transposed(blocks.view(np.uint64).T, np)[first % 64 :][:rows]
        packed: Bytes = from_words(shots, self.width, True, np)
        return packed


class NpyReader(RowReader):
    """A row of 0 and 1 for each shot, or of bytes as in b8."""

    @cached_property
    def _array(self) -> NDArray[Any]:
        try:
            array: NDArray[Any] = np.lib.format.open_memmap(self.name, "r")
        except OSError as error:
            raise self._unreadable(error) from None
        except ValueError as error:
            raise InputError(
                f"{self.name} is no whole .npy file of numbers: {error}. Save it again."
            ) from None
        if array.ndim == 1 == self.width:
            array = array[:, None]
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise InputError(
                f"{self.name} has the shape {array.shape} and the type {array.dtype}. "
                "Give a row of numbers for each shot."
            )
        return array

    def read(self, rows: int, first: int) -> Bytes:
        values = np.asarray(self._array[first : first + rows])
        if values.shape[1] != self.width:
            if values.dtype != np.uint8 or values.shape[1] != self.row_bytes:
                raise self._wrong_width(f"A row has {values.shape[1]:,} values of the type {values.dtype}")
            return self._checked_padding(np.ascontiguousarray(values), first)
        if values.dtype != bool and (is_other := (values != 0) & (values != 1)).any():
            row, column = np.argwhere(is_other)[0]
            raise InputError(
                f"{self.name}: Shot {first + row:,} has the value {values[row, column]}. Give only 0 and 1."
            )
        return np.packbits(values.astype(bool, order="C", copy=False), axis=1, bitorder="little")
