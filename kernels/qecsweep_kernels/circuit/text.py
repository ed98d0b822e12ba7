"""The canonical text of a circuit: one spelling, at full precision, that parses back to an equal circuit."""

import hashlib
from collections.abc import Iterator

from qecsweep_kernels.circuit.gates import END_IF, GATES, IF, Takes
from qecsweep_kernels.circuit.model import Circuit, Instruction, Product, Repeat
from qecsweep_kernels.circuit.once import once_per_circuit

_TAKE_PAULIS = {gate.name for gate in GATES.values() if gate.takes is Takes.PAULIS}


@once_per_circuit
def format_circuit(circuit: Circuit) -> str:
    return "\n".join([*_lines(circuit), ""])


def circuit_digest(circuit: Circuit) -> bytes:
    """Stored results are identified through this, so the canonical text must never change."""
    return hashlib.sha256(format_circuit(circuit).encode(errors="backslashreplace")).digest()


def _lines(circuit: Circuit) -> Iterator[str]:
    indent = ""
    for item in circuit:
        if isinstance(item, Repeat):
            yield f"{indent}REPEAT {item.count} {{"
            yield from (f"{indent}    {line}" for line in _lines(item.body))
            yield indent + "}"
        elif item.name == IF:
            yield f"{indent}IF {' '.join(map(str, item.targets))} {{"
            indent += "    "
        elif item.name == END_IF:
            yield (indent := indent[4:]) + "}"
        else:
            yield indent + _instruction(item)


def _instruction(instruction: Instruction) -> str:
    head = instruction.name
    if instruction.tag:
        head += f"[{instruction.tag}]"
    if instruction.args:
        head += f"({', '.join([repr(float(arg)).removesuffix('.0') for arg in instruction.args])})"
    if instruction.name in _TAKE_PAULIS:
        products = [target for target in instruction.targets if isinstance(target, Product)]
        return " ".join([head, *(f"{letter}{q}" for product in products for q, letter in product.factors)])
    return " ".join([head, *map(str, instruction.targets)])
