"""A Clifford circuit whose outputs are certain without noise needs no Clifford frame, so it may be wide.

The backward pass holds each output as a Hermitian Pauli: the one that anticommutes with the slots that flip
it. The output is certain just if that commutes with every measurement that it meets, and is a product of Z's
at the start. Its value is then the sign that it has gathered on the way.

Invariant: the effects are those that the frame gives, which has no coin for such a circuit.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import product
from operator import and_

import stim

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.sampler.compiler.cliffords import PauliCircuit, move_cliffords_out
from qecsweep_kernels.sampler.compiler.lowering import Lowered
from qecsweep_kernels.sampler.compiler.masks import bits
from qecsweep_kernels.sampler.compiler.operations import (
    Clifford,
    Dephasing,
    Expectation,
    Measurement,
    Rotation,
)
from qecsweep_kernels.sampler.compiler.pauli import SparsePauli
from qecsweep_kernels.sampler.compiler.sensitivity import Effects, Tracer, Watch
from qecsweep_kernels.sampler.compiler.signature import Signature


def paulis_and_effects(lowered: Lowered, contents: Contents, watch: Watch) -> tuple[PauliCircuit, Effects]:
    """By the frame, if the circuit needs it."""
    if watch is not Watch.RECORDS and not any(
        isinstance(operation, (Dephasing, Expectation))
        or (isinstance(operation, Rotation) and operation.quarter_turns is None)
        for operation in lowered.written()
    ):
        with suppress(_UncertainError):
            paulis = PauliCircuit(loops=lowered.loops)
            return paulis, _SignTracer(lowered.operations, paulis, contents, watch).trace()
    paulis = move_cliffords_out(lowered, len(contents.qubits))
    return paulis, Tracer(lowered.operations, paulis, contents, watch).trace()


class _UncertainError(Exception):
    pass


class _SignTracer(Tracer):
    def trace(self) -> Effects:
        effects = super().trace()
        if any(self._qubits.outputs[1::2]):
            raise _UncertainError
        return effects

    def _gates(self, gates: Clifford) -> None:
        flipped_by, negated = self._qubits.outputs.__getitem__, set[int]()
        for first, *others in _sign_terms(gates.name):
            common: Iterable[frozenset[int]] = map(flipped_by, gates.slots[first])
            for other in others:
                common = map(and_, common, map(flipped_by, gates.slots[other]))
            for outputs in filter(None, common):
                negated ^= outputs
        self._negate(negated)
        super()._gates(gates)

    def _rotation(self, position: int, rotation: Rotation) -> None:
        """Back through a quarter turn, an output that anticommutes with the axis is i * axis * itself."""
        turns, turned = rotation.quarter_turns or 0, self._qubits.of(rotation.axis.slots).outputs
        if turns % 2:
            self._multiply(turned, rotation.axis, turns)
        elif turns:
            self._negate(turned)
        super()._rotation(position, rotation)

    def _collapse(self, measurement: Measurement, effect: Signature) -> None:
        axis = measurement.axis
        if self._qubits.of(axis.slots):
            raise _UncertainError
        if axis.phase or len(axis.slots) > 1:
            self._multiply(effect.outputs, axis, 0)
        super()._collapse(measurement, effect)

    def _multiply(self, outputs: frozenset[int], axis: SparsePauli, phase: int) -> None:
        """Notes the signs of i**phase * axis * output. Each Y is i * X * Z."""
        flipped_by, phases = self._qubits.outputs, Counter[int]()
        for qubit in {slot // 2 for slot in axis.slots}:
            phases.update(outputs & flipped_by[2 * qubit] & flipped_by[2 * qubit + 1])
        after: dict[int, frozenset[int]] = {}
        for slot in reversed(axis.slots):
            if slot % 2:  # a Z passes the output's X
                phases.update(2 * list(outputs & after.get(slot, flipped_by[slot])))
            after[slot ^ 1] = after.get(slot ^ 1, flipped_by[slot ^ 1]) ^ outputs
        for qubit in {slot // 2 for slot in axis.slots}:
            zs, xs = (after.get(slot, flipped_by[slot]) for slot in (2 * qubit, 2 * qubit + 1))
            phases.subtract(outputs & zs & xs)
        self._negate([output for output in outputs if (phases[output] + axis.phase + phase) & 2])

    def _negate(self, outputs: Iterable[int]) -> None:
        if negated := frozenset(outputs):
            self._constants.append(Signature(0, negated))


@cache
def _sign_terms(name: str) -> tuple[tuple[int, ...], ...]:
    """Undoing the gate negates an output once for each of these sets of its slots that all flip it."""
    inverse = stim.gate_data(name).tableau.inverse()
    patterns = range(4 ** len(inverse))
    paulis = (stim.PauliString("".join(letters)[::-1]) for letters in product("IZXY", repeat=len(inverse)))
    negates = [inverse(pauli).sign == -1 for pauli in paulis]
    return tuple(
        tuple(bits(term)) for term in patterns if sum(negates[p] for p in patterns if p & term == p) % 2
    )
