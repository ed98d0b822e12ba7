"""The text of a stim.Circuit at full precision. `str()` of one rounds arguments to six digits."""

from collections.abc import Iterator

import stim

from qecsweep_kernels.errors import InputError


def circuit_text(circuit: "str | stim.Circuit") -> str:
    if isinstance(circuit, str):
        return circuit
    if isinstance(circuit, stim.Circuit):
        return "\n".join(_lines(circuit))
    raise InputError(
        f"a circuit must be text or a stim.Circuit, not {type(circuit).__name__}. Read a file first."
    )


def _lines(circuit: stim.Circuit) -> Iterator[str]:
    for item in circuit:
        if isinstance(item, stim.CircuitRepeatBlock):
            yield f"REPEAT {item.repeat_count} {{"
            yield from _lines(item.body_copy())
            yield "}"
        elif args := item.gate_args_copy():
            # Stim escapes ']' in a tag, and targets hold no parentheses, so the last pair is the arguments'.
            head, _, rest = str(item).rpartition("(")
            yield f"{head}({', '.join(map(repr, args))}){rest.partition(')')[2]}"
        else:
            yield str(item)
