"""Many parts ask the same of one point's circuit, which takes about as long to hash as to answer."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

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


def once_per_circuit(function: Callable[[Circuit], Answer]) -> Callable[[Circuit], Answer]:
    """Keeps the answers for the last few circuits, so they must be immutable."""
    answer = lru_cache(maxsize=4)(lambda same: function(same.circuit))

    @wraps(function)
    def answered(circuit: Circuit) -> Answer:
        return answer(_Same(circuit))

    return answered
