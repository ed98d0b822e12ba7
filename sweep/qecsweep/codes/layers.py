"""Text for the generators of codes: layers of gates with noise at `{p}`, and detectors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from qecsweep.inputs.values import whole_number
from qecsweep_kernels.circuit.limits import MAX_PASSES
from qecsweep_kernels.errors import located

Layer = Mapping[str, Sequence[int]]  # each gate's targets

MAX_DISTANCE = 223  # the largest rotated surface code within the limit of qubits
RESET, MEASURE = {"x": "RX", "z": "R"}, {"x": "MX", "z": "M"}
_BEFORE = {"M": "X_ERROR", "MX": "Z_ERROR"}
_AFTER = {"R": "X_ERROR", "RX": "Z_ERROR", "H": "DEPOLARIZE1", "CX": "DEPOLARIZE2", "CZ": "DEPOLARIZE2"}


def layer_lines(layer: Layer, live: Iterable[int] = ()) -> Iterator[str]:
    """Resets and measurements flip. Gates depolarize, and so do the `live` qubits that idle."""
    for gate, targets in layer.items():
        if gate in _BEFORE:
            yield from _line(f"{_BEFORE[gate]}({{p}})", targets)
        yield from _line(gate, targets)
        if gate in _AFTER:
            yield from _line(f"{_AFTER[gate]}({{p}})", targets)
    yield from _line("DEPOLARIZE1({p})", sorted(set(live).difference(*layer.values())))
    yield "TICK"


def parity(head: str, lookbacks: Iterable[int]) -> str:
    """A detector or an observable. The last result is -1."""
    return " ".join([head, *(f"rec[{lookback}]" for lookback in sorted(lookbacks))])


def repeated(count: int, body: Iterable[str]) -> list[str]:
    return [f"REPEAT {count} {{", *(f"    {line}" for line in body), "}"] if count else []


def checked_rounds(rounds: object) -> int:
    with located("rounds"):
        return whole_number(rounds, 1, MAX_PASSES)


def _line(head: str, targets: Sequence[int]) -> list[str]:
    return [" ".join([head, *map(str, targets)])] if targets else []
