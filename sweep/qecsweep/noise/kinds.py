"""What kind of noise each instruction is on each of its targets: by its tag, or by what it stands beside."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from qecsweep.noise.add_noise import qubits_of
from qecsweep.noise.crosstalk import CROSSTALK
from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG, DAMPING, GATES, Kind, Takes
from qecsweep_kernels.circuit.model import Circuit, Instruction, rewritten, written
from qecsweep_kernels.circuit.scaling import scale_noise
from qecsweep_kernels.circuit.targets import groups

MEASUREMENT, RESET, IDLING, UNTAGGED = "measurement", "reset", "idling", "untagged"
_FLIPS = ("X_ERROR", "Y_ERROR", "Z_ERROR")
_LEAKS = ("LEAKAGE", "LOSS")
_MEASURING = (Kind.MEASURE, Kind.MEASURE_RESET)


def noise_kinds(circuit: Circuit) -> list[list[str]]:
    """For each written instruction, the kind of the noise on each group of its targets."""
    kinds: list[list[str]] = []
    last: dict[int, str] = {}  # by qubit: the kind of its latest operation in this layer
    flips: dict[int, tuple[list[str], int]] = {}  # by qubit: the flip that was the last thing to happen to it
    for instruction in written(circuit):
        gate, own = GATES[instruction.name], _own_kind(instruction)
        kinds.append(found := [])
        if instruction.name == "TICK":
            last, flips = {}, {}
        for group in () if gate.kind is Kind.ANNOTATION else groups(instruction.targets, gate.arity):
            qubits = [] if gate.takes is Takes.BITS else qubits_of(group)
            found.append(own or next((last[qubit] for qubit in qubits if qubit in last), IDLING))
            for qubit in qubits:
                if (flip := flips.pop(qubit, None)) and gate.kind in _MEASURING:
                    flip[0][flip[1]] = MEASUREMENT
                if gate.kind is not Kind.NOISE and not _is_coherent(instruction):
                    last[qubit] = _operation(gate.kind, len(qubits))
                elif instruction.name in _FLIPS and not own:
                    flips[qubit] = found, len(found) - 1
    return kinds


def kinds_in(circuit: Circuit) -> list[str]:
    pairs = zip(written(circuit), noise_kinds(circuit), strict=True)
    return list(
        dict.fromkeys(kind for instruction, kinds in pairs if _is_noise(instruction) for kind in kinds)
    )


def scale_kind(circuit: Circuit, kind: str, factor: float) -> Circuit:
    """A rotation's angle takes the root of the factor, as a small one flips with its square."""
    kinds = iter(noise_kinds(circuit))

    def scaled(instruction: Instruction) -> Iterator[Instruction]:
        own, gate = next(kinds), GATES[instruction.name]
        if kind not in own or not _is_noise(instruction):
            yield instruction
        elif not gate.args_are_probabilities:
            yield replace(instruction, args=tuple(angle * factor**0.5 for angle in instruction.args))
        else:
            pairs = zip(own, groups(instruction.targets, gate.arity), strict=True)
            for is_chosen, run in groupby(pairs, lambda pair: pair[0] == kind):
                part = replace(instruction, targets=tuple(target for _, group in run for target in group))
                yield from written(scale_noise((part,), factor if is_chosen else 1))

    return rewritten(circuit, scaled)


def _is_noise(instruction: Instruction) -> bool:
    acts = GATES[instruction.name].args_are_probabilities or _is_coherent(instruction)
    return acts and any(instruction.args) and instruction.name != "RELAX"


def _is_coherent(instruction: Instruction) -> bool:
    return instruction.tag == COHERENT_NOISE_TAG and GATES[instruction.name].kind is Kind.NON_CLIFFORD


def _own_kind(instruction: Instruction) -> str:
    gate = GATES[instruction.name]
    if _is_coherent(instruction):
        return CROSSTALK if gate.name == "CROSSTALK" else "rotations"
    if instruction.tag:
        return instruction.tag
    if gate.takes is Takes.BITS:  # the errors of a .dem, which belong to no operation
        return UNTAGGED
    if gate.kind in _MEASURING or gate.takes is Takes.RECORDS or gate.name.startswith("HERALD_"):
        return MEASUREMENT
    if gate.takes is Takes.PAULIS:
        return "correlated"
    if gate.name in DAMPING:
        return "relaxation"
    return "leakage" if gate.name in _LEAKS else "erasure" if gate.heralded else ""


def _operation(kind: Kind, qubits: int) -> str:
    if kind in (Kind.RESET, Kind.MEASURE_RESET):
        return RESET
    return MEASUREMENT if kind is Kind.MEASURE else f"{qubits}-qubit gates"
