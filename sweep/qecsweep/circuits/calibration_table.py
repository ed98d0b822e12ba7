"""A device's calibration, from CSV: errors and durations by gate and qubits, and T1 and T2 by qubit."""

import csv
import io
import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from qecsweep.circuits.add_noise import Qubits
from qecsweep.circuits.places import IDLE, MEASURE, known_place, place_named
from qecsweep.inputs.files import read_text
from qecsweep_kernels.errors import InputError, located

ERROR, DURATION, T1, T2 = "error", "duration", "T1", "T2"
ANY: Qubits = ()

Key = tuple[str, str, Qubits]  # a quantity, a place, and the qubits

_QUANTITIES = {
    **dict.fromkeys(["error", "error rate", "infidelity"], ERROR),
    **dict.fromkeys(["duration", "time", "length"], DURATION),
    "t1": T1,
    "t2": T2,
}
_GATE, _QUBITS = "gate", "qubits"
_GATE_HEADER = re.compile(r"(gate|operation|instruction)( name)?")
_QUBITS_HEADER = re.compile(r"(qubits?|q|pair|control|target)( ?[0-9ab])?")
_PLACE_WORDS = {
    "readout": MEASURE,
    "measurement": MEASURE,
    "readout assignment": MEASURE,
    "id": "I",
    "sx": "SQRT_X",
}
_POWERS = {
    "s": 0,
    "ms": -3,
    "us": -6,
    "\u03bcs": -6,
    "ns": -9,
    "%": -2,
}  # casefold() turns a micro sign into mu
_UNIT = "|".join(_POWERS)
_NUMBER = re.compile(rf"(\+?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{{1,3}})?|inf)\s*({_UNIT})?")
_MAYBE_THOUSANDS = re.compile(r"\+?[1-9][0-9]{0,2}([.,])[0-9]{3}(?![0-9eE])")
_BLANKS = ("", "-", "n/a", "na", "nan")


@dataclass(frozen=True, slots=True)
class _Column:
    header: str
    holds: str  # a quantity, _GATE or _QUBITS; empty if it is not read
    place: str = ""  # as in "CZ error"
    unit: str = ""


@dataclass
class CalibrationTable:
    """Times are in seconds, or all in one unnamed unit."""

    name: str
    decimal_comma: bool = False  # whether one is read
    decimal_marks: frozenset[str] = frozenset(".")  # those that cannot be thousands separators here
    values: dict[Key, float] = field(default_factory=dict)
    _lines: dict[Key, int] = field(default_factory=dict)
    _time_by_has_unit: dict[bool, str] = field(default_factory=dict)

    def has(self, *quantities: str) -> bool:
        return any(quantity in quantities for quantity, _, _ in self.values)

    def find(self, quantity: str, places: tuple[str, ...], site: Qubits) -> float | None:
        """A gate's name comes before its kind, and its qubits in order before their reverse and `*`."""
        keys = ((quantity, place, qubits) for place in places for qubits in (site, site[::-1], ANY))
        return next((self.values[key] for key in keys if key in self.values), None)

    def add_row(self, columns: list[_Column], cells: list[str], line: int) -> None:
        if any(cells[len(columns) :]):
            raise InputError("There are more cells than headers. Quote a cell that holds the separator.")
        given = [(c, cell) for c, cell in zip(columns, cells, strict=False) if cell.lower() not in _BLANKS]
        site = _site(" ".join(cell for column, cell in given if column.holds == _QUBITS))
        gate = next((_PLACE_WORDS.get(cell.lower(), cell) for c, cell in given if c.holds == _GATE), "")
        for column, cell in (pair for pair in given if pair[0].holds in _QUANTITIES.values()):
            is_of_a_qubit = column.holds in (T1, T2)
            if not (is_of_a_qubit or column.place or gate):
                raise InputError("The row names no gate. Add a column 'gate', or write 'CZ error'.")
            place = IDLE if is_of_a_qubit else column.place or place_named(gate)
            with located(column.header):
                if is_of_a_qubit and len(site) > 1:
                    raise InputError("This belongs to one qubit. Give it in a row of its own.")
                value = self._value(column, cell)
                if self.values.setdefault(key := (column.holds, place, site), value) != value:
                    raise InputError(f"Line {self._lines[key]} gives another value. Keep one of them.")
                self._lines.setdefault(key, line)

    def _value(self, column: _Column, cell: str) -> float:
        match = _NUMBER.fullmatch((cell.replace(",", ".") if self.decimal_comma else cell).casefold())
        unit = (match[2] or column.unit) if match else ""
        if not match or (unit and (unit == "%") != (column.holds == ERROR)):
            example = "0.002 or 0.2%" if column.holds == ERROR else "35 or 35 ns"
            raise InputError(f"{cell!r} is not a number such as {example}.")
        value = float(Decimal(match[1]).scaleb(_POWERS.get(unit, 0)))
        if column.holds == ERROR:
            if value > 1:
                raise InputError(f"{cell!r} is above 1. For percentages, put % in the header.")
            return value
        if (grouped := _MAYBE_THOUSANDS.match(cell)) and self.decimal_marks != {grouped[1]}:
            raise InputError(
                f"The {grouped[1]!r} of {cell!r} may be a decimal mark or a thousands separator. "
                f"Write {grouped[0].replace(grouped[1], '')} or {grouped[0]}0."
            )
        if value == (math.inf if column.holds == DURATION else 0):
            raise InputError(f"It cannot be {cell}.")
        if 0 < value < math.inf:
            self._time_by_has_unit.setdefault(bool(unit), column.header)
        if len(self._time_by_has_unit) > 1:
            raise InputError(
                f"Some times have a unit, but one under {self._time_by_has_unit[False]!r} has none. "
                "Put it in the header, as in 'T1 (us)'."
            )
        return value


