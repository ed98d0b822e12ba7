"""What a circuit holds, found without compiling it."""

from dataclasses import dataclass
from itertools import islice, zip_longest

from qecsweep_kernels.circuit.gates import GATES, Kind, Takes
from qecsweep_kernels.circuit.limits import MAX_QUBITS
from qecsweep_kernels.circuit.model import Circuit, Instruction, Inverted, Product, Repeat, unrolled, written
from qecsweep_kernels.circuit.once import once_per_circuit
from qecsweep_kernels.errors import CircuitError

DETECTORS = ("DETECTOR", "DISCARD")
_APPEND_RECORDS = {gate.name for gate in GATES.values() if gate.appends_records}
_NAME_NO_QUBITS = {gate.name for gate in GATES.values() if gate.takes in (Takes.BITS, Takes.RECORDS)}
_ROTATIONS = {gate.name for gate in GATES.values() if gate.kind is Kind.NON_CLIFFORD}


@dataclass(frozen=True, slots=True)
class Contents:
    num_detectors: int
    num_observables: int
    num_measurements: int
    num_exp_vals: int
    discard_detectors: tuple[int, ...]
    qubits: tuple[int, ...]  # those that any instruction names, ascending
    num_heralds: int = 0  # of leaked or lost readouts: the last detectors, and only of a compiled program


def records_appended(instruction: Instruction) -> int:
    if instruction.name not in _APPEND_RECORDS:
        return 0
    gate = GATES[instruction.name]
    return len(instruction.targets) // (1 if gate.heralded else gate.arity)


def observes_pauli(instruction: Instruction) -> bool:
    return instruction.name == "OBSERVABLE_INCLUDE" and any(
        isinstance(t, Product) for t in instruction.targets
    )


def rotates(instruction: Instruction) -> bool:
    return instruction.name in _ROTATIONS and bool(instruction.targets)


@once_per_circuit
def contents_of(circuit: Circuit) -> Contents:
    detectors, measurements, exp_vals, discards = _count_outputs(circuit)
    observables = [int(i.args[0]) + 1 for i in written(circuit) if i.name == "OBSERVABLE_INCLUDE"]
    return Contents(
        num_detectors=detectors,
        num_observables=max(observables, default=0),
        num_measurements=measurements,
        num_exp_vals=exp_vals,
        discard_detectors=tuple(discards),
        qubits=_qubits(circuit),
    )


def exp_val_frames(circuit: Circuit) -> list[int | None]:
    """For each expectation value, the observable that it names as its frame."""
    frames: list[int | None] = []
    for item in circuit:
        if isinstance(item, Repeat):
            frames += exp_val_frames(item.body) * item.count
        elif item.name == "EXP_VAL":
            frames += [int(item.args[0]) if item.args else None] * len(item.targets)
    return frames


def detector_coordinates(circuit: Circuit) -> list[tuple[float, ...]]:
    """Each detector's coordinates, after SHIFT_COORDS."""
    coordinates: list[tuple[float, ...]] = []
    shift: list[float] = []
    for item in unrolled(circuit):
        if item.name == "SHIFT_COORDS":
            shift = list(map(sum, zip_longest(shift, item.args, fillvalue=0.0)))
        elif item.name in DETECTORS:
            coordinates.append(
                tuple(map(sum, zip_longest(item.args, shift[: len(item.args)], fillvalue=0.0)))
            )
    return coordinates


def output_line(circuit: Circuit, output: str) -> int | None:
    """Of an output such as D3 or L0. An observable's line is the last that adds to it."""
    index = int(output[1:])
    if output[0] == "L":
        lines = [i.line for i in written(circuit) if i.name == "OBSERVABLE_INCLUDE" and i.args[0] == index]
        return lines[-1] if lines else None
    return next(islice((i.line for i in unrolled(circuit) if i.name in DETECTORS), index, None), None)


def output_name(output: str) -> str:
    return f"{'observable' if output[0] == 'L' else 'detector'} {output[1:]}"


def _count_outputs(circuit: Circuit) -> tuple[int, int, int, list[int]]:
    detectors = measurements = exp_vals = 0
    discards: list[int] = []
    for item in circuit:
        if isinstance(item, Repeat):
            body_detectors, body_measurements, body_exp_vals, body_discards = _count_outputs(item.body)
            if body_discards:
                starts = range(detectors, detectors + item.count * body_detectors, body_detectors)
                discards += [start + index for start in starts for index in body_discards]
            detectors += item.count * body_detectors
            measurements += item.count * body_measurements
            exp_vals += item.count * body_exp_vals
            continue
        if item.name == "DISCARD":
            discards.append(detectors)
        detectors += item.name in DETECTORS
        measurements += records_appended(item)
        exp_vals += len(item.targets) if item.name == "EXP_VAL" else 0
    return detectors, measurements, exp_vals, discards


def _qubits(circuit: Circuit) -> tuple[int, ...]:
    qubits: set[int] = set()
    for instruction in written(circuit):
        if instruction.name in _NAME_NO_QUBITS or qubits.issuperset(instruction.targets):
            continue
        for target in set(instruction.targets):
            if isinstance(target, int):
                qubits.add(target)
            elif isinstance(target, Inverted):
                qubits.add(target.qubit)
            elif isinstance(target, Product):
                qubits.update(qubit for qubit, _ in target.factors)
        if len(qubits) > MAX_QUBITS:
            raise CircuitError(
                f"the circuit has used {len(qubits):,} qubits by here, but the limit is {MAX_QUBITS:,}. "
                "Reset and reuse qubits.",
                instruction.line,
            )
    return tuple(sorted(qubits))
