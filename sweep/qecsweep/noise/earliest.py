"""Putting each operation of a stretch without TICKs in the earliest moment that is open to it.

Invariant: each qubit's instructions keep their order, and so do all that make or read records. The stretch
therefore does what it did.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from qecsweep.noise.add_noise import Group, Qubits, is_marked, is_operation, qubits_of
from qecsweep.noise.joint_measurement import Factors, JointMeasurement
from qecsweep_kernels.circuit.gates import GATES, Gate, Kind, Takes
from qecsweep_kernels.circuit.model import Instruction, Product, Record
from qecsweep_kernels.circuit.targets import groups


class _Piece(NamedTuple):
    """An instruction on one group of its targets."""

    position: int  # of the instruction in the stretch
    instruction: Instruction
    targets: Group
    qubits: Qubits  # with the one that a controlled Pauli acts on
    takes_time: bool
    measured: Factors  # empty for anything but a measurement that takes time
    keeps_order_of_records: bool
    waits_for_all: bool  # so that EXP_VAL sees the idling before it, and a chain of E stays whole


def timed_sites(instruction: Instruction) -> list[Qubits]:
    return _sites(instruction) if _takes_time(instruction) else []


def earliest_moments(instructions: list[Instruction]) -> list[list[Instruction]]:
    """Noiseless operations at either end get a moment of their own, as their qubits would not idle."""
    timed = [at for at, instruction in enumerate(instructions) if timed_sites(instruction)]
    end = next((at for at in range(timed[-1] + 1, len(instructions)) if _sites(instructions[at])), None)
    pieces = [*_pieces(instructions[:end])]
    # A line is usually meant as one layer, so it is cut up only if that saves a moment.
    by_line, by_gate = (_placed(_units(pieces, keeps_lines)) for keeps_lines in (True, False))
    before, *moments = map(_joined, by_gate if len(by_gate) < len(by_line) else by_line)
    if any(map(_sites, before)):
        moments.insert(0, [])
    moments[0][:0] = before
    return moments if end is None else [*moments, instructions[end:]]


def _placed(units: Iterator[list[_Piece]]) -> list[list[_Piece]]:
    """The pieces of each moment, after those that come before any operation that takes time."""
    moments: list[list[_Piece]] = [[]]
    latest: dict[int, int] = defaultdict(int)  # by qubit, the moment of its last instruction
    latest_record = 0
    for unit in units:
        at = max((latest[qubit] + piece.takes_time for piece in unit for qubit in piece.qubits), default=0)
        if any(piece.waits_for_all for piece in unit):
            at = max(at, len(moments) - 1)
        if any(piece.keeps_order_of_records for piece in unit):
            at = latest_record = max(at, latest_record)
        latest.update((qubit, at) for piece in unit for qubit in piece.qubits)
        if at == len(moments):
            moments.append([])
        moments[at] += unit
    return moments


def _units(pieces: list[_Piece], keeps_lines: bool) -> Iterator[list[_Piece]]:
    """What shares a moment: a gate or a line of them, or measurements in a row that can be made at once."""
    unit: list[_Piece] = []
    used: set[int] = set()
    joint: JointMeasurement | None = None
    for piece in pieces:
        product = piece.measured
        if joint:
            joins = joint.add(product) if product else not is_operation(piece.instruction)
        else:
            is_same_line = bool(unit) and unit[0].position == piece.position
            joins = keeps_lines and is_same_line and piece.takes_time and used.isdisjoint(piece.qubits)
        if not joins:
            yield unit
            unit, used, joint = [], set(), JointMeasurement() if product else None
            if joint:
                joint.add(product)
        unit.append(piece)
        used.update(piece.qubits)
    yield unit


def _pieces(instructions: list[Instruction]) -> Iterator[_Piece]:
    for position, instruction in enumerate(instructions):
        gate, is_timed = GATES[instruction.name], _takes_time(instruction)
        is_annotation = gate.kind is Kind.ANNOTATION
        is_whole = is_annotation or not instruction.targets
        for targets in [instruction.targets] if is_whole else groups(instruction.targets, gate.arity):
            site, kinds = qubits_of(targets), set(map(type, targets))
            qubits = site or tuple(qubit for target in targets for qubit in qubits_of((target,)))
            yield _Piece(
                position,
                instruction,
                targets,
                qubits=() if gate.takes is Takes.BITS else qubits,
                takes_time=is_timed and bool(site),
                measured=_factors(gate, targets) if is_timed and site and gate.appends_records else (),
                keeps_order_of_records=gate.appends_records or is_annotation or Record in kinds,
                waits_for_all=Product in kinds and not is_operation(instruction),
            )


def _factors(gate: Gate, targets: Group) -> Factors:
    if isinstance(product := targets[0], Product):
        return product.factors
    return tuple((qubit, gate.basis) for qubit in sorted(qubits_of(targets)))


def _joined(pieces: list[_Piece]) -> list[Instruction]:
    runs = ([*run] for _, run in groupby(pieces, attrgetter("position")))
    return [
        replace(run[0].instruction, targets=tuple(t for each in run for t in each.targets)) for run in runs
    ]


def _takes_time(instruction: Instruction) -> bool:
    return is_operation(instruction) and not is_marked(instruction)


def _sites(instruction: Instruction) -> list[Qubits]:
    if not is_operation(instruction):
        return []
    return [*filter(None, map(qubits_of, groups(instruction.targets, GATES[instruction.name].arity)))]
