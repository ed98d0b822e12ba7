"""The formats whose rows differ in length: 01, dets, hits and r8.

A file is cut into chunks of whole rows, and each is parsed at once. A chunk's place is remembered, so that
only the first visit of a row must count those before it.
"""

import codecs
import re
from abc import abstractmethod
from bisect import bisect_right
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.rows import Bytes, Field, RowReader

Indices = NDArray[np.int64]

_CHUNK_BYTES = 2**21
_PARSED_BYTES = 2**26  # the most that a chunk of one-byte rows may grow to
_LETTERS = {"detector": "D", "observable": "L", "measurement": "M", "sweep bit": "M"}


class _Place(NamedTuple):
    row: int
    line: int
    offset: int


class _ChunkReader(RowReader):
    def __init__(self, path: Path, fields: tuple[Field, ...], hint: str = "") -> None:
        super().__init__(path, fields, hint)
        self._places = [_Place(0, 1, 0)]  # where each chunk that has been seen starts, and then the next
        self._next, self._unread = 0, b""  # the chunk that the file stands in, and what it has given of that
        self._parsed = 0, np.zeros((0, self.row_bytes), np.uint8)  # the last chunk, with its first row

    @abstractmethod
    def _whole_bytes(self, data: bytes) -> int:
        """How many of these bytes make whole rows."""

    @abstractmethod
    def _count(self, chunk: bytes) -> int: ...

    @abstractmethod
    def _parse(self, chunk: bytes, place: _Place) -> Bytes: ...

    def _cleaned(self, chunk: bytes, place: _Place) -> bytes:
        return chunk

    @property
    def _chunk_bytes(self) -> int:
        return max(1, min(_CHUNK_BYTES, _PARSED_BYTES // self.row_bytes))

    def read(self, rows: int, first: int) -> Bytes:
        parts, end = [self._parsed[1][:0]], first + rows
        while first < end and self._load(first):
            start, packed = self._parsed
            parts.append(packed[first - start : end - start])
            first += len(parts[-1])
        return np.concatenate(parts)

    def _load(self, row: int) -> bool:
        """Parses the chunk that holds this row. False if the file ends before it."""
        while not 0 <= row - self._parsed[0] < len(self._parsed[1]):
            index = bisect_right(self._places, row, key=lambda place: place.row) - 1
            place = self._places[index]
            if index != self._next:
                self._seek(place.offset)
                self._next, self._unread = index, b""
            if not (raw := self._chunk(place)):
                return False
            chunk, self._next = self._cleaned(raw, place), index + 1
            if self._next == len(self._places):
                counts = self._count(chunk), chunk.count(b"\n"), len(raw)
                self._places.append(_Place(*(sum(pair) for pair in zip(place, counts, strict=True))))
            if row < self._places[self._next].row:
                self._parsed = place.row, self._parse(chunk, place)
        return True

    def _chunk(self, place: _Place) -> bytes:
        data, longest = self._unread, 32 * self.width + 2**20
        if self._next + 1 < len(self._places):
            size = self._places[self._next + 1].offset - place.offset
            data += self._file.read(max(size - len(data), 0))
        else:
            while more := self._file.read(max(self._chunk_bytes, len(data))):
                if size := self._whole_bytes(data := data + more):
                    break
                if len(data) > longest:
                    raise self._wrong_width(f"Line {place.line} has over {longest:,} characters")
            else:
                size = len(data)
        self._unread = data[size:]
        return data[:size]

    def _with_bits(self, count: int, rows: Indices, bits: Indices, flips: bool) -> Bytes:
        """With `flips`, a bit that is named twice is 0."""
        packed = np.zeros((count, self.row_bytes), np.uint8)
        operation = np.bitwise_xor if flips else np.bitwise_or
        operation.at(packed.ravel(), rows * self.row_bytes + (bits >> 3), (1 << (bits & 7)).astype(np.uint8))
        return packed


class R8Reader(_ChunkReader):
    """A byte counts the zeros before a 1, and 255 has no 1. A row ends with a 1 that is not its own."""

    def _ends(self, data: bytes) -> tuple[Indices, NDArray[np.bool_]]:
        """The number of bits up to each byte, and whether the last of them is a 1."""
        runs = np.frombuffer(data, np.uint8)
        return np.cumsum(runs.astype(np.int64) + (runs < 255)), runs < 255

    def _whole_bytes(self, data: bytes) -> int:
        ends = self._ends(data)[0]
        whole = ends[-1] - ends[-1] % (self.width + 1)
        return int(np.searchsorted(ends, whole)) + 1 if whole else 0

    def _count(self, chunk: bytes) -> int:
        return -(-int(self._ends(chunk)[0][-1]) // (self.width + 1))

    def _parse(self, chunk: bytes, place: _Place) -> Bytes:
        ends, is_one = self._ends(chunk)
        rows, bits = np.divmod(ends[is_one] - 1, self.width + 1)
        is_ended = np.bincount(rows[bits == self.width], minlength=self._count(chunk)) > 0
        if not is_ended.all():
            raise self._wrong_width(f"Shot {place.row + is_ended.argmin():,} is cut short or has other bits")
        return self._with_bits(len(is_ended), rows[bits < self.width], bits[bits < self.width], flips=False)


class _LineReader(_ChunkReader):
    form: ClassVar[str]
    _example: ClassVar[str]
    _lines: ClassVar[re.Pattern[bytes]]  # as many as are well formed

    def _whole_bytes(self, data: bytes) -> int:
        """A last CR may be half of a CRLF."""
        return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1

    def _cleaned(self, chunk: bytes, place: _Place) -> bytes:
        chunk = chunk if place.offset else chunk.removeprefix(codecs.BOM_UTF8)
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return chunk if chunk.endswith(b"\n") else chunk + b"\n"

    def _count(self, chunk: bytes) -> int:
        """Blank lines are no shots."""
        marks = np.frombuffer(chunk.translate(None, b" \t"), np.uint8) == ord("\n")
        return int(np.count_nonzero(marks[1:] & ~marks[:-1]))

    def _check_form(self, chunk: bytes, place: _Place) -> None:
        match = self._lines.match(chunk)
        assert match
        if (end := match.end()) < len(chunk):
            number, line = place.line + chunk.count(b"\n", 0, end), chunk[end : end + 40].partition(b"\n")[0]
            raise InputError(
                f"{self.name}, line {number}: {line.decode(errors='replace')!r} is not {self._example}. "
                f"Is the file UTF-8 text in the {self.form} format?"
            )


class DigitsReader(_LineReader):
    form, _example = "01", "a row of 0 and 1"
    _lines = re.compile(rb"(?:[ \t]*+[01]*+[ \t]*+\n)*+")

    def _parse(self, chunk: bytes, place: _Place) -> Bytes:
        if (digits := self._if_regular(chunk)) is None:
            self._check_form(chunk, place)
            lines = [line.strip() for line in chunk.split(b"\n")]
            for number, line in enumerate(lines, place.line):
                if len(line) not in (0, self.width):
                    raise self._wrong_width(f"Line {number} has {len(line):,} bits")
            digits = np.frombuffer(b"".join(lines), np.uint8).reshape(-1, self.width) - np.uint8(ord("0"))
        return digits if self.width == 1 else np.packbits(digits, axis=1, bitorder="little")

    def _if_regular(self, chunk: bytes) -> Bytes | None:
        """The digits, if the lines are just as Stim writes them."""
        if len(chunk) % (self.width + 1):
            return None
        lines = np.frombuffer(chunk, np.uint8).reshape(-1, self.width + 1)
        digits = lines[:, :-1] - np.uint8(ord("0"))
        return digits if digits.max() <= 1 and (lines[:, -1] == ord("\n")).all() else None


class DetsReader(_LineReader):
    form, _example = "dets", "of the form 'shot D3 D7 L0'"
    _lines = re.compile(rb"(?:[ \t]*+(?:shot(?:[ \t]++[DLM][0-9]{1,18}+)*+)?+[ \t]*+\n)*+")

    def _parse(self, chunk: bytes, place: _Place) -> Bytes:
        self._check_form(chunk, place)
        # As numbers, a letter is minus its code, and a line's start and end are -1 and -2.
        text = chunk.replace(b"shot", b"-1").replace(b"\n", b" -2 ")
        for letter in b"DLM":
            text = text.replace(bytes([letter]), b"%d " % -letter)
        tokens = np.fromstring(text, np.int64, sep=" ")
        targets = np.flatnonzero(tokens >= 0)
        letters, indices = -tokens[targets - 1], tokens[targets]
        starts, sizes, start = np.zeros(128, np.int64), np.zeros(128, np.int64), 0
        for noun, size in self.fields:
            starts[ord(_LETTERS[noun])], sizes[ord(_LETTERS[noun])], start = start, size, start + size
        if len(beyond := np.flatnonzero(indices >= sizes[letters])):
            number = place.line + np.count_nonzero(tokens[: targets[beyond[0]]] == -2)
            raise self._wrong_width(f"Line {number} has {chr(letters[beyond[0]])}{indices[beyond[0]]}")
        rows = np.cumsum(tokens == -1)
        return self._with_bits(rows[-1], rows[targets] - 1, starts[letters] + indices, flips=False)


class HitsReader(_LineReader):
    form, _example = "hits", "of the form '3,7,12'"
    _lines = re.compile(rb"(?:[ \t]*+(?:[0-9]{1,18}+(?:,[ \t]*+[0-9]{1,18}+)*+)?+[ \t]*+\n)*+")

    def _count(self, chunk: bytes) -> int:
        """A blank line is a shot with no bit set."""
        return chunk.count(b"\n")

    def _parse(self, chunk: bytes, place: _Place) -> Bytes:
        self._check_form(chunk, place)
        tokens = np.fromstring(chunk.replace(b",", b" ").replace(b"\n", b" -1 "), np.int64, sep=" ")
        rows, bits = np.cumsum(tokens < 0, dtype=np.int64)[tokens >= 0], tokens[tokens >= 0]
        if len(beyond := np.flatnonzero(bits >= self.width)):
            raise self._wrong_width(f"Line {place.line + rows[beyond[0]]} has bit {bits[beyond[0]]}")
        return self._with_bits(self._count(chunk), rows, bits, flips=True)
