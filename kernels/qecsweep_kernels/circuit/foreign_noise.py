"""Noise that other simulators read from tags, and that is not sampled here."""

import re

from qecsweep_kernels.circuit.gates import GATES, Kind
from qecsweep_kernels.circuit.model import Circuit, Instruction, written
from qecsweep_kernels.errors import CircuitError

_CARRIERS = ("I_ERROR", "II_ERROR")  # they exist only to carry such tags
_NOISE_WORD = re.compile(r"(?<![a-z])(leak|loss|lost|seep|eras|damp|relax|decay|kraus|crosstalk)", re.I)
_PARAMETER = re.compile(r"[(:=<].*[0-9]")
_NAME = re.compile(r"[^(:=<]*")


def dropped_noise_warnings(circuit: Circuit) -> list[str]:
    """One for each kind of tag that may be noise, with its first line. What surely is noise is refused."""
    lines: dict[str, list[int]] = {}
    for instruction in filter(_carries_noise, written(circuit)):
        if instruction.name in _CARRIERS and (any(instruction.args) or _PARAMETER.search(instruction.tag)):
            raise CircuitError(
                f"{instruction.name}[{instruction.tag[:60]}] is another simulator's noise, and the results "
                "would leave it out. Write it as instructions such as LOSS, or remove the tag. I_ERROR[loss] "
                "and I_ERROR[leakage] are read if there is a [leakage] table, even an empty one.",
                instruction.line,
            )
        name = _NAME.findall(instruction.tag)[0].strip() or instruction.tag
        lines.setdefault(f"{instruction.name}[{name[:60]}]", []).append(instruction.line)
    return [
        f"line {first}{f' and {len(more):,} more' if more else ''}: the tag of {name} looks like another "
        "simulator's noise. It is ignored, as in Stim, so the results leave that noise out. Write it as "
        "instructions, or remove the tag."
        for name, (first, *more) in lines.items()
    ]


def _carries_noise(instruction: Instruction) -> bool:
    tag = instruction.tag
    if tag in ("", "noiseless") or not instruction.targets:
        return False
    if instruction.name in _CARRIERS:
        return True
    if GATES[instruction.name].kind in (Kind.ANNOTATION, Kind.NOISE):  # a word here is only a label
        return False
    if instruction.name == "MPAD" and instruction.args:  # as on the errors of a .dem
        return False
    is_identity = instruction.name in ("I", "II")
    return bool(_NOISE_WORD.search(tag) or (is_identity and _PARAMETER.search(tag)))
