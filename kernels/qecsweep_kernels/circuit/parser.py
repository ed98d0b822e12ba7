"""Circuit text to a checked Circuit. Every refusal is a CircuitError with its 1-based line."""

import io
import re
from dataclasses import dataclass, field

from qecsweep_kernels.circuit.arguments import check_arguments, parse_arguments
from qecsweep_kernels.circuit.blocks import check_in_block, retried, under
from qecsweep_kernels.circuit.contents import observes_pauli, records_appended, rotates
from qecsweep_kernels.circuit.gates import (
    ALIASES,
    COHERENT_NOISE_TAG,
    END_IF,
    FEEDBACK,
    GATES,
    IF,
    REFUSED,
    Gate,
    Takes,
)
from qecsweep_kernels.circuit.leakage import RULE, check_rule, resolve_leakage_tag
from qecsweep_kernels.circuit.limits import MAX_CHARACTERS, MAX_CONDITIONS, MAX_NESTING
from qecsweep_kernels.circuit.model import Circuit, Instruction, Record, Repeat, written
from qecsweep_kernels.circuit.size import check_size
from qecsweep_kernels.circuit.tags import resolve_tag
from qecsweep_kernels.circuit.targets import parse_targets
from qecsweep_kernels.errors import CircuitError, suggestion

_HEAD = re.compile(r"([A-Za-z][A-Za-z0-9_]*)(?:\[([^\]]*)\])?(?:\(([^)#]*)\))?")
_LOOP_OPENING = re.compile(r"\s+([0-9]{1,30})(?:\s+WHILE\s([^{#]*)|\s*)\{", re.IGNORECASE)
_CONDITION = re.compile(r"\s([^{#]*)\{")
_CHAIN = ("E", "ELSE_CORRELATED_ERROR")


def parse_circuit(text: str) -> Circuit:
    if len(text) > MAX_CHARACTERS:
        raise CircuitError(
            f"the circuit has {len(text):,} characters, but the limit is {MAX_CHARACTERS:,}. Use REPEAT."
        )
    reader = _CircuitReader()
    for line, content in enumerate(io.StringIO(text.removeprefix("\ufeff"), newline=None), start=1):
        try:
            rest = content.strip()
            while rest and not rest.startswith("#"):
                rest = reader.read_statement(rest, line).lstrip()
        except CircuitError as error:
            raise CircuitError(error.reason, error.line or line) from None
    circuit = reader.finish()
    check_size(circuit)
    _check_pauli_observables(circuit)
    _check_frames(circuit)
    return circuit


@dataclass
class _Block:
    line: int
    count: int
    records_before: int
    items: list[Instruction | Repeat] = field(default_factory=list)
    condition: Instruction | None = None
    is_loop: bool = True


