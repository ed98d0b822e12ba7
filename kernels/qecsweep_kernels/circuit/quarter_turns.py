"""Each of Stim's Clifford gates as the fewest rotations by a quarter turn, and then a Pauli."""

from collections import deque
from collections.abc import Sequence
from functools import cache
from itertools import product

import stim

from qecsweep_kernels.circuit.model import Product


@cache
def quarter_turns(name: str) -> tuple[tuple[str, ...], str]:
    """The axes in order, and the Pauli. Each has a letter or '_' for each of the gate's qubits."""
    gate = stim.gate_data(name).tableau
    words = ["".join(letters) for letters in product("_XYZ", repeat=len(gate))][1:]
    turns = {word: _turn(word) for word in words}
    waiting = deque[tuple[tuple[str, ...], stim.Tableau]]([((), stim.Tableau(len(gate)))])
    seen: set[str] = set()
    while True:
        axes, done = waiting.popleft()
        if (key := _unsigned(done)) == _unsigned(gate):
            return axes, str(done.inverse().then(gate).to_pauli_string())[1:]
        if key not in seen:
            seen.add(key)
            waiting += (((*axes, word), done.then(turn)) for word, turn in turns.items())


def on_qubits(word: str, qubits: Sequence[int]) -> Product:
    return Product(
        tuple(sorted((q, letter) for q, letter in zip(qubits, word, strict=True) if letter != "_"))
    )


def _turn(word: str) -> stim.Tableau:
    return stim.Circuit(f"I {len(word) - 1}\nSPP {on_qubits(word, range(len(word)))}").to_tableau()


def _unsigned(tableau: stim.Tableau) -> str:
    images = (image(qubit) for qubit in range(len(tableau)) for image in (tableau.x_output, tableau.z_output))
    return "".join(str(image)[1:] for image in images)
