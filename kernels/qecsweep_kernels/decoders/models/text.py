"""The text of a .dem file to Stim's model, unless it is too large to work through."""

import re
from collections.abc import Callable

import stim

from qecsweep_kernels.circuit.limits import MAX_NESTING
from qecsweep_kernels.errors import InputError

MAX_MODEL_LINES = 10**8  # with every loop written out
# Comments and tags are matched only to be passed over.
_BRACE = re.compile(r"#.*|\[[^\[\]\n]*\]|\b0*(\d{1,30})\s*\{|(\})")
_PROBABILITY = re.compile(r"^(\s*error(?:\[[^\]]*\])?\()([^)]*)", re.MULTILINE)


def parse_model(text: str) -> stim.DetectorErrorModel:
    if "\0" in text:  # Stim would stop there, and give a part of the model without a word
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"line {line}: A model cannot hold a NUL. Check the file, and save it as UTF-8.")
    if "{" in text:
        _check_loops(text)
    try:
        return stim.DetectorErrorModel(text)
    except (ValueError, IndexError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"This is no detector error model: {reason}") from error


def with_probabilities(model: stim.DetectorErrorModel, change: Callable[[float], float]) -> str:
    return _PROBABILITY.sub(lambda error: f"{error[1]}{change(float(error[2]))!r}", str(model))


def _check_loops(text: str) -> None:
    passes = [1]  # of each open loop, times those around it
    size, line, position = 0, 1, 0
    for brace in _BRACE.finditer(text):
        if brace[1] or (brace[2] and len(passes) > 1):
            lines = text.count("\n", position, brace.start())
            size, line, position = size + passes[-1] * max(lines, 1), line + lines, brace.start()
            passes = [*passes, passes[-1] * int(brace[1])] if brace[1] else passes[:-1]
            if size > MAX_MODEL_LINES or len(passes) > MAX_NESTING + 1:
                raise InputError(
                    f"line {line}: The limits are {MAX_MODEL_LINES:,} lines with loops "
                    f"written out, and loops {MAX_NESTING} deep. Check its repeat counts."
                )
