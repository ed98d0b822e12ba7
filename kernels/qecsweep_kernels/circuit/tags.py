"""Non-Clifford gates written as tagged Cliffords, such as S[T] and I[R_Z(theta=0.3*pi)]."""

import re
from dataclasses import replace

from qecsweep_kernels.circuit.arguments import DECIMAL, check_arguments, parse_number
from qecsweep_kernels.circuit.gates import GATES
from qecsweep_kernels.circuit.model import Instruction
from qecsweep_kernels.errors import CircuitError

_T_GATES = {"S": "T", "S_DAG": "T_DAG", "SPP": "TPP", "SPP_DAG": "TPP_DAG"}
_CARRIERS = {"R_X": ("I",), "R_Y": ("I",), "R_Z": ("I",), "U3": ("I",), "R_PAULI": ("SPP", "SPP_DAG")}
_ROTATION = re.compile(rf"({'|'.join(_CARRIERS)})\((.*)")
_KEYED_ANGLE = re.compile(rf"\s*(\w+)\s*=\s*({DECIMAL})\s*\*\s*pi\s*")


def resolve_tag(instruction: Instruction) -> Instruction:
    """The gate that a tagged Clifford stands for. Any other instruction is returned as it is."""
    name, tag = instruction.name, instruction.tag
    if name in _T_GATES and tag.partition(":")[0] == "T":
        return replace(instruction, name=_T_GATES[name], tag=tag.partition(":")[2])
    if name not in ("I", "SPP", "SPP_DAG") or not (match := _ROTATION.match(tag)):
        return instruction
    rotation, rest = match[1], match[2].rstrip()
    keys = ("theta", "phi", "lambda") if rotation == "U3" else ("theta",)
    angles = _angles(rest[:-1], keys) if rest.endswith(")") and name in _CARRIERS[rotation] else None
    if angles is None:
        example = ", ".join(f"{key}=0.3*pi" for key in keys)
        raise CircuitError(
            f"{name}[{tag[:60]}] looks like a rotation but is not one. "
            f"Write {_CARRIERS[rotation][0]}[{rotation}({example})]."
        )
    check_arguments(GATES[rotation], angles)
    if name == "SPP_DAG":
        angles = (0.0 - angles[0],)
    return replace(instruction, name=rotation, args=angles, tag="")


def _angles(text: str, keys: tuple[str, ...]) -> tuple[float, ...] | None:
    parts = text.split(",")
    if len(parts) != len(keys):
        return None
    if all(re.fullmatch(DECIMAL, part.strip()) for part in parts):
        return tuple(map(parse_number, parts))
    keyed = {match[1]: match[2] for part in parts if (match := _KEYED_ANGLE.fullmatch(part))}
    return tuple(parse_number(keyed[key]) for key in keys) if keyed.keys() == set(keys) else None
