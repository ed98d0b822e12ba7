"""Each qubit's Paulis, as they were at its last reset, and whether the circuit is CSS in some local basis.

A letter is a mask: 1 is X, 2 is Z and 3 is Y.
"""

from collections.abc import Iterable
from functools import cache
from itertools import count

import stim

from qecsweep_kernels.errors import CircuitError

Axis = tuple[int, bool]  # a letter, and whether it is negated
Basis = tuple[Axis, Axis, Axis, Axis]  # by today's letter

LETTERS = {"X": 1, "Z": 2, "Y": 3}
_UNTURNED: Basis = ((0, False), (1, False), (2, False), (3, False))

# Gates as sequences of exp(i * pi * (1 - P) * (1 - Q) / 4), with P on the first qubit and Q on the second.
CONTROLLED: dict[str, tuple[str, ...]] = {
    **{f"{a}C{b}".removeprefix("Z"): (a + b,) for a in "XYZ" for b in "XYZ"},
    "SWAP": ("ZX", "XZ", "ZX"),
    "CXSWAP": ("XZ", "ZX"),
    "SWAPCX": ("ZX", "XZ"),
}


class NotCssError(CircuitError):
    """The reason says what stands in the way."""


class Axes:
    def __init__(self, qubits: Iterable[int]) -> None:
        self.bases = dict.fromkeys(qubits, _UNTURNED)

    def turn(self, gate: str, qubits: Iterable[int]) -> None:
        for qubit in qubits:
            self.bases[qubit] = _turned(self.bases[qubit], gate)

    def reset(self, qubits: Iterable[int]) -> None:
        self.bases.update(dict.fromkeys(qubits, _UNTURNED))


class Colouring:
    """Gives each letter in use on a qubit the role of X or of Z, by union-find with parities."""

    def __init__(self, qubits: Iterable[int]) -> None:
        self._nodes: dict[int, dict[int, int]] = {qubit: {} for qubit in qubits}
        self._numbers = count()
        self._parents: dict[int, tuple[int, bool]] = {}

    def reset(self, qubit: int, letter: int) -> None:
        self._nodes[qubit] = {letter: next(self._numbers)}

    def use(self, qubit: int, letter: int) -> int | None:
        """The letter's node. None if it is the qubit's third."""
        nodes = self._nodes[qubit]
        if letter not in nodes:
            if len(nodes) == 2:
                return None
            (first,) = nodes.values()
            nodes[letter] = next(self._numbers)
            self._parents[nodes[letter]] = first, True
        return nodes[letter]

    def relate(self, one: int | None, other: int | None, differ: bool) -> bool:
        """False if the roles that are already given forbid it."""
        if one is None or other is None:
            return False
        (root, parity), (other_root, other_parity) = self._root(one), self._root(other)
        if root != other_root:
            self._parents[max(root, other_root)] = min(root, other_root), parity ^ other_parity ^ differ
        return root != other_root or parity ^ other_parity == differ

    def roles(self) -> list[tuple[int, int, int, bool]]:
        """For each qubit and letter in use, the first of them that decides its role, and if theirs differ."""
        found: list[tuple[int, int, int, bool]] = []
        firsts: dict[int, tuple[int, bool]] = {}
        for qubit, nodes in self._nodes.items():
            for letter in sorted(nodes):
                root, parity = self._root(nodes[letter])
                first, first_parity = firsts.setdefault(root, (len(found), parity))
                found.append((qubit, letter, first, parity ^ first_parity))
        return found

    def _root(self, start: int) -> tuple[int, bool]:
        node, parity = start, False
        while node in self._parents:
            node, step = self._parents[node]
            parity ^= step
        if node != start:
            self._parents[start] = node, parity
        return node, parity


@cache
def _turned(basis: Basis, gate: str) -> Basis:
    undone = stim.gate_data(gate).tableau.inverse()

    def axis(image: stim.PauliString) -> Axis:
        letter, negated = basis[LETTERS["_XYZ"[image[0]]]]
        return letter, negated ^ (image.sign == -1)

    return basis[0], axis(undone.x_output(0)), axis(undone.z_output(0)), axis(undone.y_output(0))
