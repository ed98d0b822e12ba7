"""A detector error model as flat arrays, with its loops written out.

Stim's own objects cost microseconds each from Python, so this reads the model's text, and a loop's body once.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import stim
from numpy.typing import NDArray
from scipy.sparse import csc_array

Indices = NDArray[np.int64]

_DECLARATION = re.compile(r"(?:detector|logical_observable)[ (].*")
_STRUCTURE = re.compile(r"(repeat \d+ \{|\}|shift_detectors.*)")
_ERROR, _SEPARATOR, _OBSERVABLE = -1, -2, -3
_AS_NUMBERS = {"error(": f"{_ERROR} ", ")": "", "^": str(_SEPARATOR), "L": f"{_OBSERVABLE} ", "D": ""}


@dataclass(frozen=True, eq=False)
class ErrorTable:
    """An error has one or more parts, which `^` separates. All arrays are in the order of the text."""

    probabilities: NDArray[np.float64]  # by error
    error_of_part: Indices
    detectors: Indices
    part_of_detector: Indices
    observables: Indices
    part_of_observable: Indices

    @cached_property
    def part_sizes(self) -> Indices:
        return np.bincount(self.part_of_detector, minlength=len(self.error_of_part))

    def by_part(self) -> "ErrorTable":
        """Each part as an error of its own."""
        chances = self.probabilities[self.error_of_part]
        return replace(self, probabilities=chances, error_of_part=np.arange(len(chances)))

    def lines(self) -> list[str]:
        """In Stim's format."""
        parts = [""] * len(self.error_of_part)
        for letter, indices, owners in (
            ("D", self.detectors, self.part_of_detector),
            ("L", self.observables, self.part_of_observable),
        ):
            for index, part in zip(indices.tolist(), owners.tolist(), strict=True):
                parts[part] += f" {letter}{index}"
        bounds = pairwise(
            np.searchsorted(self.error_of_part, np.arange(len(self.probabilities) + 1)).tolist()
        )
        chances = self.probabilities.tolist()
        return [f"error({p!r}){' ^'.join(parts[a:b])}" for p, (a, b) in zip(chances, bounds, strict=True)]

    def errors_flipping(self, detectors: NDArray[np.bool_]) -> Indices:
        return np.unique(self.error_of_part[self.part_of_detector[detectors[self.detectors]]])

    def check_matrices(self, num_detectors: int, num_observables: int) -> tuple[csc_array, csc_array]:
        """The detectors and the observables that each whole error flips, a column to an error."""

        def parities(rows: Indices, parts: Indices, height: int) -> csc_array:
            entries = np.ones(len(rows), np.uint8), (rows, self.error_of_part[parts])
            matrix = csc_array(entries, shape=(height, len(self.probabilities)))
            matrix.data %= 2
            matrix.eliminate_zeros()
            return matrix

        return (
            parities(self.detectors, self.part_of_detector, num_detectors),
            parities(self.observables, self.part_of_observable, num_observables),
        )


def error_table(model: stim.DetectorErrorModel) -> ErrorTable:
    return table_of_text(_DECLARATION.sub("", str(model.without_tags())))


def table_of_text(text: str) -> ErrorTable:
    """It has no tags, and declares no detector or observable."""
    return _block(iter(_STRUCTURE.split(text)))[0]


def _block(pieces: Iterator[str]) -> tuple[ErrorTable, int]:
    """Up to the brace that closes it, and how far it shifts the detectors."""
    tables, shifts, shift = [], [], 0
    for piece in pieces:
        if piece == "}":
            break
        if piece.startswith("shift_detectors"):
            shift += int(piece.rpartition(" ")[2])
        elif piece.startswith("repeat"):
            (body, step), count = _block(pieces), int(piece.split()[1])
            tables.append(_repeated(body, count, step))
            shifts.append(shift)
            shift += count * step
        elif "error" in piece or not tables:
            tables.append(_errors(piece))
            shifts.append(shift)
    return _joined(tables, shifts), shift


def _errors(text: str) -> ErrorTable:
    for word, number in _AS_NUMBERS.items():
        text = text.replace(word, number)
    tokens = np.fromstring(text, sep=" ") if text.strip() else np.zeros(0)
    starts_error = tokens == _ERROR
    starts_part = starts_error | (tokens == _SEPARATOR)
    part = np.cumsum(starts_part) - 1
    is_probability, is_observable = np.roll(starts_error, 1), np.roll(tokens == _OBSERVABLE, 1)
    is_detector = (tokens >= 0) & ~is_probability & ~is_observable
    return ErrorTable(
        tokens[is_probability],
        np.cumsum(starts_error[starts_part]) - 1,
        tokens[is_detector].astype(np.int64),
        part[is_detector],
        tokens[is_observable].astype(np.int64),
        part[is_observable],
    )


def _repeated(body: ErrorTable, count: int, shift: int) -> ErrorTable:
    def stepped(values: Indices, step: int) -> Indices:
        return (values + step * np.arange(count if len(values) else 0)[:, None]).ravel()

    parts = len(body.error_of_part)
    return ErrorTable(
        np.tile(body.probabilities, count),
        stepped(body.error_of_part, len(body.probabilities)),
        stepped(body.detectors, shift),
        stepped(body.part_of_detector, parts),
        np.tile(body.observables, count),
        stepped(body.part_of_observable, parts),
    )


def _joined(tables: Sequence[ErrorTable], shifts: Sequence[int]) -> ErrorTable:
    def column(name: str, offsets: Sequence[int]) -> Indices:
        return np.concatenate([getattr(t, name) + offset for t, offset in zip(tables, offsets, strict=False)])

    errors = np.cumsum([0, *(len(table.probabilities) for table in tables)]).tolist()
    parts = np.cumsum([0, *(len(table.error_of_part) for table in tables)]).tolist()
    return ErrorTable(
        np.concatenate([table.probabilities for table in tables]),
        column("error_of_part", errors),
        column("detectors", shifts),
        column("part_of_detector", parts),
        np.concatenate([table.observables for table in tables]),
        column("part_of_observable", parts),
    )
