"""The canonical text of a circuit: one spelling, at full precision, that parses back to an equal circuit."""

import hashlib
from collections.abc import Iterator
from typing import assert_never

from qecsweep_kernels.circuit.gates import GATES, Takes
from qecsweep_kernels.circuit.model import (
    Circuit,
    Instruction,
    Inverted,
    Product,
    Record,
    Repeat,
    SweepBit,
    Target,
)


def format_circuit(circuit: Circuit) -> str:
    return "".join(f"{line}\n" for line in _lines(circuit))


def circuit_digest(circuit: Circuit) -> bytes:
    """Stored results are identified through this, so the canonical text must never change."""
    return hashlib.sha256(format_circuit(circuit).encode(errors="backslashreplace")).digest()


def _lines(circuit: Circuit) -> Iterator[str]:
    for item in circuit:
        if isinstance(item, Repeat):
            yield f"REPEAT {item.count} {{"
            yield from (f"    {line}" for line in _lines(item.body))
            yield "}"
        else:
            yield _instruction(item)


def _instruction(instruction: Instruction) -> str:
    head = instruction.name
    if instruction.tag:
        head += f"[{instruction.tag}]"
    if instruction.args:
        head += f"({', '.join(repr(float(arg)).removesuffix('.0') for arg in instruction.args)})"
    if GATES[instruction.name].takes is Takes.PAULIS:
        products = [target for target in instruction.targets if isinstance(target, Product)]
        return " ".join([head, *(f"{letter}{q}" for product in products for q, letter in product.factors)])
    return " ".join([head, *map(_target, instruction.targets)])


def _target(target: Target) -> str:
    match target:
        case int():
            return str(target)
        case Inverted():
            return f"!{target.qubit}"
        case Record():
            return f"rec[-{target.lookback}]"
        case SweepBit():
            return f"sweep[{target.index}]"
        case Product():
            factors = "*".join(f"{letter}{qubit}" for qubit, letter in target.factors)
            return "!" * target.negated + (factors or "X0*X0")
        case _:
            assert_never(target)
