"""The Clifford frame: what each Pauli of the circuit means on the simulated qubits.

Invariant: the simulated state is an arbitrary state of qubits below `width`, the active ones, and |0> on
the dormant ones above.
"""

from functools import cache, reduce
from operator import or_

import stim

from qecsweep_kernels.circuit.targets import groups
from qecsweep_kernels.compiler.pauli import Pauli, SparsePauli, lowest_bit, sparse_pauli

_BLOCK = 64


@cache
def gate_action(name: str, inverse: bool) -> tuple[int, tuple[tuple[int, SparsePauli], ...]]:
    """A gate's arity, and the image of each slot that it changes."""
    tableau = stim.gate_data(name).tableau
    if inverse:
        tableau = tableau.inverse()
    changed = []
    for slot in range(2 * len(tableau)):
        output = tableau.z_output(slot // 2) if slot % 2 else tableau.x_output(slot // 2)
        image = sparse_pauli(enumerate("IXYZ"[letter] for letter in output), output.sign == -1)
        if image != SparsePauli((slot,)):
            changed.append((slot, image))
    return len(tableau), tuple(changed)


class Frame:
    def __init__(self, num_qubits: int) -> None:
        self.width = 0
        self._rows = [row for q in range(num_qubits) for row in (Pauli(1 << q, 0), Pauli(0, 1 << q))]
        self._supports: dict[int, int] = {}  # the qubits of each block of rows, where known

    def image(self, pauli: SparsePauli) -> Pauli:
        x, z, phase = 0, 0, pauli.phase
        for slot in pauli.slots:
            row_x, row_z, row_phase = self._rows[slot]
            phase += row_phase + 2 * (z & row_x).bit_count()
            x ^= row_x
            z ^= row_z
        return Pauli(x, z, phase & 3)

    def preimage(self, pauli: Pauli) -> tuple[int, ...]:
        """The slots of the Pauli whose image this is."""
        return tuple(slot ^ 1 for slot in self._anticommuting(pauli))

    def absorb_gate(self, name: str, qubits: tuple[int, ...]) -> None:
        arity, changed = gate_action(name, inverse=True)
        for group in groups(qubits, arity):
            slots = [2 * qubit + offset for qubit in group for offset in (0, 1)]
            images = [
                self.image(SparsePauli(tuple(slots[local] for local in pauli.slots), pauli.phase))
                for _, pauli in changed
            ]
            for (local, _), image in zip(changed, images, strict=True):
                self._set(slots[local], image)

    def absorb_rotation(self, axis: SparsePauli, quarter_turns: int) -> None:
        factor = self.image(axis).times_i()
        for slot in axis.slots:
            for _ in range(quarter_turns):
                self._set(slot ^ 1, factor.times(self._rows[slot ^ 1]))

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
            self._set(slot, factor.times(self._rows[slot]))
        return factor.times_i()

    def shear(self, controls: int, targets: int) -> None:
        for slot in self._meeting(controls, targets):
            self._set(slot, sheared(self._rows[slot], controls, targets))

    def _anticommuting(self, pauli: Pauli) -> list[int]:
        return [slot for slot in self._meeting(pauli.z, pauli.x) if self._rows[slot].anticommutes(pauli)]

    def _meeting(self, x: int, z: int) -> list[int]:
        """The rows with an X or a Z among these. They are few, so whole blocks of rows are passed over."""
        slots: list[int] = []
        qubits = x | z
        for block in range(-(-len(self._rows) // _BLOCK)):
            if block not in self._supports:
                rows = self._rows[block * _BLOCK : (block + 1) * _BLOCK]
                self._supports[block] = reduce(or_, (row.x | row.z for row in rows))
            if self._supports[block] & qubits:
                rows = self._rows[block * _BLOCK : (block + 1) * _BLOCK]
                slots += [slot for slot, row in enumerate(rows, block * _BLOCK) if row.x & x or row.z & z]
        return slots

    def _set(self, slot: int, row: Pauli) -> None:
        self._rows[slot] = row
        self._supports.pop(slot // _BLOCK, None)


def sheared(pauli: Pauli, controls: int, targets: int) -> Pauli:
    """Conjugated by the CNOTs that XOR the parity of `controls` into each of `targets`."""
    x, z, phase = pauli
    return Pauli(
        x ^ targets * ((x & controls).bit_count() & 1), z ^ controls * ((z & targets).bit_count() & 1), phase
    )
