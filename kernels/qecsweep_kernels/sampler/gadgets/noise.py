"""Instructions that the compiler lacks, written with those that it has.

All rest on one identity: a rotation under a control C is half of it, and minus half about its axis times C.
So a spare qubit can be turned to 1 with any chance, wherever any qubits are 1, and then control Paulis.

Invariant: no record is added, and `_work` and `_copy` are |0> between instructions.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, count

from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG, DAMPING
from qecsweep_kernels.circuit.model import Instruction, Product, Target
from qecsweep_kernels.circuit.relaxation import Damping, depends_on_state
from qecsweep_kernels.circuit.targets import qubit_of

Steps = Iterator[Instruction]

# Shared spares tie the core to the circuit's order, which can widen it. With spares for each site, a larger
# circuit would take minutes to schedule.
_MOST_WITH_OWN_SPARES = 32


def pauli(letter: str, qubit: int, negated: bool = False) -> Product:
    return Product(((qubit, letter),), negated)


def step(name: str, *targets: Target) -> Instruction:
    return Instruction(name, (), targets)


def rotation(axis: Product, half_turns: float, controls: Sequence[Product], tag: str = "") -> Steps:
    """It acts where each control is -1. No two of these Paulis share a qubit."""
    for size in range(len(controls) + 1 if half_turns else 0):
        for chosen in combinations(controls, size):
            factors = sorted(factor for part in (axis, *chosen) for factor in part.factors)
            sign = (-1) ** (size + sum(part.negated for part in (axis, *chosen)))
            angle = sign * half_turns / 2 ** len(controls)
            yield Instruction("R_PAULI", (angle,), (Product(tuple(factors)),), tag)


class NoiseGadgets:
    def __init__(self, qubits: Sequence[int]) -> None:
        self._spares: dict[Hashable, int] = defaultdict(count(max(qubits, default=-1) + 1).__next__)
        self._site: Hashable = None
        self._shares_spares = len(qubits) > _MOST_WITH_OWN_SPARES

    @property
    def _work(self) -> int:
        return self._spares["work", self._site]

    @property
    def _copy(self) -> int:
        return self._spares["copy", self._site]

    def of(self, instruction: Instruction) -> list[Instruction]:
        if not depends_on_state(instruction):
            return [instruction]
        return [replace(each, line=instruction.line) for each in self._state_noise(instruction, ())]

    def _state_noise(self, channel: Instruction, controls: Sequence[Product]) -> Steps:
        for target in channel.targets:
            self._site = None if self._shares_spares else target
            if channel.name in DAMPING:
                yield from self._damp(qubit_of(target), Damping.of(channel), controls)
            else:
                yield from self._misread(target, channel.args[0], channel.args[-1], controls)

    def _chance(self, chance: float, controls: Sequence[Product]) -> Steps:
        """Turns the work qubit to 1. The reference run skips it, as it is noise."""
        return rotation(pauli("Y", self._work), _half_turns(chance), controls, COHERENT_NOISE_TAG)

    def _damp(self, qubit: int, damping: Damping, controls: Sequence[Product]) -> Steps:
        """Towards |1> it is the same between two X gates, which a coin in the copy applies."""
        flip = [step("CX", self._copy, qubit)] if damping.excited else []
        if flip:
            yield Instruction("X_ERROR", (damping.excited,), (self._copy,))
        yield from flip
        yield from self._chance(damping.relaxed, [pauli("Z", qubit), *controls])
        yield from (step("CX", self._work, qubit), step("R", self._work), *flip)
        if flip:
            yield step("R", self._copy)
        if damping.dephasing > damping.decay / 2:
            yield from self._dephase(qubit, -math.expm1(damping.decay / 2 - damping.dephasing) / 2, controls)

    def _dephase(self, qubit: int, chance: float, controls: Sequence[Product]) -> Steps:
        if controls:
            yield from (*self._chance(chance, controls), step("CZ", self._work, qubit), step("R", self._work))
        else:
            yield Instruction("Z_ERROR", (chance,), (qubit,))

    def _misread(self, record: Target, if_zero: float, if_one: float, controls: Sequence[Product]) -> Steps:
        yield step("CX", record, self._copy)
        yield from self._chance(if_zero, controls)
        more, is_one = _half_turns(if_one) - _half_turns(if_zero), pauli("Z", self._copy)
        yield from rotation(pauli("Y", self._work), more, [is_one, *controls], COHERENT_NOISE_TAG)
        yield from (step("R", self._work, record), step("R", self._copy))


def _half_turns(chance: float) -> float:
    return 2 * math.asin(math.sqrt(chance)) / math.pi
