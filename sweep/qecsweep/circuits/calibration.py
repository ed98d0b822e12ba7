"""A device's own noise: each operation's error from its calibration, and relaxation while a qubit waits."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from qecsweep.circuits.add_noise import COLLAPSES, Channel, Moment, Qubits, Rules, reset_flip
from qecsweep.circuits.calibration_table import DURATION, ERROR, T1, T2, CalibrationTable
from qecsweep.circuits.noise_models import depolarize, no_rule
from qecsweep.circuits.places import IDLE, MEASURE, RESET, places_of
from qecsweep_kernels.circuit.gates import Gate, Kind
from qecsweep_kernels.circuit.model import Instruction
from qecsweep_kernels.errors import CircuitError

_ROUNDING = 1e-9  # of sums of durations


class Calibrated(Rules):
    def __init__(self, table: CalibrationTable, scale: float, average_infidelity: bool) -> None:
        """`scale` multiplies each error, and each rate of relaxation."""
        self._table, self._scale, self._average_infidelity = table, scale, average_infidelity
        self._relaxes = table.has(T1, T2)
        self._has_idle_error = any(key[:2] == (ERROR, IDLE) for key in table.values)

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
        factor = 1 + 2.0 ** -len(site) if self._average_infidelity else 1
        return depolarize(len(site), self._error(places, site, factor))

    def _error(self, places: tuple[str, ...], site: Qubits, factor: float = 1) -> float:
        if (error := self._needed(ERROR, places, site) * factor * self._scale) > 1:
            raise CircuitError(f"{_named(places, site)} would fail with {error:g}. Use a smaller scale.")
        return error

    def _duration(self, gate: Gate, site: Qubits) -> float:
        if gate.kind not in COLLAPSES:
            return self._needed(DURATION, places_of(gate, len(site)), site)
        if (own := self._table.find(DURATION, (gate.name,), site)) is not None:
            return own
        return sum(self._needed(DURATION, _half(gate, half), site) for half in places_of(gate, 1)[1:])

    def _relaxation(self, qubit: int, time: float) -> Channel:
        """The Pauli twirl of amplitude and phase damping."""
        t1, t2 = (self._needed(quantity, (IDLE,), (qubit,)) for quantity in (T1, T2))
        if t2 > 2 * t1:
            raise CircuitError(
                f"In {self._table.name}, T2 of qubit {qubit} is more than twice its T1, which no qubit can "
                "have. Lower it."
            )
        flip, dephasing = (-math.expm1(-self._scale * time / lifetime) for lifetime in (t1, t2))
        # Twelve digits, so that a point's id does not depend on the machine's expm1.
        chances = (
            float(f"{chance:.12g}") for chance in (flip / 4, flip / 4, max(0, dephasing / 2 - flip / 4))
        )
        return Channel("PAULI_CHANNEL_1", tuple(chances))

    def _needed(self, quantity: str, places: tuple[str, ...], site: Qubits) -> float:
        if (value := self._table.find(quantity, places, site)) is None:
            what = f"qubit {site[0]}" if quantity in (T1, T2) else _named(places, site)
            raise CircuitError(
                f"{self._table.name} has no {quantity} for {what}. Add it, or a row with * for its qubits."
            )
        return value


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
