"""What the readers of all shot formats share: what a row holds, and how a wrong file is named."""

import weakref
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.errors import InputError

Bytes = NDArray[np.uint8]


class Field(NamedTuple):
    """A run of a row's bits."""

    noun: Literal["detector", "observable", "measurement", "sweep bit"]
    size: int


class RowReader(ABC):
    """Any range of a file's rows, packed as in b8."""

    def __init__(self, path: Path, fields: tuple[Field, ...], hint: str = "") -> None:
        """`hint` is what else to try if the rows have the wrong width."""
        self.name, self.fields, self._hint = path, fields, hint
        self.width = sum(field.size for field in fields)
        self.row_bytes = -(-self.width // 8)

    @abstractmethod
    def read(self, rows: int, first: int) -> Bytes:
        """Fewer only at the end of the file."""

    @property
    def holds(self) -> str:
        return " and ".join(f"{size:,} {noun}{'s' * (size > 1)}" for noun, size in self.fields if size)

    @cached_property
    def _file(self) -> BinaryIO:
        try:
            file = self.name.open("rb")
        except OSError as error:
            raise self._unreadable(error) from None
        weakref.finalize(self, file.close)
        return file

    def _seek(self, offset: int) -> None:
        if not self._file.seekable():
            raise InputError(f"{self.name} can be read only once, and in order. Save it to a file.")
        self._file.seek(offset)

    def _checked_padding(self, packed: Bytes, first: int) -> Bytes:
        if self.width % 8 and (spare := packed[:, -1] >> self.width % 8).any():
            row = np.flatnonzero(spare)[0]
            least = self.width + int(spare[row]).bit_length()
            raise self._wrong_width(f"Shot {first + row:,} has at least {least:,} bits")
        return packed

    def _unreadable(self, error: OSError) -> InputError:
        return InputError(f"Cannot read {self.name}: {error.strerror or error}.")

    def _wrong_width(self, found: str) -> InputError:
        return InputError(
            f"{self.name}: {found}, but the model has {self.holds}: {self.width:,} bits a shot. "
            f"Check the model and the format. {self._hint}".strip()
        )
