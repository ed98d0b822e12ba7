"""The distance of a circuit or an error model, with the places of its faults."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import stim

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.leakage import has_leakage
from qecsweep_kernels.circuit.model import Circuit, Instruction, Repeat, rewritten
from qecsweep_kernels.decoders.models.matrix import ErrorMatrix
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.twirl import clifford_proxy, renumbered
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.estimators.distance.search import Lightest, lightest_logical_error
from qecsweep_kernels.hardware.devices import Device

MOST_DETECTORS = 10**6
_UNMARKED = ("TICK", "ELSE_CORRELATED_ERROR")  # nothing may stand between the links of a chain


@dataclass(frozen=True, slots=True)
class Fault:
    line: int | None  # None in a model with loops
    repetition: tuple[int, ...]  # from 1, for each loop around the line
    instruction: str
    effect: str  # the Paulis that it applies, or the result that it flips
    flips: str  # such as D3 D7 L0


def lightest_of(
    source: Circuit | str,
    observables: Sequence[int] | None = None,
    effort: float = 1,
    seed: int = 0,
    device: Device = "cpu",
) -> Lightest | None:
    """`source` is a circuit or the text of a .dem. Only these `observables` count, if any are given."""
    if not isinstance(source, str) and has_leakage(source):
        raise InputError(
            "A distance counts Pauli faults, and this circuit has leakage or loss. Leave that out."
        )
    if not isinstance(source, str) and (count := contents_of(source).num_detectors) > MOST_DETECTORS:
        raise InputError(
            f"There are {count:,} detectors, and a search takes up to {MOST_DETECTORS:,}. Use fewer rounds."
        )
    model = ErrorModel(source, "whole")
    if not model.num_observables:
        raise InputError("There is no observable, so no fault can flip one. Add an OBSERVABLE_INCLUDE.")
    if model.is_noiseless:
        raise InputError("There is no noise, and so no fault to count. Give a config with a [noise] model.")
    whole = model.merged_errors
    if observables is None:
        return lightest_logical_error(whole, effort, seed, device)
    scored = replace(whole, observables=whole.observables[:, list(observables)])
    if (found := lightest_logical_error(scored.merged(), effort, seed, device)) is None:
        return None
    return replace(found, errors=whole.rows(scored.find(found.errors)))


def faults_of(source: Circuit | str, errors: ErrorMatrix) -> list[Fault]:
    """One place for each error, in the order in which they strike. Other places may have the same effect."""
    return _in_model(source, errors) if isinstance(source, str) else _in_circuit(source, errors)


def _in_model(text: str, errors: ErrorMatrix) -> list[Fault]:
    listed = ErrorModel(text, "whole").listed_errors
    lines = [number for number, line in enumerate(text.split("\n"), 1) if re.match(r"(?i)\s*error\b", line)]
    is_flat = len(lines) == len(listed)
    found = sorted(zip(listed.find(errors).tolist(), errors.dem({}), strict=False), key=lambda pair: pair[0])
    return [
        Fault(lines[row] if is_flat else None, (), "error", "", " ".join(map(str, error.targets_copy())))
        for row, error in found
    ]


def _in_circuit(circuit: Circuit, errors: ErrorMatrix) -> list[Fault]:
    """Stim tells how many TICKs precede a fault, so each instruction gets one."""

    def marked(instruction: Instruction) -> list[Instruction]:
        own = [instruction] * (instruction.name != "TICK")
        return own if instruction.name in _UNMARKED else [Instruction("TICK"), *own]

    qubits = contents_of(circuit).qubits if renumbered(circuit) is not circuit else None
    explained = clifford_proxy(rewritten(circuit, marked)).explain_detector_error_model_errors(
        dem_filter=errors.dem({}), reduce_to_one_representative_error=True
    )
    faults = []
    for error in sorted(explained, key=lambda error: error.circuit_error_locations[0].tick_offset):
        place = error.circuit_error_locations[0]
        instruction, repetition = next(islice(_passes(circuit, ()), place.tick_offset - 1, None))
        flips = " ".join(str(term.dem_target) for term in error.dem_error_terms)
        faults.append(Fault(instruction.line, repetition, instruction.name, _effect(place, qubits), flips))
    return faults


def _passes(circuit: Circuit, outer: tuple[int, ...]) -> Iterator[tuple[Instruction, tuple[int, ...]]]:
    for item in circuit:
        if isinstance(item, Repeat):
            for count in range(1, item.count + 1):
                yield from _passes(item.body, (*outer, count))
        elif item.name not in _UNMARKED:
            yield item, outer


def _effect(place: stim.CircuitErrorLocation, qubits: Sequence[int] | None) -> str:
    targets = [each.gate_target for each in place.flipped_pauli_product]
    paulis = [f"{t.pauli_type}{qubits[t.value] if qubits else t.value}" for t in targets]
    result = place.flipped_measurement
    return " ".join([*paulis, *([f"result {result.record_index}"] if result else [])])