class _CircuitReader:
    def __init__(self) -> None:
        self._blocks = [_Block(line=0, count=1, records_before=0)]
        self._conditional: list[_Block] = []  # those of them with a condition
        self._records = 0  # so far, on the first pass of each open loop

    def read_statement(self, text: str, line: int) -> str:
        """Consume a brace or an instruction, and return what is left of the line."""
        if text.startswith("}"):
            self._close_block(line)
            return text[1:]
        if not (head := _HEAD.match(text)):
            raise CircuitError(f"expected an instruction such as 'H 0', not {text[:40]!r}.")
        name, rest = head[1].upper(), text[head.end() :]
        if name == "REPEAT":
            return self._open_loop(head[3], rest, line)
        if name == IF:
            return self._open_if(head[3], rest, line)
        gate = _gate(name)
        if rest[:1] in ("(", "["):
            raise CircuitError(
                f"this {rest[0]!r} is unclosed or misplaced. Write NAME[tag](arguments) targets."
            )
        if rest and not rest[0].isspace() and rest[0] != "#":
            raise CircuitError(f"expected a space between {name} and {rest[:40]!r}.")
        args = parse_arguments(head[3])
        targets = parse_targets(gate, rest.partition("#")[0])
        check_arguments(gate, args)
        if gate.name == RULE:
            check_rule(head[2] or "", args)
        tag = COHERENT_NOISE_TAG if gate.name == "CROSSTALK" else head[2] or ""
        instruction = Instruction(gate.name, args, targets, tag, line)
        for resolved in resolve_leakage_tag(resolve_tag(instruction)) if instruction.tag else [instruction]:
            self._append(resolved)
        return ""

    def finish(self) -> Circuit:
        if len(self._blocks) > 1:
            kind = "REPEAT" if self._blocks[-1].is_loop else IF
            raise CircuitError(f"this {kind} block is never closed. Add a '}}'.", self._blocks[-1].line)
        return tuple(self._blocks[0].items)

    def _open_loop(self, arguments: str | None, rest: str, line: int) -> str:
        opening = _LOOP_OPENING.match(rest)
        if arguments is not None or not opening or int(opening[1]) == 0:
            raise CircuitError(
                "write a loop as 'REPEAT n {' on one line, with a whole number n of at least 1."
            )
        condition = None if opening[2] is None else _condition(opening[2], line)
        self._open(_Block(line, int(opening[1]), self._records, condition=condition))
        return rest[opening.end() :]

    def _open_if(self, arguments: str | None, rest: str, line: int) -> str:
        if arguments is not None or not (opening := _CONDITION.match(rest)):
            raise CircuitError("write a block as 'IF rec[-1] {' on one line, with one or more records.")
        self._check_lookbacks(condition := _condition(opening[1], line))
        self._open(_Block(line, 1, self._records, condition=condition, is_loop=False))
        return rest[opening.end() :]

    def _open(self, block: _Block) -> None:
        if len(self._blocks) > MAX_NESTING:
            raise CircuitError(f"loops may nest {MAX_NESTING} deep. Write the inner ones out.")
        self._blocks.append(block)
        if block.condition:
            self._conditional.append(block)
        if len(self._conditional) > MAX_CONDITIONS:
            raise CircuitError(f"IF and WHILE may nest {MAX_CONDITIONS} deep. Use fewer conditions.")

    def _close_block(self, line: int) -> None:
        if len(self._blocks) == 1:
            raise CircuitError("this '}' closes no REPEAT block. Remove it.")
        block = self._blocks.pop()
        own_records, loop = (
            self._records - block.records_before,
            Repeat(block.count, tuple(block.items), block.line),
        )
        self._records += own_records * (block.count - 1)
        if not (condition := block.condition):
            self._blocks[-1].items.append(loop)
            return
        self._conditional.pop()
        if block.is_loop and any(
            isinstance(t, Record) and t.lookback > own_records for t in condition.targets
        ):
            raise CircuitError(
                f"WHILE reads the records of the pass that has just ended, which has {own_records}. "
                "Name only those.",
                block.line,
            )
        items = retried(loop, condition, line) if block.is_loop else under(condition, loop.body, line)
        self._blocks[-1].items += items

    def _append(self, instruction: Instruction) -> None:
        items = self._blocks[-1].items
        if instruction.name == "ELSE_CORRELATED_ERROR" and not (
            items and isinstance(items[-1], Instruction) and items[-1].name in _CHAIN
        ):
            raise CircuitError(
                "ELSE_CORRELATED_ERROR must directly follow E or another ELSE_CORRELATED_ERROR."
            )
        if GATES[instruction.name].takes is not Takes.QUBITS or instruction.name in FEEDBACK:
            self._check_lookbacks(instruction)
        if self._conditional:
            check_in_block(instruction, self._records - self._conditional[-1].records_before)
        self._records += records_appended(instruction)
        items.append(instruction)

    def _check_lookbacks(self, instruction: Instruction) -> None:
        for target in instruction.targets:
            if isinstance(target, Record) and target.lookback > self._records:
                raise CircuitError(
                    f"rec[-{target.lookback}] reaches back past the start: "
                    f"only {self._records} record(s) exist here."
                )


def _condition(text: str, line: int) -> Instruction:
    if not (records := parse_targets(GATES[IF], text)):
        raise CircuitError("a condition needs at least one record, such as rec[-1].")
    return Instruction(IF, (), records, line=line)


def _gate(name: str) -> Gate:
    if name == END_IF:
        raise CircuitError("a block ends with '}'.")
    if gate := GATES.get(ALIASES.get(name, name)):
        return gate
    if name in REFUSED:
        raise CircuitError(f"{name} is leakage that cannot be sampled here. {REFUSED[name]}")
    if name == "ERROR":
        raise CircuitError(
            "this is a line of an error model. Name its file .dem, or give a stim.DetectorErrorModel."
        )
    raise CircuitError(
        f"there is no instruction {name[:40]}. {suggestion(name[:40], [*GATES, *ALIASES])}".strip()
    )


def _check_frames(circuit: Circuit) -> None:
    observables = {i.args for i in written(circuit) if i.name == "OBSERVABLE_INCLUDE"}
    for instruction in written(circuit):
        if instruction.name == "EXP_VAL" and instruction.args and instruction.args not in observables:
            raise CircuitError(
                f"EXP_VAL takes its frame from observable {instruction.args[0]:g}, which the circuit lacks. "
                "Gather the frame's records with OBSERVABLE_INCLUDE, or leave out the argument.",
                instruction.line,
            )


def _check_pauli_observables(circuit: Circuit) -> None:
    for instruction in written(circuit):
        if observes_pauli(instruction):
            if rotation := next((i for i in written(circuit) if rotates(i) or i.name == IF), None):
                raise CircuitError(
                    f"a Pauli in OBSERVABLE_INCLUDE has no meaning beside {rotation.name} (line "
                    f"{rotation.line}). Measure it with MPP and include the record.",
                    instruction.line,
                )
            return
