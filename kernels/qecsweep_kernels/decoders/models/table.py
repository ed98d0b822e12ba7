"""A detector error model as flat arrays, with its loops written out.

Stim's own objects cost microseconds each from Python, so this reads the model's text, and a loop's body once.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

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
        return runs_of(self.error_of_part[self.part_of_detector[detectors[self.detectors]]])[0]

    def of_errors(self, errors: Indices) -> "ErrorTable":
        """Only those, which must ascend."""
        parts, error_of_part = _members(self.error_of_part, errors)
        lit, part_of_detector = _members(self.part_of_detector, parts)
        flips, part_of_observable = _members(self.part_of_observable, parts)
        columns = self.detectors[lit], part_of_detector, self.observables[flips], part_of_observable
        return ErrorTable(self.probabilities[errors], error_of_part, *columns)

    def check_matrices(self, num_detectors: int, num_observables: int) -> tuple[csc_array, csc_array]:
        """The detectors and the observables that each whole error flips, a column to an error."""

        def parities(rows: Indices, parts: Indices, height: int) -> csc_array:
            starts = np.zeros(len(self.probabilities) + 1, np.int64)
            np.cumsum(np.bincount(self.error_of_part[parts], minlength=len(starts) - 1), out=starts[1:])
            entries = np.ones(len(rows), np.uint8), rows.copy(), starts
            matrix = csc_array(entries, shape=(height, len(self.probabilities)))
            matrix.sum_duplicates()
            matrix.data %= 2
            matrix.eliminate_zeros()
            return matrix

        return (
            parities(self.detectors, self.part_of_detector, num_detectors),
            parities(self.observables, self.part_of_observable, num_observables),
        )


def runs_of(ascending: Indices) -> tuple[Indices, Indices]:
    """The distinct values, and which of them each is."""
    is_first = np.ones(len(ascending), bool)
    is_first[1:] = ascending[1:] != ascending[:-1]
    return ascending[is_first], np.cumsum(is_first) - 1


def _members(owners: Indices, chosen: Indices) -> tuple[Indices, Indices]:
    """The places in ascending `owners` that have one of the `chosen`, and which of those each has."""
    starts = np.searchsorted(owners, chosen)
    sizes = np.searchsorted(owners, chosen, "right") - starts
    which = np.repeat(np.arange(len(chosen)), sizes)
    return np.arange(len(which)) + (starts - np.cumsum(sizes) + sizes)[which], which


def error_table(model: stim.DetectorErrorModel) -> ErrorTable:
    return table_of_text(_DECLARATION.sub("", str(model.without_tags())))


def table_of_text(text: str) -> ErrorTable:
    """It has no tags, and declares no detector or observable."""
    return _block(iter(_STRUCTURE.split(text)))[0]


class Run(NamedTuple):
    """A table's detectors are `shift` higher in its first pass, and `step` more in each next."""

    table: ErrorTable
    shift: int
    passes: int = 1
    step: int = 0


def _block(pieces: Iterator[str]) -> tuple[ErrorTable, int]:
    """Up to the brace that closes it, and how far it shifts the detectors."""
    runs: list[Run] = []
    shift = 0
    for piece in pieces:
        if piece == "}":
            break
        if piece.startswith("shift_detectors"):
            shift += int(piece.rpartition(" ")[2])
        elif piece.startswith("repeat"):
            (body, step), count = _block(pieces), int(piece.split()[1])
            runs.append(Run(body, shift, count, step))
            shift += count * step
        elif "error" in piece or not runs:
            runs.append(Run(_errors(piece), shift))
    return joined(runs), shift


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


def joined(runs: Sequence[Run]) -> ErrorTable:
    """Each column is written once, in place: fresh memory costs more than the sums."""

    def column(name: str, firsts: Sequence[int], steps: Sequence[int]) -> Any:
        bodies = [getattr(run.table, name) for run in runs]
        sizes = [len(body) * run.passes for body, run in zip(bodies, runs, strict=True)]
        whole, start = np.empty(sum(sizes), bodies[0].dtype), 0
        for run, body, size, first, step in zip(runs, bodies, sizes, firsts, steps, strict=True):
            if size:
                offsets = first + step * np.arange(run.passes)[:, None]
                np.add(body, offsets, out=whole[start : start + size].reshape(run.passes, -1))
            start += size
        return whole

    def numbering(name: str) -> tuple[list[int], list[int]]:
        steps = [len(getattr(run.table, name)) for run in runs]
        return [0, *accumulate(step * run.passes for step, run in zip(steps, runs, strict=True))][:-1], steps

    parts, same = numbering("error_of_part"), [0] * len(runs)
    return ErrorTable(
        column("probabilities", same, same),
        column("error_of_part", *numbering("probabilities")),
        column("detectors", [run.shift for run in runs], [run.step for run in runs]),
        column("part_of_detector", *parts),
        column("observables", same, same),
        column("part_of_observable", *parts),
    )
