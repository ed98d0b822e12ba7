"""The rotated surface code in the gates of a superconducting device: H, CZ, and M and R in the Z basis.

Data qubits sit at whole coordinates from 0 to d - 1, and each ancilla in the middle of its check. A data
qubit is turned by H while it meets the ancillas of X checks.
"""

import math
from collections.abc import Iterator
from itertools import product

from qecsweep.codes.layers import Layer, checked_rounds, layer_lines, parity, repeated
from qecsweep.inputs.values import whole_number
from qecsweep_kernels.circuit.limits import MAX_QUBITS
from qecsweep_kernels.errors import located

# From a check's lowest corner to its data qubit in each layer. A fault halfway spreads across the logical
# operator of its kind, and so costs no distance.
_CORNERS = {"x": ((1, 0), (0, 0), (1, 1), (0, 1)), "z": ((1, 0), (1, 1), (0, 0), (0, 1))}


class _Patch:
    def __init__(self, d: int) -> None:
        self.data = {site: qubit for qubit, site in enumerate(product(range(d), repeat=2))}
        corners = ((x, y, "zx"[(x + y) % 2]) for x, y in product(range(-1, d), repeat=2))
        self.checks = [(x, y, kind) for x, y, kind in corners if 0 <= (x if kind == "x" else y) < d - 1]
        self.ancillas = range(d * d, 2 * d * d - 1)
        # For each check, its data qubit in each layer.
        self.partners = [
            [self.data.get((x + right, y + up)) for right, up in _CORNERS[kind]] for x, y, kind in self.checks
        ]

    def gates(self, basis: str) -> Iterator[Layer]:
        """Between rounds, the data's Z basis is that of the memory."""
        turned = [qubit for (x, y), qubit in self.data.items() if "zx"[(x + y) % 2] == basis]
        outer, inner = {"H": [*turned, *self.ancillas]}, {"H": [*self.data.values()]}
        first, second, third, fourth = map(self._pairs, range(4))
        yield from (outer, first, inner, second, third, inner, fourth, outer)

    def _pairs(self, step: int) -> Layer:
        pairs = ((own[step], ancilla) for own, ancilla in zip(self.partners, self.ancillas, strict=True))
        return {"CZ": [qubit for data, ancilla in pairs if data is not None for qubit in (data, ancilla)]}


def cz_memory(basis: str, d: int, rounds: int | None = None) -> str:
    with located("d"):
        d = whole_number(d, 2, math.isqrt(MAX_QUBITS // 2))
    rounds, code = checked_rounds(d if rounds is None else rounds), _Patch(d)
    checks, qubits = len(code.checks), range(code.ancillas.stop)
    gates = [line for layer in code.gates(basis) for line in layer_lines(layer, qubits)]

    def one_round(is_first: bool, is_last: bool) -> Iterator[str]:
        """The data are reset with the first round's ancillas, and measured after the last round's."""
        measured = [*code.ancillas, *(code.data.values() if is_last else ())]
        yield from layer_lines({"R": qubits if is_first else code.ancillas}, qubits)
        yield from gates
        yield from layer_lines({"M": measured}, qubits)
        for result, (x, y, kind) in enumerate(code.checks, start=-len(measured)):
            if kind == basis or not is_first:
                results = [result] if is_first else [result, result - checks]
                yield parity(f"DETECTOR({x + 0.5}, {y + 0.5}, 0)", results)
        yield "SHIFT_COORDS(0, 0, 1)"

    lines = [f"QUBIT_COORDS({x}, {y}) {qubit}" for (x, y), qubit in code.data.items()]
    lines += (f"QUBIT_COORDS({x + 0.5}, {y + 0.5}) {q}" for q, (x, y, _) in enumerate(code.checks, d * d))
    lines += one_round(is_first=True, is_last=rounds == 1)
    if rounds > 1:
        lines += repeated(rounds - 2, one_round(is_first=False, is_last=False))
        lines += one_round(is_first=False, is_last=True)
    for check, (x, y, kind) in enumerate(code.checks):
        if kind == basis:
            results = [qubit - d * d for qubit in code.partners[check] if qubit is not None]
            lines.append(parity(f"DETECTOR({x + 0.5}, {y + 0.5}, 0)", [check - len(qubits), *results]))
    logical = [code.data[(0, along) if basis == "x" else (along, 0)] - d * d for along in range(d)]
    return "\n".join([*lines, parity("OBSERVABLE_INCLUDE(0)", logical), ""])


def xzzx_memory(basis: str, d: int, rounds: int | None = None) -> str:
    """The same patch with X and Z exchanged on every other data qubit (Bonilla Ataides et al., 2021)."""
    with located("d"):
        d = whole_number(d, 2, math.isqrt(MAX_QUBITS // 2))
    rounds, code = checked_rounds(d if rounds is None else rounds), _Patch(d)
    checks, data = len(code.checks), range(d * d)

    def pauli(kind: str, qubit: int) -> str:
        return "xz"[(kind == "z") ^ sum(divmod(qubit, d)) % 2]

    gates: list[str] = []
    for step in range(4):
        layer: dict[str, list[int]] = {"CX": [], "CZ": []}
        for (_, _, kind), own, ancilla in zip(code.checks, code.partners, code.ancillas, strict=True):
            if (qubit := own[step]) is not None:
                layer[f"C{pauli(kind, qubit).upper()}"] += [ancilla, qubit]
        gates += layer_lines(layer, data)
    gates += layer_lines({"MX": code.ancillas}, data)

    def detectors(kinds: str, backs: tuple[int, ...]) -> Iterator[str]:
        for result, (x, y, kind) in enumerate(code.checks, start=-checks):
            if kind in kinds:
                yield parity(f"DETECTOR({x + 0.5}, {y + 0.5}, 0)", [result - back for back in backs])
        yield "SHIFT_COORDS(0, 0, 1)"

    in_x, in_z = ([qubit for qubit in data if pauli(basis, qubit) == own] for own in "xz")
    lines = [*layer_lines({"RX": [*in_x, *code.ancillas], "R": in_z}), *gates, *detectors(basis, (0,))]
    later = [*layer_lines({"RX": code.ancillas}, data), *gates, *detectors("xz", (0, checks))]
    lines += [*repeated(rounds - 1, later), *layer_lines({"MX": in_x, "M": in_z})]
    result_of = {qubit: result for result, qubit in enumerate([*in_x, *in_z], start=-d * d)}
    for check, (x, y, kind) in enumerate(code.checks):
        if kind == basis:
            results = [result_of[qubit] for qubit in code.partners[check] if qubit is not None]
            lines.append(parity(f"DETECTOR({x + 0.5}, {y + 0.5}, 0)", [check - checks - d * d, *results]))
    logical = [result_of[code.data[(0, along) if basis == "x" else (along, 0)]] for along in range(d)]
    return "\n".join([*lines, parity("OBSERVABLE_INCLUDE(0)", logical), ""])
