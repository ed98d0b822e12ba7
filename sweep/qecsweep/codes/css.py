"""A memory experiment on any CSS code, with an ancilla for each check."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, product
from pathlib import Path

import numpy as np

from qecsweep.codes.check_matrices import Matrix, read_checks
from qecsweep.codes.layers import MEASURE, RESET, checked_rounds, layer_lines, parity, repeated
from qecsweep.inputs.files import in_folder
from qecsweep.inputs.values import text
from qecsweep_kernels.circuit.limits import MAX_DENSE_QUBITS, MAX_UNROLLED_SIZE
from qecsweep_kernels.circuit.long_loop import SAMPLE_PASSES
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
        x_readings = read_checks(in_folder(text(hx), folder), "hx")
    with located("hz"):
        z_readings = read_checks(in_folder(text(hz), folder), "hz")
    matrices = _the_code([*product(x_readings, z_readings)])
    _check_size(matrices, checked_rounds(rounds))
    x_checks, z_checks = map(_supports, matrices)
    schedule = one_basis_at_a_time(x_checks, z_checks)
    return memory(basis, matrices[0].shape[1], {"x": x_checks, "z": z_checks}, rounds, schedule)


def _the_code(readings: list[tuple[Matrix, Matrix]]) -> tuple[Matrix, Matrix]:
    """The one reading of the files that is a code. If none is, the likeliest says what is wrong."""
    faults = [_fault(*reading) for reading in readings]
    if all(faults):
        raise InputError(faults[0])
    codes = [reading for reading, fault in zip(readings, faults, strict=True) if not fault]
    if len(codes) > 1:
        codes = [(x, z) for x, z in codes if _logicals(x.shape[1], _supports(x), _supports(z))] or codes[:1]
    if any(_supports(a) != _supports(b) for code in codes[1:] for a, b in zip(code, codes[0], strict=True)):
        raise InputError(
            "These matrices are a code whether an alist starts with its rows or with its columns, and "
            "programs write both. Save them as .npy, .mtx or plain text."
        )
    return codes[0]


def _fault(hx: Matrix, hz: Matrix) -> str:
    if hx.shape[1] != hz.shape[1]:
        return f"hx has {hx.shape[1]} columns and hz has {hz.shape[1]}. Each needs one for every qubit."
    shared = (hx @ hz.T).tocoo()
    for entry in np.flatnonzero(shared.data % 2):
        return (
            f"Row {shared.row[entry]} of hx and row {shared.col[entry]} of hz, counted from 0, share an odd "
            "number of qubits. The checks of a CSS code commute."
        )
    return ""


def _check_size(matrices: tuple[Matrix, Matrix], rounds: int) -> None:
    """Here rather than by the parser, which would come after the whole circuit is written."""
    qubits, checks = matrices[0].shape[1], sum(matrix.shape[0] for matrix in matrices)
    if qubits + checks > MAX_DENSE_QUBITS:
        raise InputError(
            f"The code has {qubits:,} qubits and {checks:,} checks, each with an ancilla. Together they pass "
            f"the limit of {MAX_DENSE_QUBITS:,} qubits. Use a smaller code."
        )
    depth = sum(max(matrix.sum(axis=axis).max(initial=0) for axis in (0, 1)) for matrix in matrices)
    if int(depth) * qubits * min(rounds, SAMPLE_PASSES) > MAX_UNROLLED_SIZE:
        raise InputError(
            f"With {depth:,} layers in a round, the circuit passes the limit of {MAX_UNROLLED_SIZE:,} "
            "instructions and targets. Use fewer rounds, or lighter checks."
        )


def _supports(matrix: Matrix) -> Checks:
    return list(matrix.tolil().rows)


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
        lines.append(parity(f"OBSERVABLE_INCLUDE({index})", [q - qubits for q in _support(logical)]))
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


def _support(mask: int) -> list[int]:
    return [one.start() for one in re.finditer("1", f"{mask:b}"[::-1])]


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
