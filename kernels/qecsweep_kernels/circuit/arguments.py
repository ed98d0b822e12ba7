"""Reading and checking what stands in an instruction's parentheses."""

import math
import re
from functools import lru_cache

from qecsweep_kernels.circuit.gates import BY_LEVEL, Gate, Kind
from qecsweep_kernels.circuit.limits import MAX_HALF_TURNS, MAX_OBSERVABLES
from qecsweep_kernels.errors import CircuitError

DECIMAL = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_DECIMAL = re.compile(DECIMAL)
_SUM_TOLERANCE = 1e-7


def parse_number(text: str) -> float:
    text = text.strip()
    if _DECIMAL.fullmatch(text) and math.isfinite(value := float(text)):
        return value + 0.0  # -0.0 is the same circuit as 0.0
    if "{" in text:
        advice = "A placeholder gets its value from a sweep's grid; here, write the number."
    else:
        advice = "Write a plain number such as 0.25 or 1e-3. Angles are in half-turns, so pi/4 is 0.25."
    raise CircuitError(f"{text[:40]!r} is not a finite decimal number. {advice}")


@lru_cache(maxsize=1 << 14)
def parse_arguments(text: str | None) -> tuple[float, ...]:
    return tuple(map(parse_number, text.split(","))) if text and text.strip() else ()


@lru_cache(maxsize=1 << 14)
def check_arguments(gate: Gate, args: tuple[float, ...]) -> None:
    if gate.num_args is not None and len(args) not in gate.num_args:
        raise CircuitError(_wrong_count(gate, len(args)))
    if gate.name == "THERMAL_RELAXATION":
        _check_relaxation(*args)
    elif gate.args_are_probabilities:
        for value in args:
            if not 0 <= value <= 1:
                raise CircuitError(f"{gate.name} has probability {value!r}, but it must lie in [0, 1].")
        if sum(args) > 1 + _SUM_TOLERANCE and gate.name not in BY_LEVEL:
            raise CircuitError(f"the cases of {gate.name} sum to {sum(args)!r}, but may sum to at most 1.")
    if gate.kind is Kind.NON_CLIFFORD and (angle := max(map(abs, args), default=0)) > MAX_HALF_TURNS:
        raise CircuitError(
            f"{gate.name} turns by {angle!r} half-turns, but the limit is {MAX_HALF_TURNS:,}. "
            "Give the angle modulo 2."
        )
    names_observable = gate.name in ("OBSERVABLE_INCLUDE", "EXP_VAL") and args
    if names_observable and not (args[0].is_integer() and 0 <= args[0] < MAX_OBSERVABLES):
        raise CircuitError(
            f"the observable index is {args[0]:g}, but must be an integer from 0 to {MAX_OBSERVABLES - 1}."
        )


def _check_relaxation(decay: float, dephasing: float, excited: float = 0) -> None:
    # The slack is for a T2 of just 2 T1 whose ratios were rounded.
    if decay < 0 or dephasing < decay / 2 * (1 - 1e-9):
        raise CircuitError(
            f"THERMAL_RELAXATION has t/T1 = {decay!r} and t/T2 = {dephasing!r}. The first must be at "
            "least 0 and the second at least half of it, as no qubit's T2 is above 2 T1."
        )
    if not 0 <= excited <= 1:
        raise CircuitError(f"THERMAL_RELAXATION has the excited share {excited!r}. It must lie in [0, 1].")


def _wrong_count(gate: Gate, count: int) -> str:
    if gate.kind is Kind.CLIFFORD and gate.arity == 2 and count == 4:
        return (
            f"{gate.name} has deltakit-stim's rates of spreading and moving leakage, which are not read. "
            "Remove them, and set spread under [leakage]; it holds for every gate, in both directions."
        )
    accepted = " or ".join(map(str, gate.num_args or ()))
    reason = f"{gate.name} takes {accepted} argument(s) in parentheses straight after its name, not {count}."
    if gate.name in ("RX", "RY", "R"):
        reason += f" It is a reset; the rotation is R_{gate.basis}."
    return reason
