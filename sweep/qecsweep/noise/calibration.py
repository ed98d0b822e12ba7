"""A device's own noise: each operation's error from its calibration, relaxation in waits, and crosstalk."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from qecsweep.noise.add_noise import COLLAPSES, NOISELESS_TAG, Channel, Moment, NoiseRules, Qubits, reset_flip
from qecsweep.noise.calibration_columns import DURATION, ERROR, P01, P10, T1, T2, ZZ
from qecsweep.noise.calibration_table import CalibrationTable, CalibrationValue
from qecsweep.noise.crosstalk import zz_noise
from qecsweep.noise.exactness import Twirled
from qecsweep.noise.models import depolarize, no_rule
from qecsweep.noise.places import IDLE, MEASURE, RESET, places_of
from qecsweep_kernels.circuit.gates import GATES, Gate, Kind
from qecsweep_kernels.circuit.model import Instruction
from qecsweep_kernels.circuit.relaxation import Damping
from qecsweep_kernels.errors import CircuitError, InputError

DECOUPLING = "decoupling"  # the kind of the pulses' errors in a budget
_ROUNDING = 1e-9  # of sums of durations
_SAME_MEAN = 0.01
_MOST_T2_OVER_T1 = 20  # T1 drifts between measurements, but past this a unit is wrong


class Calibrated(NoiseRules):
    def __init__(
        self, table: CalibrationTable, scale: float, is_average: bool | None, twirled: Twirled, pulses: int
    ) -> None:
        """`scale` multiplies each error, and each rate of relaxation. `is_average` overrules the table."""
        self._twirled, self._couplings, self._pulses = twirled, _couplings(table), pulses
        self._table, self._scale, self._is_average = table, scale, is_average
        self._relaxes = table.has(T1) or table.has(T2)
        self._has_idle_error = table.has(ERROR, IDLE)

    @property
    def idles(self) -> bool:
        return self.knows_durations or self._has_idle_error

    @property
    def knows_durations(self) -> bool:
        return self._relaxes or bool(self._couplings)

    def result_flip(self, gate: Gate, site: Qubits) -> float | None:
        places = _half(gate, MEASURE)
        if (both := self._readout_errors(places, site)) is None:
            return self._error(places, site)
        if self.result_bias(gate, site):
            return None
        # Beside the two, a table's own error is their mean to fewer digits or more.
        error, first = (self._table.find(quantity, places, site) for quantity in (ERROR, P01))
        is_mean = error and first and error.line == first.line and error.value < 1
        is_mean = is_mean and math.isclose(self._error(places, site), sum(both) / 2, rel_tol=_SAME_MEAN)
        return self._error(places, site) if is_mean else sum(both) / 2

    def result_bias(self, gate: Gate, site: Qubits) -> tuple[float, float] | None:
        both = None if Twirled.READOUT in self._twirled else self._readout_errors(_half(gate, MEASURE), site)
        return both if both and both[0] != both[1] else None

    def _readout_errors(self, places: tuple[str, ...], site: Qubits) -> tuple[float, float] | None:
        """None if the table has just one. An error for these very qubits beats two for all."""
        error, *both = (self._table.find(quantity, places, site) for quantity in (ERROR, P01, P10))
        if not any(both) or (error and error.site and not any(each and each.site for each in both)):
            return None
        if error and error.value == 1:
            return None  # it is out of service
        return self._error(places, site, quantity=P01), self._error(places, site, quantity=P10)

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
        if not self.knows_durations:
            return
        spent = self._spent(moment, idle)
        length = max(spent.values(), default=0)  # a moment lasts as long as its busiest qubit takes
        waits = {qubit: length - own for qubit, own in spent.items() if length - own > _ROUNDING * length}
        pulsed = self._time_between_pulses(idle, length)
        yield from self._relaxations({qubit: wait for qubit, wait in waits.items() if qubit not in pulsed})
        yield from self._decoupling(pulsed) if pulsed else ()
        # An angle takes the root of the scale, as a small one flips with its square.
        angles = {
            pair: _rounded(rate * length * self._scale**0.5)
            for pair, rate in self._couplings.items()
            if spent.keys() >= set(pair)
            and (pair[0] in pulsed) == (pair[1] in pulsed)  # or else it is echoed
        }
        yield from zz_noise(angles, moment, Twirled.CROSSTALK in self._twirled)

    def _relaxations(self, waits: dict[int, float]) -> list[Instruction]:
        channels = (
            (self._relaxation(qubit, wait), (qubit,)) for qubit, wait in waits.items() if self._relaxes
        )
        return sorted(
            _gathered(channels), key=lambda channel: channel.name
        )  # those alike are sampled together

    def _time_between_pulses(self, idle: Qubits, length: float) -> dict[int, float]:
        """For the idle qubits whose pulses fit into the moment."""
        if not self._pulses:
            return {}
        gaps = {qubit: length / self._pulses - self._duration(GATES["X"], (qubit,)) for qubit in idle}
        return {qubit: gap for qubit, gap in gaps.items() if gap > _ROUNDING * length}

    def _decoupling(self, gaps: dict[int, float]) -> Iterator[Instruction]:
        """Half a gap lies at each end, so that a qubit is flipped for half of the time."""
        # The tag keeps later layers from scheduling a pulse as an operation of its own.
        pulse = Instruction("X", (), tuple(gaps), NOISELESS_TAG)
        errors = [
            replace(each, tag=DECOUPLING) for each in self.after(GATES["X"], [(qubit,) for qubit in gaps])
        ]
        yield from (ends := self._relaxations({qubit: gap / 2 for qubit, gap in gaps.items()}))
        yield from [pulse, *errors, *self._relaxations(gaps)] * (self._pulses - 1)
        yield from (pulse, *errors, *ends)

    def _spent(self, moment: Moment, idle: Qubits) -> dict[int, float]:
        spent = dict.fromkeys(sorted([*moment.busy, *idle]), 0.0)
        for gate, sites, times in moment.operations:
            for site in sites:
                for qubit in site:
                    spent[qubit] += times * self._duration(gate, site)
        return spent

    def _depolarizing(self, places: tuple[str, ...], site: Qubits) -> Channel:
        column = self._needed(ERROR, places, site).column
        if (is_average := column.is_average if self._is_average is None else self._is_average) is None:
            raise CircuitError(
                f"In {self._table.name}, {column.header!r} may be an average or a process fidelity. Set "
                "average_infidelity to true for randomized benchmarking's numbers, and otherwise to false."
            )
        return depolarize(len(site), self._error(places, site, 1 + 2.0 ** -len(site) if is_average else 1))

    def _error(
        self, places: tuple[str, ...], site: Qubits, factor: float = 1, quantity: str = ERROR
    ) -> float:
        entry = self._needed(quantity, places, site)
        if entry.value == 1 and quantity == ERROR:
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
        t1, t2 = (self._needed(quantity, (IDLE,), (qubit,)).value for quantity in (T1, T2))
        if _MOST_T2_OVER_T1 * t1 < t2:
            raise CircuitError(
                f"In {self._table.name}, T2 of qubit {qubit} is {t2 / t1:.3g} times its T1, and no qubit's "
                "is more than twice. Check their units."
            )
        damping = Damping(self._scale * time / t1, self._scale * time / min(t2, 2 * t1))
        # Without decay there is only dephasing, which is its own twirl.
        if not damping.decay or (Twirled.LONG_T2 if t2 > t1 else Twirled.SHORT_T2) in self._twirled:
            return Channel("PAULI_CHANNEL_1", tuple(map(_rounded, damping.twirl)))
        return Channel("THERMAL_RELAXATION", (_rounded(damping.decay), _rounded(damping.dephasing)))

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


def _rounded(value: float) -> float:
    """Twelve digits, so that a point's id does not depend on the machine's arithmetic."""
    return float(f"{value:.12g}")


def _couplings(table: CalibrationTable) -> dict[Qubits, float]:
    """Each pair once, with its ZZ in Hz."""
    found: dict[Qubits, CalibrationValue] = {}
    for entry in (entry for key, entry in table.entries.items() if key[0] == ZZ):
        first = found.setdefault(tuple(sorted(entry.site)), entry)
        if first.value != entry.value or entry.site[0] == entry.site[1]:
            raise InputError(f"{table.name}, line {entry.line}: ZZ takes one value for two different qubits.")
    return {pair: entry.value for pair, entry in found.items()}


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
