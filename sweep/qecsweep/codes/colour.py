"""The triangular colour code in the superdense circuit of Gidney and Jones (2023).

A face has two ancillas in a Bell pair, each joined to half of its qubits, and their Bell measurement gives
both of its checks. A result of -1 for the Z check leaves X on half of the face, which later parities include.
"""

from collections.abc import Iterator

from qecsweep.codes.layers import (
    MAX_DISTANCE,
    MEASURE,
    RESET,
    Layer,
    checked_rounds,
    layer_lines,
    parity,
    repeated,
)
from qecsweep.inputs.values import whole_number
from qecsweep_kernels.errors import InputError, located

# For each layer of gates, the steps from a face to the qubits of its left and its right ancilla.
_STEPS = (((-1, -1), (-1, 0)), ((0, -1), (0, 1)), ((1, 0), (1, 1)))


class _Triangle:
    """Site (row, column) of a triangular lattice, with column <= row, is a face or a qubit."""

    def __init__(self, d: int) -> None:
        last = 3 * (d - 1) // 2
        sites = [(row, column) for row in range(last + 1) for column in range(row + 1)]
        self.faces = [site for site in sites if sum(site) % 3 == 1]
        self.data = {site: index for index, site in enumerate(s for s in sites if sum(s) % 3 != 1)}
        self.logical = {qubit for (row, _), qubit in self.data.items() if row == last}
        self.lefts = range(len(self.data), len(self.data) + 2 * len(self.faces), 2)
        self.rights = range(self.lefts.start + 1, self.lefts.stop, 2)
        # For each layer, a data qubit's ancilla.
        self.partners = [
            {
                self.data[row + down, column + right]: left + side
                for left, (row, column) in zip(self.lefts, self.faces, strict=True)
                for side, (down, right) in enumerate(steps)
                if (row + down, column + right) in self.data
            }
            for steps in _STEPS
        ]
        self.supports: list[set[int]] = [set() for _ in self.faces]
        for partners in self.partners:
            for qubit, ancilla in partners.items():
                self.supports[(ancilla - self.lefts.start) // 2].add(qubit)

    def split_faces(self, support: set[int]) -> set[int]:
        """Those whose left half has an odd number of these qubits."""
        faces: set[int] = set()
        for partners in self.partners:
            faces ^= {self.lefts.index(partners[q]) for q in support if partners.get(q, -1) in self.lefts}
        return faces

    def round(self) -> Iterator[Layer]:
        """After the ancillas' reset."""
        pairs = {"CX": range(self.lefts.start, self.lefts.stop)}
        yield pairs
        for direction in (1, -1):
            for partners in self.partners:
                yield {"CX": [qubit for pair in partners.items() for qubit in pair[::direction]]}
        yield pairs


def superdense_memory(basis: str, d: int, rounds: int | None = None) -> str:
    with located("d"):
        if (d := whole_number(d, 3, MAX_DISTANCE)) % 2 == 0:
            raise InputError(f"A triangular colour code has an odd distance, not {d}.")
    rounds, code = checked_rounds(d if rounds is None else rounds), _Triangle(d)
    faces, data = len(code.faces), range(len(code.data))
    reset: Layer = {"RX": code.lefts, "R": code.rights}
    gates = [line for layer in code.round() for line in layer_lines(layer, range(code.lefts.stop))]
    gates += layer_lines({"MX": code.lefts, "M": code.rights}, data)
    first = {"x": -2 * faces, "z": -faces}  # of a round's results

    def detector(kind: str, face: int, now: list[int], back: int | None) -> str:
        """`back` results have come since the round that it is compared with."""
        earlier = {face} ^ (code.split_faces(code.supports[face]) if kind == "z" else set())
        (row, column), before = (
            code.faces[face],
            [] if back is None else [first[kind] + f - back for f in earlier],
        )
        return parity(f"DETECTOR({2 * column - row}, {row}, 0, {row % 3 + 3 * (kind == 'z')})", now + before)

    def closing(kinds: str, back: int | None) -> list[str]:
        lines = [detector(kind, face, [first[kind] + face], back) for kind in kinds for face in range(faces)]
        if basis == "z":
            lines.append(parity("OBSERVABLE_INCLUDE(0)", [f - faces for f in code.split_faces(code.logical)]))
        return [*lines, "SHIFT_COORDS(0, 0, 1)"]

    lines = [
        *layer_lines({**reset, RESET[basis]: [*reset[RESET[basis]], *data]}),
        *gates,
        *closing(basis, None),
    ]
    lines += repeated(rounds - 1, [*layer_lines(reset, data), *gates, *closing("xz", 2 * faces)])
    lines += layer_lines({MEASURE[basis]: data})
    for face, support in enumerate(code.supports):
        lines.append(detector(basis, face, [qubit - len(data) for qubit in support], len(data)))
    return "\n".join([*lines, parity("OBSERVABLE_INCLUDE(0)", [q - len(data) for q in code.logical]), ""])
