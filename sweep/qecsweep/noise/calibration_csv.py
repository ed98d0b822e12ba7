"""Reading a calibration table from CSV, as people and spreadsheets write it."""

import csv
import io
import math
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from qecsweep.inputs.files import read_text
from qecsweep.noise.add_noise import Qubits
from qecsweep.noise.calibration_columns import (
    DURATION,
    ERROR,
    FREQUENCIES,
    GATE,
    P01,
    P10,
    POWERS,
    QUANTITIES,
    QUBITS,
    T1,
    T2,
    ZZ,
    Column,
    column_of,
    place_word,
    refuse_unclear,
)
from qecsweep.noise.calibration_ibm import add_compiled_gates, is_ibm, without_remarks
from qecsweep.noise.calibration_table import ANY, CalibrationTable, CalibrationValue
from qecsweep.noise.places import IDLE, MEASURE, measures, place_named, size_of
from qecsweep_kernels.errors import InputError, located

Rows = list[tuple[int, list[str]]]  # each with its line

_NUMBER = re.compile(rf"(\+?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{{1,3}})?|inf)\s*({'|'.join(POWERS)})?")
_MAYBE_THOUSANDS = re.compile(r"\+?[1-9][0-9]{0,2}([.,])[0-9]{3}(?![0-9eE])")
_LISTED_PAIR = re.compile(
    r"(?:^|[;,])\s*(?:[a-z]*([0-9]{1,8})_)?([0-9]{1,8})\s*:"
)  # 1_2: or the partner's 2:
_OF_QUBITS = {
    T1: IDLE,
    T2: IDLE,
    ZZ: "2q",
}  # quantities that belong to no gate, and the places that hold them
_BLANKS = ("", "-", "n/a", "na", "nan")


def read_calibration(path: Path) -> CalibrationTable:
    text = read_text(path)
    for separator in ",;\t":
        rows = _rows(path, text, separator)
        for line, headers in rows:
            holds = {column_of(header).holds for header in headers}
            if QUBITS in holds and not holds.isdisjoint(QUANTITIES):
                body = [row for row in rows if row[1] != headers]
                with located(f"{path}, line {line}"):
                    reader = _TableReader(path, headers, body, decimal_comma=separator != ",")
                return reader.read()
    raise InputError(
        f"{path} has no row of headers. Start it with one such as: gate,qubits,error,duration,T1,T2"
    )


