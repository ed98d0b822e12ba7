"""A device's calibration: errors and durations by gate and qubits, and T1 and T2 by qubit."""

from dataclasses import dataclass, field
from typing import NamedTuple

from qecsweep.noise.add_noise import Qubits
from qecsweep.noise.calibration_columns import Column
from qecsweep_kernels.errors import InputError

ANY: Qubits = ()

Key = tuple[str, str, Qubits]  # a quantity, a place, and the qubits


class CalibrationValue(NamedTuple):
    value: float
    line: int
    column: Column
    site: Qubits


@dataclass
class CalibrationTable:
    """Times are in seconds, or all in one unnamed unit."""

    name: str
    entries: dict[Key, CalibrationValue] = field(default_factory=dict)

    def has(self, quantity: str, *places: str) -> bool:
        return any(own == quantity and (place in places or not places) for own, place, _ in self.entries)

    def find(self, quantity: str, places: tuple[str, ...], site: Qubits) -> CalibrationValue | None:
        """Its qubits come before `*`. Then a name comes before a kind, and a pair before its reverse."""
        keys = [(quantity, place, qubits) for place in places for qubits in (site, site[::-1])]
        keys += [(quantity, place, ANY) for place in places]
        return next((self.entries[key] for key in keys if key in self.entries), None)

    def add(self, place: str, entry: CalibrationValue) -> None:
        first = self.entries.setdefault((entry.column.holds, place, entry.site), entry)
        if first.value != entry.value:
            where = (
                f"The column {first.column.header!r}" if first.line == entry.line else f"Line {first.line}"
            )
            raise InputError(f"{where} gives another value. Keep one of them.")