def read_calibration(path: Path) -> CalibrationTable:
    text, table = read_text(path), CalibrationTable(path.name)
    for separator in ",;\t":
        rows = _rows(path, text, separator)
        for _, headers in rows:
            columns = list(map(_column, headers))
            holds = {column.holds for column in columns}
            if _QUBITS in holds and not holds.isdisjoint(_QUANTITIES.values()):
                body = [row for row in rows if row[1] != headers]
                if separator != ",":
                    table = CalibrationTable(path.name, True, _decimal_marks(columns, body))
                for line, cells in body:
                    with located(f"{path}, line {line}"):
                        table.add_row(columns, cells, line)
                _warn_of_unread(table, columns)
                return table
    raise InputError(
        f"{path} has no row of headers. Start it with one such as: gate,qubits,error,duration,T1,T2"
    )


def _decimal_marks(columns: list[_Column], body: list[tuple[int, list[str]]]) -> frozenset[str]:
    return frozenset(
        mark
        for _, cells in body
        for column, cell in zip(columns, cells, strict=False)
        if column.holds in _QUANTITIES.values() and not _MAYBE_THOUSANDS.match(cell)
        for mark in re.findall("[.,]", cell)
    )


def _warn_of_unread(table: CalibrationTable, columns: list[_Column]) -> None:
    if unread := [repr(column.header) for column in columns if column.header and not column.holds]:
        warnings.warn(f"{table.name}: These columns are ignored: {', '.join(unread)}.", stacklevel=2)
    if table.has(DURATION) and not table.has(T1, T2):
        warnings.warn(f"{table.name}: Without T1 and T2, its durations change nothing.", stacklevel=2)


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]) and not cells[0].startswith("#"):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Look for a quote that is not closed."
        ) from None


def _column(header: str) -> _Column:
    words = re.findall(r"%|[^\W_]+", header.casefold())
    if _GATE_HEADER.fullmatch(" ".join(words)):
        return _Column(header, _GATE)
    if _QUBITS_HEADER.fullmatch(" ".join(words)):
        return _Column(header, _QUBITS)
    unit = words.pop() if words and words[-1] in _POWERS else ""
    for split in range(len(words)):
        prefix, quantity = " ".join(words[:split]), _QUANTITIES.get(" ".join(words[split:]))
        prefix = prefix.removesuffix("gate").strip()
        place = prefix and known_place(_PLACE_WORDS.get(prefix, prefix.replace(" ", "_")))
        if quantity and place is not None and not (place and quantity in (T1, T2)):
            return _Column(header, quantity, place, unit)
    return _Column(header, "")


def _site(text: str) -> Qubits:
    if text.lower() in ("*", "all"):
        return ANY
    words = re.findall(r"[^\s,;:_()\[\]>\u2013-]+", text)
    if (
        not words
        or text.startswith("-")
        or not all(re.fullmatch(r"[qQ]?[0-9]{1,8}(\.0)?", word) for word in words)
    ):
        raise InputError(
            f"{text!r} names no qubits. Write the circuit's numbers, as in 3 or 3-4, or * for all."
        )
    return tuple(int(word.lstrip("qQ").removesuffix(".0")) for word in words)
