"""Any range of the shots in files of Stim's formats. A pipe serves too, if the ranges follow one another."""

import io
import re
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.bits import to_words
from qecsweep_kernels.shots.records import Records

BitFormat = Literal["01", "b8", "dets"]
Bytes = NDArray[np.uint8]

_DETS_LINE = re.compile(r"shot(?:[ \t]++[DL][0-9]{1,18}+)*+")


class ShotFile(NamedTuple):
    path: Path
    form: BitFormat
    hint: str = ""  # what else to try if its rows have the wrong width


@dataclass(frozen=True, slots=True)
class Recording:
    """With no true flips, in either file, every observable is 0."""

    events: ShotFile
    truths: ShotFile | None = None
    appends_truths: bool = False  # each row of `events` ends with its true flips


class BitReader:
    """Rows of so many detectors and then so many observables, packed as in b8."""

    def __init__(self, file: ShotFile, detectors: int, observables: int) -> None:
        self.name, self.form, self._hint = file
        self.detectors, self.observables, self._width = detectors, observables, detectors + observables
        self._row_bytes = -(-self._width // 8)
        self.next_row, self._lines = 0, self._numbered_lines()

    @cached_property
    def _text(self) -> TextIO:
        """b8 is read from its buffer."""
        try:
            text = self.name.open(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}.") from None
        weakref.finalize(self, text.close)
        return text

    def read(self, rows: int, first: int) -> Bytes:
        """Fewer only at the end of the file."""
        if first != self.next_row:
            self._seek(first)
        if self.form == "b8":
            packed = self._read_b8(rows)
        else:
            lines = list(islice(self._lines, rows))
            bits = self._from_01(lines) if self.form == "01" else self._from_dets(lines)
            packed = np.packbits(bits, axis=1, bitorder="little")
        self.next_row += len(packed)
        return packed

    def _seek(self, row: int) -> None:
        """Lines differ in length, so those before the row are counted, though not parsed."""
        if not self._text.seekable():
            raise InputError(f"{self.name} can be read only once, and in order. Save it to a file.")
        if self.form == "b8":
            self.next_row = min(row, self._text.buffer.seek(0, io.SEEK_END) // self._row_bytes)
            self._text.buffer.seek(self.next_row * self._row_bytes)
            return
        if row < self.next_row:
            self._text.seek(0)
            self.next_row, self._lines = 0, self._numbered_lines()
        self.next_row += sum(1 for _ in islice(self._lines, row - self.next_row))

    def _read_b8(self, rows: int) -> Bytes:
        size = self._row_bytes
        data = self._text.buffer.read(rows * size)
        if len(data) % size:
            total = self.next_row * size + len(data)
            raise self._wrong_width(f"It has {total:,} bytes, which is no multiple of a shot's {size:,}")
        packed = np.frombuffer(data, np.uint8).reshape(-1, size)
        if self._width % 8 and (spare := packed[:, -1] >> self._width % 8).any():
            row = np.flatnonzero(spare)[0]
            least = self._width + int(spare[row]).bit_length()
            raise self._wrong_width(f"Shot {self.next_row + row:,} has at least {least:,} bits")
        return packed

    def _numbered_lines(self) -> Iterator[tuple[int, str]]:
        longest = 32 * self._width + 2**20
        for number, line in enumerate(iter(partial(self._text.readline, longest), ""), 1):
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


class RecordedShots:
    """A `ShotReader`."""

    postselects = False

    def __init__(self, recording: Recording, contents: Contents, xp: Any) -> None:
        self._flips, self._xp = contents.num_observables, xp
        appended = self._flips if recording.appends_truths else 0
        self._events = BitReader(recording.events, contents.num_detectors, appended)
        self._truths = BitReader(recording.truths, 0, self._flips) if recording.truths else None

    def records(self, shots: int, shot_offset: int) -> Records:
        xp, packed = self._xp, self._events.read(shots, shot_offset)
        if shots and not self._events.next_row:
            raise InputError(f"{self._events.name} has no shots. Check what wrote it.")
        if self._events.observables:
            packed, truths = self._split(packed)
        elif self._truths:
            truths = self._truths.read(shots, shot_offset)
            if len(truths) != len(packed):
                raise self._unequal_lengths(self._truths, shots)
        else:
            truths = np.zeros((len(packed), -(-self._flips // 8)), np.uint8)
        detectors, observables = (to_words(xp.asarray(rows), True, xp) for rows in (packed, truths))
        nothing = xp.zeros((len(packed), 0))
        return Records(detectors, observables, observables[:, :0], xp.zeros(len(packed), bool), nothing)

    def _split(self, packed: Bytes) -> tuple[Bytes, Bytes]:
        whole, spare = divmod(self._events.detectors, 8)
        last = np.unpackbits(packed[:, whole:], axis=1, bitorder="little")
        observables = np.packbits(last[:, spare : spare + self._flips], axis=1, bitorder="little")
        detectors = packed[:, : whole + (spare > 0)].copy()
        detectors[:, whole:] &= np.uint8(2**spare - 1)
        return detectors, observables

    def _unequal_lengths(self, truths: BitReader, batch_rows: int) -> InputError:
        events = self._events
        for reader in (events, truths):
            while len(reader.read(batch_rows, reader.next_row)):
                pass
        return InputError(
            f"{events.name} has {events.next_row:,} shots of {events.detectors:,} detectors, but "
            f"{truths.name} has {truths.next_row:,} of {truths.observables:,} observables. "
            "Check the model and the formats."
        )
