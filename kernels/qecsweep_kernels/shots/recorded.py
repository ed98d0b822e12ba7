"""Shots that were recorded, in Stim's formats. A file is read once from start to end, so a pipe serves."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.bits import to_words, word_count
from qecsweep_kernels.shots.records import DeviceArray, Records

BitFormat = Literal["01", "b8", "dets"]
Bytes = NDArray[np.uint8]

_DETS_LINE = re.compile(r"shot(?:[ \t]++[DL][0-9]{1,18}+)*+")


class BitReader:
    """Rows of so many detectors and then so many observables, packed as in b8."""

    def __init__(
        self, file: BinaryIO, name: str, form: BitFormat, detectors: int, observables: int, hint: str = ""
    ) -> None:
        """`hint` says what else to try if the width is wrong."""
        self.name, self.detectors, self.observables = name, detectors, observables
        self.rows_read = 0
        self._file, self.form, self._hint = file, form, hint
        self._width = detectors + observables
        self._lines = self._numbered_lines()

    def read(self, rows: int) -> Bytes:
        """Fewer only at the end of the file."""
        if self.form == "b8":
            packed = self._read_b8(rows)
        else:
            lines = list(islice(self._lines, rows))
            bits = self._from_01(lines) if self.form == "01" else self._from_dets(lines)
            packed = np.packbits(bits, axis=1, bitorder="little")
        self.rows_read += len(packed)
        return packed

    def _read_b8(self, rows: int) -> Bytes:
        size = -(-self._width // 8)
        data = self._file.read(rows * size)
        if len(data) % size:
            total = self.rows_read * size + len(data)
            raise self._wrong_width(f"It has {total:,} bytes, which is no multiple of a shot's {size:,}")
        packed = np.frombuffer(data, np.uint8).reshape(-1, size)
        if self._width % 8 and (spare := packed[:, -1] >> self._width % 8).any():
            row = np.flatnonzero(spare)[0]
            least = self._width + int(spare[row]).bit_length()
            raise self._wrong_width(f"Shot {self.rows_read + row:,} has at least {least:,} bits")
        return packed

    def _numbered_lines(self) -> Iterator[tuple[int, str]]:
        longest = 32 * self._width + 2**20
        with io.TextIOWrapper(self._file, encoding="utf-8-sig", errors="replace") as text:
            for number, line in enumerate(iter(partial(text.readline, longest), ""), 1):
                if len(line) == longest:
                    raise self._wrong_width(f"Line {number} has over {longest:,} characters")
                if stripped := line.strip():
                    yield number, stripped

    def _from_01(self, lines: list[tuple[int, str]]) -> NDArray[np.bool_]:
        digits = np.frombuffer("".join(line for _, line in lines).encode(), np.uint8) - np.uint8(ord("0"))
        if (digits > 1).any() or any(len(line) != self._width for _, line in lines):
            for number, line in lines:
                if line.strip("01"):
                    raise self._wrong_format(number, line, "a row of 0 and 1")
                if len(line) != self._width:
                    raise self._wrong_width(f"Line {number} has {len(line):,} bits")
        return digits.reshape(len(lines), self._width).view(np.bool_)

    def _from_dets(self, lines: list[tuple[int, str]]) -> NDArray[np.bool_]:
        places = {"D": (0, self.detectors), "L": (self.detectors, self.observables)}
        bits = np.zeros((len(lines), self._width), bool)
        for row, (number, line) in zip(bits, lines, strict=True):
            if not _DETS_LINE.fullmatch(line):
                raise self._wrong_format(number, line, "of the form 'shot D3 D7 L0'")
            for target in line.split()[1:]:
                (first, count), index = places[target[0]], int(target[1:])
                if index >= count:
                    raise self._wrong_width(f"Line {number} has {target}")
                row[first + index] = True
        return bits

    def _wrong_format(self, number: int, line: str, form: str) -> InputError:
        return InputError(
            f"{self.name}, line {number}: {line[:40]!r} is not {form}. Is the file UTF-8 text in the "
            f"{self.form} format?"
        )

    def _wrong_width(self, found: str) -> InputError:
        counts = (self.detectors, "detector"), (self.observables, "observable")
        parts = " and ".join(f"{count:,} {noun}{'s' * (count > 1)}" for count, noun in counts if count)
        return InputError(
            f"{self.name}: {found}, but the model has {parts}: {self._width:,} bits a shot. "
            f"Check the model and the format. {self._hint}".strip()
        )


@dataclass(frozen=True, slots=True)
class RecordedShots:
    """A `ShotSource`. With no true observables, in either file, they are all 0."""

    events: BitReader
    truths: BitReader | None
    num_observables: int
    xp: Any
    postselects = False

    def records(self, shots: int, shot_offset: int) -> Records:
        assert shot_offset == self.events.rows_read
        xp, packed = self.xp, self.events.read(shots)
        if shots and not self.events.rows_read:
            raise InputError(f"{self.events.name} has no shots. Check what wrote it.")
        if self.events.observables:
            detectors, observables = self._split(packed)
        elif self.truths:
            detectors, observables = (
                self._words(packed),
                self._words(self._truths_of(self.truths, len(packed), shots)),
            )
        else:
            detectors = self._words(packed)
            observables = xp.zeros((len(packed), word_count(self.num_observables)), np.uint64)
        nothing = xp.zeros((len(packed), 0))
        return Records(detectors, observables, observables[:, :0], xp.zeros(len(packed), bool), nothing)

    def _split(self, packed: Bytes) -> tuple[DeviceArray, DeviceArray]:
        whole, spare = divmod(self.events.detectors, 8)
        last = np.unpackbits(packed[:, whole:], axis=1, bitorder="little")
        observables = np.packbits(last[:, spare : spare + self.num_observables], axis=1, bitorder="little")
        detectors = packed[:, : whole + (spare > 0)].copy()
        detectors[:, whole:] &= np.uint8(2**spare - 1)
        return self._words(detectors), self._words(observables)

    def _truths_of(self, truths: BitReader, rows: int, wanted: int) -> Bytes:
        packed = truths.read(wanted)
        if len(packed) != rows:
            for reader in (self.events, truths):
                while len(reader.read(wanted)):
                    pass
            raise InputError(
                f"{self.events.name} has {self.events.rows_read:,} shots of {self.events.detectors:,} "
                f"detectors, but {truths.name} has {truths.rows_read:,} of "
                f"{truths.observables:,} observables. Check the model and the formats."
            )
        return packed

    def _words(self, packed: Bytes) -> DeviceArray:
        return to_words(self.xp.asarray(packed), True, self.xp)