class _TableReader:
    def __init__(self, path: Path, headers: list[str], body: Rows, decimal_comma: bool) -> None:
        self._path, self._body, self._decimal_comma = path, body, decimal_comma
        self._is_ibm = is_ibm([headers, *(cells for _, cells in body)])
        headers = without_remarks(headers) if self._is_ibm else headers
        self._columns = [column_of(header, self._is_ibm) for header in headers]
        self._unread = [column for column in self._columns if column.header and not column.holds]
        refuse_unclear(self._unread, {column.holds for column in self._columns})
        self._decimal_marks = _decimal_marks(self._columns, body) if decimal_comma else {"."}
        self._time_by_has_unit: dict[bool, str] = {}

    def read(self) -> CalibrationTable:
        table = CalibrationTable(self._path.name)
        for line, cells in self._body:
            with located(f"{self._path}, line {line}"):
                self._add_row(table, cells, line)
        if self._unread:
            headers = ", ".join(repr(column.header) for column in self._unread)
            warnings.warn(f"{table.name}: These columns are ignored: {headers}.", stacklevel=2)
        if table.has(DURATION) and not any(map(table.has, (T1, T2, ZZ))):
            warnings.warn(f"{table.name}: Without T1 and T2, its durations change nothing.", stacklevel=2)
        if self._is_ibm:
            add_compiled_gates(table)
        return table

    def _add_row(self, table: CalibrationTable, cells: list[str], line: int) -> None:
        if any(cells[len(self._columns) :]):
            raise InputError("There are more cells than headers. Quote a cell that holds the separator.")
        given = [pair for pair in zip(self._columns, cells, strict=False) if pair[1].lower() not in _BLANKS]
        row_site, gate = _site(_in_order(given, QUBITS)), place_word(_in_order(given, GATE), self._is_ibm)
        for column, cell in (pair for pair in given if pair[0].holds in QUANTITIES):
            named = column.place or gate or ("2q" if _LISTED_PAIR.match(cell) else "")
            named = named or (MEASURE if column.holds in (P01, P10) else "")
            if not (named or column.holds in _OF_QUBITS):
                raise InputError("The row names no gate. Add a column 'gate', or write 'CZ error'.")
            place = _OF_QUBITS.get(column.holds) or place_named(named)
            with located(column.header):
                if column.holds in (P01, P10) and not measures(place):
                    raise InputError(f"This belongs to a measurement, and is given for {place}.")
                if column.holds == ZZ and row_site == ANY:
                    raise InputError("The pairs with ZZ are the coupling graph, so name each in place of *.")
                for site, number in _by_site(cell, row_site):
                    if site != ANY and (size := size_of(place)) not in (None, len(site)):
                        raise InputError(
                            f"This belongs to {size} qubit{'s' * (size != 1)}, and is given for {len(site)}. "
                            "Give it in a row of its own."
                        )
                    table.add(place, CalibrationValue(self._value(column, number), line, column, site))

    def _value(self, column: Column, cell: str) -> float:
        text = (cell.replace(",", ".") if self._decimal_comma else cell).casefold()
        is_chance, is_rate = column.holds in (ERROR, P01, P10), column.holds == ZZ
        match = _NUMBER.fullmatch(text.removeprefix("-") if is_rate else text)
        unit = (match[2] or column.unit) if match else ""
        if not match or (unit and (unit == "%") != is_chance) or (unit in FREQUENCIES) != is_rate:
            example = "0.002 or 0.2%" if is_chance else "30 kHz" if is_rate else "35 or 35 ns"
            raise InputError(f"{cell!r} is not a number such as {example}.")
        exact = Decimal(match[1]).scaleb(POWERS.get(unit, 0))
        if is_chance:
            if exact > 1:
                raise InputError(f"{cell!r} is above 1. For percentages, put % in the header.")
            return float(1 - exact if column.is_fidelity else exact)
        if (grouped := _MAYBE_THOUSANDS.match(cell)) and self._decimal_marks != {grouped[1]}:
            raise InputError(
                f"The {grouped[1]!r} of {cell!r} may be a decimal mark or a thousands separator. "
                f"Write {grouped[0].replace(grouped[1], '')} or {grouped[0]}0."
            )
        if (value := float(exact)) == (math.inf if column.holds in (DURATION, ZZ) else 0):
            raise InputError(f"It cannot be {cell}.")
        if 0 < value < math.inf:
            self._time_by_has_unit.setdefault(bool(unit), column.header)
        if len(self._time_by_has_unit) > 1:
            raise InputError(
                f"Some times have a unit, but one under {self._time_by_has_unit[False]!r} has none. "
                "Put it in the header, as in 'T1 (us)'."
            )
        return -value if text.startswith("-") else value


def _in_order(given: list[tuple[Column, str]], holds: str) -> str:
    """The cells of one kind, with a control before its target wherever their columns stand."""
    cells: dict[tuple[int, str], tuple[Column, str]] = {}
    for column, cell in (pair for pair in given if pair[0].holds == holds):
        first, other = cells.setdefault(column.order, (column, cell))
        if other != cell:
            way_out = "Name them control and target" if holds == QUBITS else "Keep one"
            raise InputError(
                f"The columns {first.header!r} and {column.header!r} both give the {holds}. {way_out}."
            )
    return " ".join(cells[order][1] for order in sorted(cells))


def _by_site(cell: str, row_site: Qubits) -> Iterator[tuple[Qubits, str]]:
    before, *listed = _LISTED_PAIR.split(cell)
    if before:
        yield row_site, cell
        return
    for first, second, number in zip(listed[::3], listed[1::3], listed[2::3], strict=True):
        yield (*((int(first),) if first else row_site), int(second)), number.strip("; ")


def _decimal_marks(columns: list[Column], body: Rows) -> set[str]:
    """Those that cannot be thousands separators here."""
    return {
        mark
        for _, cells in body
        for column, cell in zip(columns, cells, strict=False)
        if column.holds in QUANTITIES
        for _, number in _by_site(cell, ANY)
        if not _MAYBE_THOUSANDS.match(number)
        for mark in re.findall("[.,]", number)
    }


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


def _site(text: str) -> Qubits:
    if set(text.lower().split()) in ({"*"}, {"all"}):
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
