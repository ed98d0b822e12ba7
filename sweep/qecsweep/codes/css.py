"""A memory experiment on any CSS code, with an ancilla for each check."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count, product
from pathlib import Path

import numpy as np

from qecsweep.codes.check_matrices import Matrix, read_checks
from qecsweep.codes.hooks import Sector
from qecsweep.codes.layers import MEASURE, RESET, checked_rounds, layer_lines, parity, repeated
from qecsweep.codes.schedules import Chooser, descents_for
from qecsweep.inputs.files import in_folder
from qecsweep.inputs.values import text
from qecsweep_kernels.circuit.limits import MAX_DENSE_QUBITS, MAX_UNROLLED_SIZE
from qecsweep_kernels.circuit.long_loop import SAMPLE_PASSES
from qecsweep_kernels.errors import InputError, located

Checks = Sequence[Sequence[int]]  # the data qubits of each
Steps = list[list[tuple[int, int]]]  # for each layer, the pairs of a check and a data qubit

_NO_LOGICALS = "The code has no logical qubit: its independent checks are as many as its qubits."


@dataclass(frozen=True, slots=True)
class Schedule:
    """A round's Z checks start in its first layer, and its X checks in layer `x_start`."""

    x: Steps
    z: Steps
    x_start: int


class CssCode:
    """What it finds takes a search, so `code_of` keeps it for both bases and any number of rounds."""

    def __init__(self, qubits: int, x_checks: Checks, z_checks: Checks) -> None:
        self.qubits, self.checks = qubits, {"x": x_checks, "z": z_checks}

    @cached_property
    def parameters(self) -> tuple[int, int, int]:
        """n, k and d. Unless the code is matchable, d is the least weight that a search has found."""
        distances = [sector.distance(descents_for(self.qubits)) for sector in self._sectors.values()]
        return self.qubits, len(_logicals(self.qubits, *self.checks.values())), min(distances)

    @cached_property
    def schedule(self) -> tuple[Schedule, int]:
        """With the distance that its hooks leave."""
        plain, d = one_basis_at_a_time(*self.checks.values()), self.parameters[2]
        gates = [
            (kind, check, q) for kind in "xz" for check, own in enumerate(self.checks[kind]) for q in own
        ]
        if len({kind for kind, _, _ in gates}) < 2:  # a classical code has distance 1 in its other basis
            return plain, d
        layer_of = {
            (kind, *pair): layer
            for kind, steps, start in (("x", plain.x, plain.x_start), ("z", plain.z, 0))
            for layer, pairs in enumerate(steps, start)
            for pair in pairs
        }
        windows = range(plain.x_start, plain.x_start + len(plain.x)), range(len(plain.z))
        chooser = Chooser(self.qubits, self.checks, self._sectors, d)
        timing = chooser.best(np.array([layer_of[gate] for gate in gates]), *windows)
        steps_of: dict[str, Steps] = {"x": [[] for _ in timing.x_layers], "z": [[] for _ in timing.z_layers]}
        for (kind, check, qubit), layer in zip(gates, timing.layers.tolist(), strict=True):
            steps_of[kind][layer - timing.x_layers.start * (kind == "x")].append((check, qubit))
        return Schedule(steps_of["x"], steps_of["z"], timing.x_layers.start), timing.distances[0]

    @cached_property
    def _sectors(self) -> dict[str, Sector]:
        sectors = {}
        for own, other in ("xz", "zx"):
            if not (logicals := _logicals(self.qubits, self.checks[own], self.checks[other])):
                raise InputError(_NO_LOGICALS)
            sectors[own] = Sector(self.qubits, self.checks[other], [*map(_support, logicals)])
        return sectors


def code_of(qubits: int, x_checks: Checks, z_checks: Checks) -> CssCode:
    return _known_code(qubits, *(tuple(map(tuple, checks)) for checks in (x_checks, z_checks)))


_known_code = lru_cache(maxsize=256)(CssCode)


def css_code(hx: Matrix, hz: Matrix, rounds: int | None) -> CssCode:
    _check_size((hx, hz), 1 if rounds is None else checked_rounds(rounds))
    return code_of(hx.shape[1], _supports(hx), _supports(hz))


def scheduled_memory(basis: str, code: CssCode, rounds: int | None) -> str:
    (schedule, left), (n, k, d) = code.schedule, code.parameters
    if left < d:
        warnings.warn(
            f"No schedule was found that keeps the distance of the [[{n},{k},{d}]] code: hook errors may cut "
            f"it to {left}. `qecsweep distance` gives that of a circuit.",
            stacklevel=1,
        )
    return memory(basis, code.qubits, code.checks, d if rounds is None else rounds, schedule)


def css_memory(basis: str, folder: Path, hx: str, hz: str, rounds: int | None = None) -> str:
    return scheduled_memory(basis, code_in_files(folder, hx, hz, rounds), rounds)


def code_in_files(folder: Path, hx: str, hz: str, rounds: int | None = None) -> CssCode:
    with located("hx"):
        x_readings = read_checks(in_folder(text(hx), folder), "hx")
    with located("hz"):
        z_readings = read_checks(in_folder(text(hz), folder), "hz")
    return css_code(*_the_code([*product(x_readings, z_readings)]), rounds)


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
        raise InputError(_NO_LOGICALS)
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
    opening = {"R": [*ancillas["z"]], "RX": [] if schedule.x_start else [*ancillas["x"]]}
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
    if not schedule.x_start:  # both bases end together, and then all ancillas are reset
        x, z = [*ancillas["x"]], [*ancillas["z"]]
        return [*layers, {"M": z, "MX": x}, {"R": z, "RX": x}]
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
