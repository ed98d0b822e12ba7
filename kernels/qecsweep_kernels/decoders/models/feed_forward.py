"""IF blocks in the Clifford stand-in of a circuit, which can only have Paulis under a record."""

from collections.abc import Iterator, Sequence

from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG, END_IF, GATES, IF, Kind
from qecsweep_kernels.circuit.model import Circuit, Instruction, Product, Target, rewritten
from qecsweep_kernels.circuit.quarter_turns import on_qubits, quarter_turns
from qecsweep_kernels.circuit.targets import groups
from qecsweep_kernels.errors import CircuitError


def with_blocks_as_feedback(circuit: Circuit, has_s_for_t: bool) -> Circuit:
    """A block's noise counts as if it always ran.

    A teleported T gate is corrected by its square. So where S stands in for T, Z stands in for that S.
    """
    opened: list[Instruction] = []

    def as_feedback(instruction: Instruction) -> Iterator[Instruction]:
        gate = GATES[instruction.name]
        is_noise = (gate.kind is Kind.NOISE and not gate.heralded) or instruction.tag == COHERENT_NOISE_TAG
        if gate.name == IF:
            opened.append(instruction)
        elif gate.name == END_IF:
            opened.pop()
        elif not opened or is_noise or gate.kind is Kind.ANNOTATION:
            yield instruction
        else:
            for site in groups(instruction.targets, gate.arity):
                if len(opened) > 1 or (flip := _pauli_for(instruction, site, has_s_for_t)) is None:
                    raise CircuitError(
                        f"{gate.name} runs only in some shots (line {opened[-1].line}), so no one error "
                        "model follows from the circuit. It does for a block of Paulis, or the S gates that "
                        "correct a teleported T, if that is in no other block. Give decoder_model, or "
                        "post-select with no decoder.",
                        instruction.line,
                    )
                for qubit, letter in flip.factors:
                    for record in opened[0].targets:
                        yield Instruction(f"C{letter}", (), (record, qubit), line=instruction.line)

    return rewritten(circuit, as_feedback)


def _pauli_for(instruction: Instruction, site: Sequence[Target], has_s_for_t: bool) -> Product | None:
    if GATES[instruction.name].kind is not Kind.CLIFFORD:
        return None
    if isinstance(site[0], Product):
        return site[0] if has_s_for_t else None
    if len(qubits := [target for target in site if isinstance(target, int)]) < len(site):
        return None
    axes, last = quarter_turns(instruction.name)
    if not axes:
        return on_qubits(last, qubits)
    is_root_of_pauli = len(axes) == 1 and last in (axes[0], "_" * len(qubits))
    return on_qubits(axes[0], qubits) if has_s_for_t and is_root_of_pauli else None
