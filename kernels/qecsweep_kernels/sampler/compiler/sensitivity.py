"""The backward pass that finds the signature of every fault, coin and outcome."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from operator import xor
from typing import Any, NamedTuple, assert_never

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.sampler.compiler.clifford_frame import gate_action, gathered
from qecsweep_kernels.sampler.compiler.cliffords import PauliCircuit
from qecsweep_kernels.sampler.compiler.loops import LoopSpan, passes_not_skipped
from qecsweep_kernels.sampler.compiler.operations import (
    Clifford,
    Dephasing,
    Expectation,
    Fault,
    Feedback,
    Measurement,
    Operation,
    Parity,
    PauliNoise,
    Rotation,
)
from qecsweep_kernels.sampler.compiler.signature import NOTHING, OutputColumns, Signature, output, total


class Watch(Enum):
    """What the measurement columns hold."""

    NOTHING = auto()
    RECORDS = auto()
    EIGENVALUES = auto()  # of each uncertain measurement or reset, by position; noise is then left out


class SlotSignatures:
    """Per slot, the signature of that Pauli at one moment of the circuit."""

    def __init__(self, num_qubits: int) -> None:
        # Apart, so that a layer of gates is a few calls of `map`.
        self.signs = [0] * (2 * num_qubits)
        self.outputs = [NOTHING.outputs] * (2 * num_qubits)
        self._has_signs = False

    def of(self, slots: tuple[int, ...]) -> Signature:
        signs, outputs = NOTHING
        for slot in slots:
            signs ^= self.signs[slot]
            outputs ^= self.outputs[slot]
        return Signature(signs, outputs)

    def toggle(self, slots: tuple[int, ...], effect: Signature) -> None:
        """Add `effect` to whatever anticommutes with this Pauli."""
        signs, outputs = effect
        for slot in slots if signs else ():
            self.signs[slot ^ 1] ^= signs
            self._has_signs = True
        for slot in slots if outputs else ():
            self.outputs[slot ^ 1] ^= outputs

    def undo_gates(self, gates: Clifford) -> None:
        parts: list[list[Any]] = [self.outputs, self.signs] if self._has_signs else [self.outputs]
        for values in parts:
            after = gathered(values, gates.slots)
            for local, image in gate_action(gates.name, inverse=False):
                before: Iterable[Any] = after[image.slots[0]]
                for other in image.slots[1:]:
                    before = map(xor, before, after[other])
                for slot, value in zip(gates.slots[local], before, strict=True):
                    values[slot] = value


NoiseSites = tuple[PauliNoise, Sequence[int]]  # with the number of each fault's signature


class Stretch(NamedTuple):
    """Noise that runs in several passes. Its signatures are those of the last.

    In each pass before, the outputs below `end` were `stride` lower.
    """

    sites: list[NoiseSites]
    passes: int = 1
    stride: int = 0
    end: int = 0


@dataclass
class NoiseEffects:
    # The distinct signatures of faults, each with its number.
    faults: dict[tuple[int, frozenset[int]], int] = field(
        default_factory=lambda: defaultdict(count().__next__)
    )
    stretches: list[Stretch] = field(default_factory=list)


@dataclass
class Effects:
    constant: Signature = NOTHING
    coins: dict[int, Signature] = field(default_factory=dict)  # by position among the operations
    # Per Pauli operation, what it does to have its axis negated.
    negations: list[Signature] = field(default_factory=list)
    noise: NoiseEffects = field(default_factory=NoiseEffects)


class _Snapshot(NamedTuple):
    signs: list[int]
    outputs: list[frozenset[int]]
    records: dict[int, Signature]
    num_records: int
    num_detectors: int
    num_exp_vals: int
    num_coins: int
    num_constants: int
    num_sites: int


class Tracer:
    def __init__(
        self, operations: list[Operation], paulis: PauliCircuit, contents: Contents, watch: Watch
    ) -> None:
        self.effects = Effects()
        self._operations = operations
        self._paulis = paulis
        self._watch = watch
        # Dephasings make every outcome random, as Stim's frames do. A measurement's own coin would flip its
        # record, but no earlier Pauli of an observable.
        dephases = bool(operations) and isinstance(operations[0], Dephasing)
        self._outcome_coins = {} if dephases and watch is not Watch.EIGENVALUES else paulis.coins
        self._columns = OutputColumns.of(contents)
        self._pauli_op_at = {pauli_op.position: index for index, pauli_op in enumerate(paulis.pauli_ops)}
        self._qubits = SlotSignatures(len(contents.qubits))
        self._records: defaultdict[int, Signature] = defaultdict(Signature)
        if watch is Watch.RECORDS:
            first = self._columns.first_measurement
            self._records.update((index, output(first + index)) for index in range(contents.num_measurements))
        self._num_records = contents.num_measurements
        self._num_detectors = contents.num_detectors
        self._num_exp_vals = contents.num_exp_vals
        # By observable, the later expectation values that have it as their frame.
        self._framed: defaultdict[int | None, Signature] = defaultdict(Signature)
        self._constants: list[Signature] = []
        self._sites: list[NoiseSites] = []  # latest first, and not yet in a stretch

    def trace(self) -> Effects:
        done = len(self._operations)
        # The columns of measurements would have to move with the passes too.
        for loop in reversed([] if self._watch is Watch.RECORDS else self._paulis.loops):
            self.run_back(loop.end, done)
            self.run_loop_back(loop)
            done = loop.start
        self.run_back(0, done)
        return self.finish()

    def run_back(self, start: int, end: int) -> None:
        for position in reversed(range(start, end)):
            match operation := self._operations[position]:
                case Measurement():
                    self._measurement(position, operation)
                case Parity():
                    self._parity(operation)
                case Clifford():
                    self._gates(operation)
                case PauliNoise():
                    self._noise(operation)
                case Rotation():
                    self._rotation(position, operation)
                case Feedback():
                    effect = self._qubits.of(operation.pauli.slots)
                    self._records[self._num_records - operation.lookback] ^= effect
                case Dephasing():
                    self._coin(position, operation.pauli.slots)
                case Expectation():
                    self._num_exp_vals -= 1
                    if position in self._pauli_op_at:
                        column = self._columns.first_exp_val + self._num_exp_vals
                        self._pauli_op(operation.axis.slots, output(column))
                        self._framed[operation.frame] ^= output(column)
                case _:
                    assert_never(operation)

    def run_loop_back(self, loop: LoopSpan) -> None:
        end = self._num_detectors
        for index in passes_not_skipped(loop.count, self._snapshot, lambda s, _, n: self._skip(s, n, end)):
            self.run_back(loop.end - (index + 1) * loop.length, loop.end - index * loop.length)

    def finish(self) -> Effects:
        effects = self.effects
        effects.constant = total(self._constants)
        effects.coins = dict(reversed(effects.coins.items()))
        effects.negations.reverse()
        effects.noise.stretches.append(Stretch(self._sites[::-1]))
        effects.noise.stretches.reverse()
        return effects

    def _snapshot(self) -> _Snapshot:
        return _Snapshot(
            self._qubits.signs.copy(),
            self._qubits.outputs.copy(),
            {index: effect for index, effect in self._records.items() if effect},
            self._num_records,
            self._num_detectors,
            self._num_exp_vals,
            len(self.effects.coins),
            len(self._constants),
            len(self._sites),
        )

    def _skip(self, later: _Snapshot, times: int, end: int) -> bool:
        """The walk repeats if nothing has changed but the numbers of the loop's detectors and records."""
        now = self._snapshot()
        stride, records = later.num_detectors - now.num_detectors, later.num_records - now.num_records

        def moved(outputs: frozenset[int], periods: int) -> frozenset[int]:
            return frozenset([column - periods * stride * (column < end) for column in outputs])

        def moved_records(effects: dict[int, Signature], periods: int) -> dict[int, Signature]:
            return {
                index - periods * records: Signature(signs, moved(outputs, periods))
                for index, (signs, outputs) in effects.items()
            }

        if not (
            (now.num_coins, now.signs) == (later.num_coins, later.signs)
            and all(moved(a, 1) == b for a, b in zip(later.outputs, now.outputs, strict=True))
            and moved_records(later.records, 1) == now.records
        ):
            return False
        self._qubits.outputs = [moved(outputs, times) for outputs in now.outputs]
        self._records = defaultdict(Signature, moved_records(now.records, times))
        self._num_records -= times * records
        self._num_detectors -= times * stride
        self._num_exp_vals -= times * (later.num_exp_vals - now.num_exp_vals)
        if constant := total(self._constants[later.num_constants :]):
            self._constants += [
                Signature(constant.signs, moved(constant.outputs, periods)) for periods in range(1, times + 1)
            ]
        # The period that was just walked stands for itself and for all that are skipped.
        self.effects.noise.stretches += [
            Stretch(self._sites[: later.num_sites][::-1]),
            Stretch(self._sites[later.num_sites :][::-1], 1 + times, stride, end),
        ]
        self._sites = []
        return True

    def _gates(self, gates: Clifford) -> None:
        self._qubits.undo_gates(gates)

    def _noise(self, noise: PauliNoise) -> None:
        if self._watch is Watch.EIGENVALUES:
            return
        signatures: Iterable[tuple[int, frozenset[int]]]
        if isinstance(noise.faults, list):
            signs, outputs = self._qubits.signs.__getitem__, self._qubits.outputs.__getitem__
            signatures = zip(map(signs, noise.faults), map(outputs, noise.faults), strict=True)
        else:
            signatures = map(self._fault, noise.faults)
        self._sites.append((noise, array("i", map(self.effects.noise.faults.__getitem__, signatures))))

    def _pauli_op(self, slots: tuple[int, ...], negation: Signature) -> None:
        self.effects.negations.append(negation)
        self._qubits.toggle(slots, negation)

    def _rotation(self, position: int, rotation: Rotation) -> None:
        if position in self._pauli_op_at:
            self._pauli_op(rotation.axis.slots, Signature(1 << self._pauli_op_at[position]))
        elif (rotation.quarter_turns or 0) % 2:
            self._qubits.toggle(rotation.axis.slots, self._qubits.of(rotation.axis.slots))

    def _measurement(self, position: int, measurement: Measurement) -> None:
        effect = NOTHING
        if measurement.recorded:
            self._num_records -= 1
            effect = self._records.pop(self._num_records, NOTHING)
        elif measurement.flips_record:
            effect = self._records.get(self._num_records - measurement.flips_record, NOTHING)
        if measurement.inverted:
            self._constants.append(effect)
        if measurement.correction:
            effect ^= self._qubits.of(measurement.correction.slots)
        if self._watch is Watch.EIGENVALUES and (
            position in self._pauli_op_at or position in self._paulis.coins
        ):
            effect ^= output(self._columns.first_measurement + position)
        self._collapse(measurement, effect)
        if position in self._pauli_op_at:
            self.effects.negations.append(effect)
        elif position in self._paulis.ones:
            self._constants.append(effect)
        elif position in self._outcome_coins:
            self._coin(position, self._paulis.coins[position])

    def _collapse(self, measurement: Measurement, effect: Signature) -> None:
        self._qubits.toggle(measurement.axis.slots, effect)

    def _coin(self, position: int, slots: tuple[int, ...]) -> None:
        if effect := self._qubits.of(slots):
            self.effects.coins[position] = effect

    def _parity(self, parity: Parity) -> None:
        if parity.observable is None:
            self._num_detectors -= 1
            effect = of_records = output(self._num_detectors)
        else:
            effect = output(self._columns.first_observable + parity.observable)
            of_records = effect ^ self._framed[parity.observable]
        for lookback in parity.lookbacks:
            self._records[self._num_records - lookback] ^= of_records
        self._qubits.toggle(parity.slots, effect)

    def _fault(self, fault: Fault) -> Signature:
        effect = self._qubits.of(fault.slots)
        if not fault.lookback:
            return effect
        record = self._records.get(self._num_records - fault.lookback, NOTHING)
        return effect ^ record if fault.slots else record
