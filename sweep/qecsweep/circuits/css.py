"""A memory experiment on any CSS code, with an ancilla for each check."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from qecsweep.circuits.layers import MEASURE, RESET, checked_rounds, layer_lines, parity, repeated
from qecsweep.inputs.check_matrices import read_checks
from qecsweep.inputs.files import in_folder
from qecsweep.inputs.values import text
from qecsweep_kernels.errors import InputError, located

Checks = Sequence[Sequence[int]]  # the data qubits of each
Steps = list[list[tuple[int, int]]]  # for each layer, the pairs of a check and a data qubit


@dataclass(frozen=True, slots=True)
class Schedule:
    """A round's Z checks start in its first layer, and its X checks in layer `x_start`."""

    x: Steps
    z: Steps
    x_start: int


def css_memory(basis: str, folder: Path, hx: str, hz: str, rounds: int) -> str:
    """From two files of parity checks."""
    with located("hx"):
        qubits, x_checks = read_checks(in_folder(text(hx), folder), "hx")
    with located("hz"):
        z_qubits, z_checks = read_checks(in_folder(text(hz), folder), "hz")
    if qubits != z_qubits:
        raise InputError(f"hx has {qubits} columns and hz has {z_qubits}. Each needs one for every qubit.")
    z_masks = [_mask(check) for check in z_checks]
    for x_row, x_mask in enumerate(map(_mask, x_checks)):
        for z_row in (row for row, z_mask in enumerate(z_masks) if (x_mask & z_mask).bit_count() % 2):
            raise InputError(
                f"Row {x_row} of hx and row {z_row} of hz, counted from 0, share an odd number of qubits. "
                "The checks of a CSS code commute."
            )
    return memory(
        basis, qubits, {"x": x_checks, "z": z_checks}, rounds, one_basis_at_a_time(x_checks, z_checks)
    )


def one_basis_at_a_time(x_checks: Checks, z_checks: Checks) -> Schedule:
    z_steps = _edge_colouring(z_checks) or [[]]
    return Schedule(_edge_colouring(x_checks) or [[]], z_steps, len(z_steps))


def memory(basis: str, qubits: int, checks: dict[str, Checks], rounds: int, schedule: Schedule) -> str:
    rounds, data, other = checked_rounds(rounds), range(qubits), "z" if basis == "x" else "x"
    logicals = _logicals(qubits, checks[other], checks[basis])
    if not logicals:
        raise InputError("The code has no logical qubit: its independent checks are as many as its qubits.")
    num_x, num_z = len(checks["x"]), len(checks["z"])
    ancillas = {"x": range(qubits, qubits + num_x), "z": range(qubits + num_x, qubits + num_x + num_z)}
    results = {"z": range(-num_x - num_z, -num_x), "x": range(-num_x, 0)}
    gates = [line for layer in _round(schedule, ancillas) for line in layer_lines(layer, data)]

    def detectors(kind: str, distances: Sequence[int]) -> list[str]:
        return [
            parity(f"DETECTOR({check}, {int(kind == 'z')}, 0)", [result - back for back in distances])
            for check, result in enumerate(results[kind])
        ]

    compared, shift = (0, num_x + num_z), "SHIFT_COORDS(0, 0, 1)"
    opening = {"R": [*ancillas["z"]], "RX": []}
    opening[RESET[basis]] += data
    lines = [*layer_lines(opening), *gates, *detectors(basis, [0]), shift]
    lines += repeated(rounds - 1, [*gates, *detectors("z", compared), *detectors("x", compared), shift])
    lines += layer_lines({MEASURE[basis]: data})
    for check, (result, support) in enumerate(zip(results[basis], checks[basis], strict=True)):
        head = f"DETECTOR({check}, {int(basis == 'z')}, 0)"
        lines.append(parity(head, [each - qubits for each in (result, *support)]))
    for index, logical in enumerate(logicals):
        lines.append(parity(f"OBSERVABLE_INCLUDE({index})", [q - qubits for q in data if logical >> q & 1]))
    return "\n".join([*lines, ""])


def _round(schedule: Schedule, ancillas: dict[str, range]) -> list[dict[str, list[int]]]:
    """The last layer resets the Z ancillas for the next round."""
    layers: list[dict[str, list[int]]] = [{"CX": []} for _ in range(schedule.x_start + len(schedule.x))]
    for layer, pairs in zip(layers, schedule.z, strict=False):
        layer["CX"] += [qubit for check, data in pairs for qubit in (data, ancillas["z"][check])]
    for layer, pairs in zip(layers[schedule.x_start :], schedule.x, strict=True):
        layer["CX"] += [qubit for check, data in pairs for qubit in (ancillas["x"][check], data)]
    layers[schedule.x_start - 1]["RX"] = [*ancillas["x"]]
    layers[len(schedule.z)]["M"] = [*ancillas["z"]]
    return [*layers, {"MX": [*ancillas["x"]], "R": [*ancillas["z"]]}]


def _edge_colouring(checks: Checks) -> Steps:
    """As few layers as the busiest check or qubit has gates, by König's alternating paths."""
    partners: dict[int, dict[int, int]] = defaultdict(dict)  # by layer; qubit q is the node ~q
    for check, support in enumerate(checks):
        for qubit in support:
            layer, spare = (
                next(at for at in count() if at not in partners[node]) for node in (check, ~qubit)
            )
            node, along, across = ~qubit, layer, spare
            while layer != spare:
                edges = partners[node]
                ahead, behind = edges.pop(along, None), edges.pop(across, None)
                if behind is not None:
                    edges[along] = behind
                if ahead is None:
                    break
                edges[across] = ahead
                node, along, across = ahead, across, along
            partners[check][layer], partners[~qubit][layer] = ~qubit, check
    steps: Steps = [[] for _ in range(max(map(len, partners.values()), default=0))]
    for check in range(len(checks)):
        for layer, node in partners[check].items():
            steps[layer].append((check, ~node))
    return steps


def _mask(support: Sequence[int]) -> int:
    return sum(1 << qubit for qubit in support)


def _logicals(qubits: int, commuting_with: Checks, stabilizers: Checks) -> list[int]:
    """Masks of qubits that are independent of each other and of the stabilizers."""
    known: dict[int, int] = {}
    for check in stabilizers:
        _add_to_span(known, _mask(check))
    return [vector for vector in _kernel(qubits, commuting_with) if _add_to_span(known, vector)]


def _kernel(qubits: int, checks: Checks) -> Iterator[int]:
    """Each qubit's column sits above its own bit, so a sum of columns that vanishes leaves their qubits."""
    columns = [1 << qubit for qubit in range(qubits)]
    for row, check in enumerate(checks):
        for qubit in check:
            columns[qubit] |= 1 << qubits + row
    span: dict[int, int] = {}
    return (rest for column in columns if not (rest := _add_to_span(span, column)) >> qubits)


def _add_to_span(span: dict[int, int], vector: int) -> int:
    """What is left of the vector outside the span, whose vectors are keyed by their highest bits."""
    while vector.bit_length() in span:
        vector ^= span[vector.bit_length()]
    if vector:
        span[vector.bit_length()] = vector
    return vector
