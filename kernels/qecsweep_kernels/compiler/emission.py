"""Remnants, in a given order, to the steps of the core.

A measured qubit is always taken back to |0>. The flip that this leaves out is a Pauli like any other, so it
becomes part of the outcome's signature.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from qecsweep_kernels.compiler.cliffords import Remnant, Residue
from qecsweep_kernels.compiler.core import Core, Expect, Measure, Rotate, Step
from qecsweep_kernels.compiler.frame import Frame
from qecsweep_kernels.compiler.operations import Expectation, Measurement, Rotation
from qecsweep_kernels.compiler.pauli import Pauli, bits
from qecsweep_kernels.compiler.sensitivity import Effects, Sensitivity
from qecsweep_kernels.compiler.signature import NOTHING, Columns, Signature, Span, total


@dataclass(frozen=True, slots=True)
class _Event:
    """An activation, with the signature of Z on its qubit; or an uncertain outcome, with that of a -1."""

    effect: Signature
    measurement: int | None = None  # the remnant
    step: int | None = None  # None for a fair coin


def emit_core(
    residue: Residue,
    effects: Effects,
    order: Sequence[int],
    columns: Columns,
    diagonalize_first: bool = False,
) -> Core:
    """With `diagonalize_first`, the measurements must commute and come last; no rotation then parts them."""
    emitter = _Emitter(residue, effects, order)
    deferred = []
    for j in order:
        remnant = residue.remnants[j]
        if diagonalize_first and isinstance(remnant.operation, Measurement) and emitter.diagonalize(remnant):
            deferred.append(j)
        else:
            emitter.emit(j)
    for j in deferred:
        emitter.emit(j)
    return emitter.finish(effects, columns)


class _Emitter:
    def __init__(self, residue: Residue, effects: Effects, order: Sequence[int]) -> None:
        self._remnants = residue.remnants
        self._frame = Frame(residue.num_qubits)
        # A measurement's own sign bit tells, until `finish`, which Paulis flip its outcome.
        self._negations = [
            negation ^ Signature(1 << j) if isinstance(self._remnants[j].operation, Measurement) else negation
            for j, negation in enumerate(effects.negations)
        ]
        self._ahead = Sensitivity(residue.num_qubits)
        for j in order:
            self._ahead.toggle(self._remnants[j].axis.sparse().slots, self._negations[j])
        self._steps: list[Step] = []
        self._events: list[_Event] = []
        self._constant = effects.constant
        self._live_signs = 0
        self._peak: tuple[int, int | None] = (0, None)

    def emit(self, j: int) -> None:
        remnant = self._remnants[j]
        if isinstance(remnant.operation, Rotation) and self._axis(remnant).x >> self._frame.width:
            self._activate(remnant)
        self._ahead.toggle(remnant.axis.sparse().slots, self._negations[j])
        match remnant.operation:
            case Rotation(half_turns=half_turns):
                if (axis := self._axis(remnant).below(self._frame.width)).x or axis.z:
                    self._rotate(axis, j, half_turns)
                    self._live_signs |= 1 << j
            case Measurement():
                self._measure(j)
            case Expectation():
                self._expect(j)

    def diagonalize(self, remnant: Remnant) -> bool:
        """Turn a measurement into one of Z's. A fair coin cannot be turned, and gives False."""
        axis = self._axis(remnant)
        if axis.x >> self._frame.width:
            return False
        if axis.x:
            turn = self._frame.turn_onto_z(axis.below(self._frame.width), axis.x.bit_length() - 1)
            self._rotate(turn, None, 0.5)
        return True

    def finish(self, effects: Effects, columns: Columns) -> Core:
        """Go back over the events, to state each symmetry as it holds once the coins have been drawn."""
        span = Span(columns.first_measurement)
        gauge: list[Signature] = []
        coins: dict[int, Signature] = {}
        coins_flipped: dict[
            int, Signature
        ] = {}  # by flipping this measurement, once all later ones are restored
        with_coins = 0
        for event in reversed(self._events):
            effect = event.effect.with_signs(self._live_signs)
            later_coins = total(coins_flipped[j] for j in bits(event.effect.signs & with_coins))
            if event.measurement is None:
                symmetry, is_new = span.add(effect ^ later_coins)
                gauge += [symmetry] * is_new
                continue
            if event.step is None:
                coins[self._remnants[event.measurement].position] = effect
                later_coins ^= effect
            else:
                step = self._steps[event.step]
                assert isinstance(step, Measure)
                self._steps[event.step] = replace(step, effect=span.reduced(effect))
            if later_coins:
                coins_flipped[event.measurement] = later_coins
                with_coins |= 1 << event.measurement
        all_coins = {position: coin.with_signs(self._live_signs) for position, coin in effects.coins.items()}
        all_coins.update(reversed(coins.items()))
        constant = self._constant.with_signs(self._live_signs)
        return Core(tuple(self._steps), constant, all_coins, tuple(gauge), *self._peak)

    def _axis(self, remnant: Remnant) -> Pauli:
        return self._frame.image(remnant.axis.sparse())

    def _effect_of(self, pauli: Pauli) -> Signature:
        return self._ahead.of(self._frame.preimage(pauli))

    def _activate(self, remnant: Remnant) -> None:
        self._frame.activate(self._axis(remnant))
        self._events.append(_Event(self._effect_of(Pauli(0, 1 << self._frame.width - 1))))
        if self._frame.width > self._peak[0]:
            self._peak = (self._frame.width, remnant.operation.line)

    def _rotate(self, axis: Pauli, remnant: int | None, half_turns: float) -> None:
        term = (remnant, -half_turns if axis.negated else half_turns)
        self._steps.append(Rotate(axis.x, axis.z, (term,), self._frame.width))

    def _measure(self, j: int) -> None:
        frame, remnant, negation = self._frame, self._remnants[j], self._negations[j]
        is_coin = not self.diagonalize(remnant)
        axis = self._axis(remnant)
        if is_coin:
            qubit = frame.first_dormant_flipped(axis)
            self._events.append(_Event(negation ^ self._effect_of(Pauli(0, 1 << qubit)), j))
            frame.turn_onto_z(axis, qubit)
            return
        if axis.negated:
            self._constant ^= negation
        if z := axis.below(frame.width).z:
            top = 1 << frame.width - 1
            partner = top | 1 << z.bit_length() - 1
            frame.shear(top, partner ^ top)
            frame.shear(z & ~top, top)
            self._events.append(_Event(negation ^ self._effect_of(Pauli(top, 0)), j, len(self._steps)))
            self._steps.append(Measure(z, partner, frame.width, NOTHING, remnant.position))
            frame.width -= 1

    def _expect(self, j: int) -> None:
        axis = self._axis(self._remnants[j])
        if not axis.x >> self._frame.width:  # otherwise it is 0
            (column,) = self._negations[j].outputs
            self._steps.append(Expect(axis.x, axis.below(self._frame.width).z, self._frame.width, column))
            if axis.negated:
                self._constant ^= self._negations[j]
