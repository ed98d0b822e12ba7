"""Pauli operations, in a given order, to the steps of the core.

A measured qubit is always taken back to |0>. The flip that this leaves out is a Pauli like any other, so it
becomes part of the outcome's signature.

The new order has its own stabilizers, so measurements turn out to be fair coins that were not in the written
one, and Z on a freshly activated qubit does nothing. The signature of such a Z is a *gauge* symmetry: two
faults that differ by one are the same fault, which lets more of them merge and more shots share a branch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from qecsweep_kernels.sampler.compiler.clifford_frame import CliffordFrame
from qecsweep_kernels.sampler.compiler.cliffords import PauliCircuit, PauliOperation
from qecsweep_kernels.sampler.compiler.core import Core, Expect, Measure, Rotate, Step
from qecsweep_kernels.sampler.compiler.masks import bits
from qecsweep_kernels.sampler.compiler.operations import Expectation, Measurement, Rotation
from qecsweep_kernels.sampler.compiler.pauli import Pauli
from qecsweep_kernels.sampler.compiler.sensitivity import Effects, SlotSignatures
from qecsweep_kernels.sampler.compiler.signature import NOTHING, OutputColumns, Signature, Span, total


@dataclass(frozen=True, slots=True)
class _Event:
    """An activation, with the signature of Z on its qubit; or an uncertain outcome, with that of a -1."""

    effect: Signature
    measurement: int | None = None  # its index among the Pauli operations
    step: int | None = None  # None for a fair coin


def emit_core(
    paulis: PauliCircuit,
    effects: Effects,
    order: Sequence[int],
    columns: OutputColumns,
    diagonalize_first: bool = False,
) -> Core:
    """With `diagonalize_first`, the measurements must commute and come last; no rotation then parts them."""
    emitter = _Emitter(paulis, effects, order)
    deferred = []
    for j in order:
        pauli_op = paulis.pauli_ops[j]
        if diagonalize_first and isinstance(pauli_op.operation, Measurement) and emitter.diagonalize(j):
            deferred.append(j)
        else:
            emitter.emit(j)
    for j in deferred:
        emitter.emit(j)
    return emitter.finish(effects, columns)


class _Emitter:
    def __init__(self, paulis: PauliCircuit, effects: Effects, order: Sequence[int]) -> None:
        self._pauli_ops = paulis.pauli_ops
        self._frame = CliffordFrame(paulis.num_qubits)
        # A measurement's own sign bit tells, until `finish`, which Paulis flip its outcome.
        self._negations = [
            negation ^ Signature(1 << j)
            if isinstance(self._pauli_ops[j].operation, Measurement)
            else negation
            for j, negation in enumerate(effects.negations)
        ]
        self._ahead = SlotSignatures(paulis.num_qubits)
        for j in order:
            self._ahead.toggle(self._pauli_ops[j].axis.sparse().slots, self._negations[j])
        self._steps: list[Step] = []
        self._events: list[_Event] = []
        self._constant = effects.constant
        self._live_signs = 0
        self._peak: tuple[int, int | None] = (0, None)

    def emit(self, j: int) -> None:
        pauli_op = self._pauli_ops[j]
        if isinstance(pauli_op.operation, Rotation) and self._axis(pauli_op).x >> self._frame.width:
            self._activate(pauli_op)
        self._ahead.toggle(pauli_op.axis.sparse().slots, self._negations[j])
        match pauli_op.operation:
            case Rotation(half_turns=half_turns):
                if (axis := self._axis(pauli_op).below(self._frame.width)).x or axis.z:
                    self._rotate(axis, j, half_turns)
                    self._live_signs |= 1 << j
            case Measurement():
                self._measure(j)
            case Expectation():
                self._expect(j)

    def diagonalize(self, j: int) -> bool:
        """Turn a measurement into one of Z's. A fair coin cannot be turned, and gives False."""
        axis = self._axis(self._pauli_ops[j])
        if axis.x >> self._frame.width:
            return False
        if axis.x:
            turn = self._frame.turn_onto_z(axis.below(self._frame.width), axis.x.bit_length() - 1)
            self._rotate(turn, None, 0.5)
        return True

    def finish(self, effects: Effects, columns: OutputColumns) -> Core:
        """Go back over the events, to state each symmetry as it holds once the coins have been drawn.

        A Pauli that anticommutes with a later coin would change that coin's outcome, but a shot draws its
        coins first. So the symmetry is that Pauli together with the coins that it flips.
        """
        span = Span(columns.first_measurement)
        gauge: list[Signature] = []
        coins: dict[int, Signature] = {}
        # By flipping this measurement, once all later ones are restored.
        coins_flipped: dict[int, Signature] = {}
        with_coins = 0
        for event in reversed(self._events):
            effect = event.effect.with_signs(self._live_signs)
            later_coins = total(coins_flipped[j] for j in bits(event.effect.signs & with_coins))
            if event.measurement is None:
                symmetry, is_new = span.add(effect ^ later_coins)
                gauge += [symmetry] * is_new
                continue
            if event.step is None:
                coins[self._pauli_ops[event.measurement].position] = effect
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

    def _axis(self, pauli_op: PauliOperation) -> Pauli:
        return self._frame.image(pauli_op.axis.sparse())

    def _effect_of(self, pauli: Pauli) -> Signature:
        return self._ahead.of(self._frame.preimage(pauli))

    def _activate(self, pauli_op: PauliOperation) -> None:
        self._frame.activate(self._axis(pauli_op))
        self._events.append(_Event(self._effect_of(Pauli(0, 1 << self._frame.width - 1))))
        if self._frame.width > self._peak[0]:
            self._peak = (self._frame.width, pauli_op.operation.line)

    def _rotate(self, axis: Pauli, pauli_op: int | None, half_turns: float) -> None:
        term = (pauli_op, -half_turns if axis.negated else half_turns)
        self._steps.append(Rotate(axis.x, axis.z, (term,), self._frame.width))

    def _measure(self, j: int) -> None:
        frame, pauli_op, negation = self._frame, self._pauli_ops[j], self._negations[j]
        is_coin = not self.diagonalize(j)
        axis = self._axis(pauli_op)
        if is_coin:
            qubit = frame.first_dormant_flipped(axis)
            self._events.append(_Event(negation ^ self._effect_of(Pauli(0, 1 << qubit)), j))
            frame.turn_onto_z(axis, qubit)
            return
        if axis.negated:
            self._constant ^= negation
        if z := axis.below(frame.width).z:
            # CNOTs gather the parity on the top qubit, so that retiring it halves the state in place.
            top = 1 << frame.width - 1
            partner = top | 1 << z.bit_length() - 1
            frame.shear(top, partner ^ top)
            frame.shear(z & ~top, top)
            self._events.append(_Event(negation ^ self._effect_of(Pauli(top, 0)), j, len(self._steps)))
            self._steps.append(Measure(z, partner, frame.width, NOTHING, pauli_op.position))
            frame.width -= 1

    def _expect(self, j: int) -> None:
        axis = self._axis(self._pauli_ops[j])
        if not axis.x >> self._frame.width:  # otherwise it is 0
            (column,) = self._negations[j].outputs
            self._steps.append(Expect(axis.x, axis.below(self._frame.width).z, self._frame.width, column))
            if axis.negated:
                self._constant ^= self._negations[j]
