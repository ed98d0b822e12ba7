"""The Clifford frame: what each Pauli of the circuit means on the simulated qubits.

Invariant: the simulated state is an arbitrary state of qubits below `width`, the active ones, and |0> on
the dormant ones above.
"""

from functools import cache, reduce
from itertools import compress, count
from operator import and_, or_, xor
from typing import TypeVar

import stim

from qecsweep_kernels.sampler.compiler.masks import lowest_bit
from qecsweep_kernels.sampler.compiler.operations import Clifford
from qecsweep_kernels.sampler.compiler.pauli import Pauli, SparsePauli, sparse_pauli

Item = TypeVar("Item")

_BLOCK = 32


@cache
def gate_action(name: str, inverse: bool) -> tuple[tuple[int, SparsePauli], ...]:
    """The image of each slot that a gate changes."""
    tableau = stim.gate_data(name).tableau
    if inverse:
        tableau = tableau.inverse()
    changed = []
    for slot in range(2 * len(tableau)):
        output = tableau.z_output(slot // 2) if slot % 2 else tableau.x_output(slot // 2)
        image = sparse_pauli(enumerate("IXYZ"[letter] for letter in output), output.sign == -1)
        if image != SparsePauli((slot,)):
            changed.append((slot, image))
    return tuple(changed)


class CliffordFrame:
    """A row for each slot, held in three lists, so that a layer of gates is a few calls of `map`."""

    def __init__(self, num_qubits: int) -> None:
        self.width = 0
        self._xs = [mask for qubit in range(num_qubits) for mask in (1 << qubit, 0)]
        self._zs = [mask for qubit in range(num_qubits) for mask in (0, 1 << qubit)]
        self._phases = [0] * (2 * num_qubits)
        # The union of the X masks and of the Z masks of each block of rows, unless it is stale.
        self._stale = set(range(-(-2 * num_qubits // _BLOCK)))
        self._supports = [[0] * len(self._stale), [0] * len(self._stale)]

    def snapshot(self) -> tuple[list[int], ...]:
        return self._phases.copy(), self._xs.copy(), self._zs.copy()

    def image(self, pauli: SparsePauli) -> Pauli:
        x, z, phase = 0, 0, pauli.phase
        for slot in pauli.slots:
            phase += self._phases[slot] + 2 * (z & self._xs[slot]).bit_count()
            x ^= self._xs[slot]
            z ^= self._zs[slot]
        return Pauli(x, z, phase & 3)

    def preimage(self, pauli: Pauli) -> tuple[int, ...]:
        """The slots of the Pauli whose image this is."""
        return tuple(slot ^ 1 for slot in self._anticommuting(pauli))

    def absorb_gates(self, gates: Clifford) -> None:
        xs, zs, phases = (gathered(part, gates.slots) for part in (self._xs, self._zs, self._phases))
        for local, image in gate_action(gates.name, inverse=True):
            first, *others = image.slots
            x, z, phase = xs[first], zs[first], phases[first]
            for other in others:
                swaps = map(int.bit_count, map(and_, z, xs[other]))
                phase = [a + b + 2 * c for a, b, c in zip(phase, phases[other], swaps, strict=True)]
                x, z = list(map(xor, x, xs[other])), list(map(xor, z, zs[other]))
            for slot, new_x, new_z, new_phase in zip(gates.slots[local], x, z, phase, strict=True):
                self._xs[slot], self._zs[slot] = new_x, new_z
                self._phases[slot] = new_phase + image.phase & 3
        self._stale.update(slot // _BLOCK for slots in gates.slots[::2] for slot in slots)

    def absorb_rotation(self, axis: SparsePauli, quarter_turns: int) -> None:
        factor = self.image(axis).times_i()
        for slot in axis.slots:
            for _ in range(quarter_turns):
                self._set(slot ^ 1, factor.times(self._row(slot ^ 1)))

    def activate(self, pauli: Pauli) -> list[tuple[int, int]]:
        """Make one more qubit active, such that `pauli` flips no dormant one. Returns the shears used."""
        qubit = 1 << self.width
        flipped = pauli.x & -qubit
        shears = [] if flipped & qubit else [(flipped & -flipped, qubit)]
        if flipped != qubit:
            shears.append((qubit, flipped & ~qubit))
        for controls, targets in shears:
            self.shear(controls, targets)
        self.width += 1
        return shears

    def first_dormant_flipped(self, pauli: Pauli) -> int:
        return self.width + lowest_bit(pauli.x >> self.width)

    def turn_onto_z(self, pauli: Pauli, qubit: int) -> Pauli:
        """Conjugate by the quarter turn that takes `pauli` to Z on a qubit that it flips. Returns its axis.

        On a dormant qubit, this alone is a measurement of `pauli` that gave +1.
        """
        factor = Pauli(0, 1 << qubit).times(pauli)
        for slot in self._anticommuting(factor):
            self._set(slot, factor.times(self._row(slot)))
        return factor.times_i()

    def shear(self, controls: int, targets: int) -> None:
        for slot in self._meeting(controls, targets):
            self._set(slot, sheared(self._row(slot), controls, targets))

    def _anticommuting(self, pauli: Pauli) -> list[int]:
        return [slot for slot in self._meeting(pauli.z, pauli.x) if self._row(slot).anticommutes(pauli)]

    def _meeting(self, x: int, z: int) -> list[int]:
        """The rows with an X or a Z among these. They are few, so whole blocks of rows are passed over."""
        slots: set[int] = set()
        for mask, rows, supports in zip((x, z), (self._xs, self._zs), self._supports, strict=True):
            for block in self._stale:
                supports[block] = reduce(or_, rows[block * _BLOCK : (block + 1) * _BLOCK])
            for start in compress(count(0, _BLOCK), map(mask.__and__, supports if mask else ())):
                slots.update(compress(count(start), map(mask.__and__, rows[start : start + _BLOCK])))
        self._stale.clear()
        return sorted(slots)

    def _row(self, slot: int) -> Pauli:
        return Pauli(self._xs[slot], self._zs[slot], self._phases[slot])

    def _set(self, slot: int, row: Pauli) -> None:
        self._xs[slot], self._zs[slot], self._phases[slot] = row
        self._stale.add(slot // _BLOCK)


def gathered(values: list[Item], slots: tuple[list[int], ...]) -> list[list[Item]]:
    return [list(map(values.__getitem__, some)) for some in slots]


def sheared(pauli: Pauli, controls: int, targets: int) -> Pauli:
    """Conjugated by the CNOTs that XOR the parity of `controls` into each of `targets`."""
    x, z, phase = pauli
    return Pauli(
        x ^ targets * ((x & controls).bit_count() & 1), z ^ controls * ((z & targets).bit_count() & 1), phase
    )
