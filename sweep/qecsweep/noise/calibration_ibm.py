"""IBM's calibrations, which list a device's few native gates and leave the others to its compiler."""

import re
import warnings

from qecsweep.noise.calibration_columns import DURATION, ERROR, words_of
from qecsweep.noise.calibration_table import ANY, CalibrationTable
from qecsweep.noise.places import MEASURE, RESET

_SINGLE_QUBIT_NS = 60  # older exports leave it out. It is far shorter than their other operations.
_ABOUT_Z = ("R_Z", "Z", "S", "S_DAG", "T", "T_DAG")
_CONTROLLED = ("CX", "CY", "CZ", "XCX", "XCY", "XCZ", "YCX", "YCY", "YCZ")
# For each native operation, those that cost one of it. IBM resets a qubit by measuring and flipping it.
_SERVES = {"SQRT_X": ("1q",), "R_Z": _ABOUT_Z, "CX": _CONTROLLED, "CZ": _CONTROLLED, MEASURE: (RESET,)}
_NOT_NOISE = re.compile(r"(frequency|anharmonicity) ghz|operational|(xslow|(measure|reset) [0-9]) error")


def is_ibm(rows: list[list[str]]) -> bool:
    """It names the gate sx, or lists pairs within a cell."""
    cells = (cell for row in rows for cell in row)
    return any(re.search(r"(?<![a-z])sx(?![a-z])|^[0-9]+_[0-9]+ ?:", cell.lower()) for cell in cells)


def without_remarks(headers: list[str]) -> list[str]:
    """Blank for the columns of an export that change no noise, or repeat the readout's error."""
    names = [" ".join(words_of(header)) for header in headers]
    repeated = "measure error" if "readout assignment error" in names else None
    return [
        "" if name == repeated or _NOT_NOISE.fullmatch(name) else header
        for header, name in zip(headers, names, strict=True)
    ]


def add_compiled_gates(table: CalibrationTable) -> None:
    """What the table says itself of a gate is kept."""
    given = CalibrationTable(table.name, dict(table.entries))
    for (quantity, place, site), entry in given.entries.items():
        for served in _SERVES.get(place, ()):
            if quantity in (ERROR, DURATION) and not given.has(
                quantity, *((RESET, "R") if served == RESET else (served,))
            ):
                table.entries.setdefault((quantity, served, site), entry)
        if (quantity, place) == (ERROR, "R_Z"):  # it only shifts the phase of later pulses
            for served in _ABOUT_Z:
                table.entries.setdefault((DURATION, served, site), entry._replace(value=0))
    times = [entry for key, entry in given.entries.items() if key[0] == DURATION and entry.column.unit]
    if times and not table.has(DURATION, "1q"):
        table.entries[DURATION, "1q", ANY] = times[0]._replace(value=_SINGLE_QUBIT_NS / 1e9, site=ANY)
        warnings.warn(
            f"{table.name} has no duration for gates on one qubit, so they take {_SINGLE_QUBIT_NS} ns. "
            "To change that, add a column 'Single-qubit gate length (ns)'.",
            stacklevel=2,
        )
