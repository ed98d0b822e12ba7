"""Line numbers refer to the user's file or, for a generated circuit, to what `qecsweep circuit` prints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from textwrap import shorten

from qecsweep_kernels.circuit.model import Circuit, Instruction, Repeat
from qecsweep_kernels.errors import CircuitError

PRINTED = "`qecsweep circuit` prints the lines of a generated circuit."


class GeneratedTextError(CircuitError):
    """A fault in a generator's or a noise function's text, which is in no file."""

    text = ""


@contextmanager
def quoting(text: str | Callable[[], str] | None) -> Iterator[None]:
    """Line numbers within it are those of this generated text. None stands for a file."""
    try:
        yield
    except CircuitError as error:
        if text is None or not error.line or isinstance(error, GeneratedTextError):
            raise
        text = text if isinstance(text, str) else text()
        line = "".join(text.split("\n")[error.line - 1 : error.line])
        quoted = GeneratedTextError(
            f"{error.reason} The line is {shorten(line, 60)!r}. {PRINTED}", error.line
        )
        quoted.text = text
        raise quoted from None


def numbered_as_printed(circuit: Circuit) -> Circuit:
    lines = count(1)

    def numbered(item: Instruction | Repeat) -> Instruction | Repeat:
        if isinstance(item, Instruction):
            return replace(item, line=next(lines))
        loop = replace(item, line=next(lines), body=tuple(map(numbered, item.body)))
        next(lines)  # its closing brace
        return loop

    return tuple(map(numbered, circuit))
