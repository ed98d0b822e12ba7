"""A device's own noise: each operation's error from its calibration, and relaxation while a qubit waits."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from qecsweep.noise.add_noise import COLLAPSES, Channel, Moment, NoiseRules, Qubits, reset_flip
from qecsweep.noise.calibration_columns import DURATION, ERROR, T1, T2
from qecsweep.noise.calibration_table import CalibrationTable, CalibrationValue
from qecsweep.noise.models import depolarize, no_rule
from qecsweep.noise.places import IDLE, MEASURE, RESET, places_of
from qecsweep_kernels.circuit.gates import Gate, Kind
from qecsweep_kernels.circuit.model import Instruction
from qecsweep_kernels.errors import CircuitError

_ROUNDING = 1e-9  # of sums of durations
_MOST_T2_OVER_T1 = 20  # T1 drifts between measurements, but past this a unit is wrong


class Calibrated(NoiseRules):
    def __init__(self, table: CalibrationTable, scale: float, is_average: bool | None) -> None:
        """`scale` multiplies each error, and each rate of relaxation. `is_average` overrules the table."""
        self._table, self._scale, self._is_average = table, scale, is_average
        self._relaxes = table.has(T1) or table.has(T2)
        self._has_idle_error = table.has(ERROR, IDLE)

    @property
    def idles(self) -> bool:
        return self._relaxes or self._has_idle_error

    @property
    def knows_durations(self) -> bool:
        return self._relaxes

    def result_flip(self, gate: Gate, site: Qubits) -> float:
        return self._error(_half(gate, MEASURE), site)

    def after(self, gate: Gate, sites: list[Qubits]) -> Iterable[Instruction]:
        if gate.kind is Kind.MEASURE:
            return ()
        if gate.kind in COLLAPSES:
            return _gathered(
                (reset_flip(gate, self._error(_half(gate, RESET), site)), site) for site in sites
            )
        if (size := len(sites[0])) > 3:
            raise no_rule(gate, size)
        return _gathered((self._depolarizing(places_of(gate, size), site), site) for site in sites)

    def idle(self, moment: Moment, idle: Qubits) -> Iterator[Instruction]:
        if self._has_idle_error:
            yield from _gathered((self._depolarizing((IDLE,), (qubit,)), (qubit,)) for qubit in idle)
        if self._relaxes:
            waits = self._waits(moment, idle)
            yield from _gathered((self._relaxation(qubit, wait), (qubit,)) for qubit, wait in waits.items())

    def _waits(self, moment: Moment, idle: Qubits) -> dict[int, float]:
        """A moment lasts as long as the operations of its busiest qubit."""
        spent = dict.fromkeys(sorted([*moment.busy, *idle]), 0.0)
        for gate, sites, times in moment.operations:
            for site in sites:
                for qubit in site:
                    spent[qubit] += times * self._duration(gate, site)
        length = max(spent.values(), default=0)
        return {qubit: length - own for qubit, own in spent.items() if length - own > _ROUNDING * length}

    def _depolarizing(self, places: tuple[str, ...], site: Qubits) -> Channel:
        column = self._needed(ERROR, places, site).column
        if (is_average := column.is_average if self._is_average is None else self._is_average) is None:
            raise CircuitError(
                f"In {self._table.name}, {column.header!r} may be an average or a process fidelity. Set "
                "average_infidelity to true for randomized benchmarking's numbers, and otherwise to false."
            )
        return depolarize(len(site), self._error(places, site, 1 + 2.0 ** -len(site) if is_average else 1))

    def _error(self, places: tuple[str, ...], site: Qubits, factor: float = 1) -> float:
        entry = self._needed(ERROR, places, site)
        if entry.value == 1:
            raise CircuitError(
                f"Line {entry.line} of {self._table.name} gives {_named(places, site)} an error of 1, which "
                "marks it as out of service. Use other qubits, or write its true error."
            )
        if (error := entry.value * factor * self._scale) > 1:
            raise CircuitError(f"{_named(places, site)} would fail with {error:g}. Use a smaller scale.")
        return error

    def _duration(self, gate: Gate, site: Qubits) -> float:
        if gate.kind not in COLLAPSES:
            return self._needed(DURATION, places_of(gate, len(site)), site).value
        halves = [_half(gate, half) for half in places_of(gate, 1)[1:]]
        if whole := self._table.find(DURATION, (gate.name,), site):
            parts = [self._table.find(DURATION, places, site) for places in halves]
            if whole.site or not (all(parts) and any(part and part.site for part in parts)):
                return whole.value
        return sum(self._needed(DURATION, places, site).value for places in halves)

    def _relaxation(self, qubit: int, time: float) -> Channel:
        """The Pauli twirl of amplitude and phase damping."""
        t1, t2 = (self._needed(quantity, (IDLE,), (qubit,)).value for quantity in (T1, T2))
        if _MOST_T2_OVER_T1 * t1 < t2:
            raise CircuitError(
                f"In {self._table.name}, T2 of qubit {qubit} is {t2 / t1:.3g} times its T1, and no qubit's "
                "is more than twice. Check their units."
            )
        t2 = min(t2, 2 * t1)
        flip, dephasing = (-math.expm1(-self._scale * time / lifetime) for lifetime in (t1, t2))
        # Twelve digits, so that a point's id does not depend on the machine's expm1.
        chances = (
            float(f"{chance:.12g}") for chance in (flip / 4, flip / 4, max(0, dephasing / 2 - flip / 4))
        )
        return Channel("PAULI_CHANNEL_1", tuple(chances))

    def _needed(self, quantity: str, places: tuple[str, ...], site: Qubits) -> CalibrationValue:
        if (entry := self._table.find(quantity, places, site)) is None:
            if quantity in (T1, T2):
                what, way_out = f"qubit {site[0]}", "Add it"
            else:
                what, way_out = _named(places, site), f"Add its row, a column '{places[-1]} {quantity}'"
            raise CircuitError(
                f"{self._table.name} has no {quantity} for {what}. {way_out}, or a row with * for its qubits."
            )
        return entry


def _half(gate: Gate, kind: str) -> tuple[str, ...]:
    """MRX has the rows of MX and RX, unless its own gives the result's error. Then come those of Z."""
    letter = "M" if kind == MEASURE else "R"
    if gate.kind is not Kind.MEASURE_RESET:
        return (gate.name, kind, letter) if gate.basis and gate.arity == 1 else (gate.name, kind)
    return *([gate.name] if kind == MEASURE else []), letter + gate.name[2:], kind, letter


def _named(places: tuple[str, ...], site: Qubits) -> str:
    return f"{places[0]} on qubit{'s' * (len(site) > 1)} {' '.join(map(str, site))}"


def _gathered(channels: Iterable[tuple[Channel, Qubits]]) -> list[Instruction]:
    targets: dict[Channel, list[int]] = defaultdict(list)
    for channel, site in channels:
        targets[channel] += site
    return [replace(channel, targets=tuple(qubits)) for channel, qubits in targets.items()]
