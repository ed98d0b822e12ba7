"""The honeycomb code of Hastings and Haah (2021) on a torus, in two-qubit measurements with no ancillas.

Faces are the sites of a triangular lattice in three colours, and qubits are its triangles. An edge has the
colour of neither face beside it, and is measured in that colour's Pauli. A face's value is the product of its
six edges, from two steps in a row.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from qecsweep.codes.layers import checked_rounds, layer_lines, parity, repeated
from qecsweep.inputs.values import whole_number
from qecsweep_kernels.circuit.limits import MAX_QUBITS
from qecsweep_kernels.errors import InputError, located

Face = tuple[int, int]
_PAULIS = "XYZ"


class _Lattice:
    def __init__(self, side: int) -> None:
        self.qubits = 2 * side * side
        self.edges: list[list[tuple[int, int]]] = [[], [], []]  # by colour
        self.around: dict[Face, list[list[int]]] = defaultdict(lambda: [[], [], []])  # edges, by colour
        self.paths: list[list[list[int]]] = [[[], [], []], [[], [], []]]  # two loops around the torus

        def qubit(i: int, j: int, is_upper: int) -> int:
            return 2 * (i % side * side + j % side) + is_upper

        for i, j in product(range(side), repeat=2):
            # The sides of the triangle (i, j), (i + 1, j), (i, j + 1), each with the triangle across it.
            sides = (
                (((i + 1, j), (i, j + 1)), (i, j), (j == 0, i == 0)),
                (((i, j), (i, j + 1)), (i - 1, j), (j == 0, False)),
                (((i, j), (i + 1, j)), (i, j - 1), (False, i == 0)),
            )
            for faces, across, on_paths in sides:
                colour = -sum(map(_colour, faces)) % 3
                lists = [self.around[a % side, b % side] for a, b in faces]
                for own in lists + [path for path, is_on in zip(self.paths, on_paths, strict=True) if is_on]:
                    own[colour].append(len(self.edges[colour]))
                self.edges[colour].append((qubit(i, j, 0), qubit(*across, 1)))

    def ends(self, edges: list[list[int]], colour: int) -> list[int]:
        return [qubit for edge in edges[colour] for qubit in self.edges[colour][edge]]

    def faces(self, colour: int) -> Iterator[tuple[str, list[list[int]]]]:
        return (
            (f"DETECTOR({i}, {j}, 0)", own)
            for (i, j), own in self.around.items()
            if _colour((i, j)) == colour
        )

    def results(self, edges: list[list[int]], step: int, back: int) -> list[int]:
        """Of these edges in a step, which is `back` results before the last."""
        return [edge - self.qubits // 2 - back for edge in edges[step % 3]]

    def step(self, step: int) -> Iterator[str]:
        """The reset in X is step 0: it sets the X edges and the X faces."""
        each, colour = self.qubits // 2, step % 3
        targets = " ".join(str(qubit) for edge in self.edges[colour] for qubit in edge)
        yield from (f"M{_PAULIS[colour] * 2}({{p}}) {targets}", f"DEPOLARIZE2({{p}}) {targets}")
        for index, path in enumerate(self.paths):
            yield parity(f"OBSERVABLE_INCLUDE({index})", self.results(path, step, 0))
        for head, own in self.faces((step + 1) % 3) if step == 2 or step > 3 else ():
            ages = (age for age in (0, 1, 3, 4) if age < step)
            yield parity(head, [r for age in ages for r in self.results(own, step - age, age * each)])
        yield from ("SHIFT_COORDS(0, 0, 1)", "TICK")

    def last_step(self, steps: int) -> Iterator[str]:
        """The observables are in X after an even number of rounds, and otherwise in Y."""
        count, each, colour = self.qubits, self.qubits // 2, steps % 2
        yield f"M{_PAULIS[colour]}({{p}}) {' '.join(map(str, range(count)))}"

        def compared(qubits: list[int], own: list[list[int]], ages: tuple[int, ...]) -> list[int]:
            known = (age for age in ages if age < steps)
            earlier = [r for age in known for r in self.results(own, steps - age, count + age * each)]
            return [qubit - count for qubit in qubits] + earlier

        for head, own in self.faces(colour):
            yield parity(head, compared(self.ends(own, 2), own, (0, 1) if colour else (1, 2)))
        if colour:  # the qubits' results give the Y edges, and those the Z faces
            yield from (
                parity(head, compared(self.ends(own, 1), own, (0, 2, 3))) for head, own in self.faces(2)
            )
        else:
            for index, edge in enumerate(self.edges[0]):
                yield parity("DETECTOR", compared([*edge], [[index]], (0,)))
        for index, path in enumerate(self.paths):
            yield parity(f"OBSERVABLE_INCLUDE({index})", compared(self.ends(path, 1 - colour), path, ()))


def _colour(face: Face) -> int:
    return (face[0] - face[1]) % 3


def honeycomb_memory(d: int, rounds: int | None = None) -> str:
    with located("d"):
        if (d := whole_number(d, 2, math.isqrt(2 * MAX_QUBITS // 9))) % 2:
            raise InputError(f"The honeycomb code on this torus has an even distance, not {d}.")
    rounds, code = checked_rounds(d if rounds is None else rounds), _Lattice(3 * d // 2)
    lines = [*layer_lines({"RX": range(code.qubits)})]
    lines += (line for step in range(1, 1 + 3 * min(rounds, 2)) for line in code.step(step))
    lines += repeated(max(rounds - 2, 0), (line for step in (7, 8, 9) for line in code.step(step)))
    return "\n".join([*lines, *code.last_step(3 * rounds), ""])
