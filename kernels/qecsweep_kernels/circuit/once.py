"""Many parts ask the same of one point's circuit, which takes about as long to hash as to answer."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

from qecsweep_kernels.circuit.model import Circuit

Answer = TypeVar("Answer")


class _Same:
    """A key that is equal only for the very same object, which it keeps alive."""

    __slots__ = ("circuit",)

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit

    def __hash__(self) -> int:
        return id(self.circuit)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.circuit is self.circuit


def answers_about(circuit: Circuit) -> dict[str, Any]:
    """By function. What another process has found for an equal circuit, on the same lines, may be added."""
    return _answers(_Same(circuit))


@lru_cache(maxsize=8)
def _answers(_: _Same) -> dict[str, Any]:
    return {}


def once_per_circuit(function: Callable[[Circuit], Answer]) -> Callable[[Circuit], Answer]:
    """Keeps the answers for the last few circuits, so they must be immutable."""
    name = f"{function.__module__}.{function.__qualname__}"

    @wraps(function)
    def answered(circuit: Circuit) -> Answer:
        if name not in (answers := answers_about(circuit)):
            answers[name] = function(circuit)
        answer: Answer = answers[name]
        return answer

    return answered
