"""Blocks that run only if a parity of records is odd.

A block stands flat among the other instructions, from an IF to its END_IF, which is written as `}`. It always
appends its records, as zeros if it is skipped, so every shot has the same records and detectors.
"""

from collections.abc import Iterator
from dataclasses import replace

from qecsweep_kernels.circuit.contents import DETECTORS
from qecsweep_kernels.circuit.gates import END_IF, IF
from qecsweep_kernels.circuit.model import Circuit, Instruction, Record, Repeat, written
from qecsweep_kernels.errors import CircuitError


def first_block(circuit: Circuit) -> Instruction | None:
    return next((each for each in written(circuit) if each.name == IF), None)


def under(condition: Instruction, body: Circuit, last_line: int) -> Circuit:
    return (condition, *body, Instruction(END_IF, line=last_line))


def retried(loop: Repeat, condition: Instruction, last_line: int) -> Iterator[Instruction | Repeat]:
    """REPEAT n WHILE. The zeros of a skipped pass are an even parity, so all later ones are skipped too."""
    yield from loop.body
    if loop.count > 1:
        yield replace(loop, count=loop.count - 1, body=under(condition, loop.body, last_line))


def check_in_block(instruction: Instruction, own_records: int) -> None:
    """Every shot has every output. One that reads only the block's records is 0 where that is skipped."""
    is_own = (isinstance(t, Record) and t.lookback <= own_records for t in instruction.targets)
    if instruction.name in (*DETECTORS, "OBSERVABLE_INCLUDE", "EXP_VAL") and not all(is_own):
        raise CircuitError(
            f"every shot has this {instruction.name}, whether or not its block runs, so in a block it "
            "may only read records of that block. Move it after the '}'."
        )
