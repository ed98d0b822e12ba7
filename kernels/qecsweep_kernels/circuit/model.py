"""A parsed circuit: checked, immutable, and free of spelling (aliases, case, comments, spacing)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True, slots=True)
class Inverted:
    """`!5`: a measured qubit whose recorded bit is flipped."""

    qubit: int

    def __str__(self) -> str:
        return f"!{self.qubit}"


@dataclass(frozen=True, slots=True)
class Record:
    """`rec[-lookback]`."""

    lookback: int

    def __str__(self) -> str:
        return f"rec[-{self.lookback}]"

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (self.lookback,)


@dataclass(frozen=True, slots=True)
class SweepBit:
    """`sweep[index]`, which always reads 0."""

    index: int

    def __str__(self) -> str:
        return f"sweep[{self.index}]"


@dataclass(frozen=True, slots=True)
class Product:
    """A Hermitian Pauli product: (qubit, "X" | "Y" | "Z") once per qubit. No factors is the identity."""

    factors: tuple[tuple[int, str], ...]
    negated: bool = False

    def __str__(self) -> str:
        factors = "*".join(f"{letter}{qubit}" for qubit, letter in self.factors)
        return "!" * self.negated + (factors or "X0*X0")


Target = int | Inverted | Record | SweepBit | Product  # `str` of each is its canonical text


@dataclass(frozen=True, slots=True)
class Instruction:
    """One line. `name` is canonical, and a tagged Clifford such as `S[T]` is already the gate it means."""

    name: str
    args: tuple[float, ...] = ()
    targets: tuple[Target, ...] = ()
    tag: str = ""
    line: int = field(default=0, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A dataclass's own takes several times as long."""
        return Instruction, (self.name, self.args, self.targets, self.tag, self.line)


@dataclass(frozen=True, slots=True)
class Repeat:
    count: int
    body: "Circuit"
    line: int = field(default=0, compare=False)


Circuit = tuple[Instruction | Repeat, ...]


def unrolled(circuit: Circuit) -> Iterator[Instruction]:
    """The instructions in the order in which they run."""
    for item in circuit:
        if isinstance(item, Repeat):
            for _ in range(item.count):
                yield from unrolled(item.body)
        else:
            yield item


def written(circuit: Circuit) -> Iterator[Instruction]:
    """Each instruction once, however often it runs."""
    for item in circuit:
        if isinstance(item, Repeat):
            yield from written(item.body)
        else:
            yield item


def rewritten(circuit: Circuit, rewrite: Callable[[Instruction], Iterable[Instruction]]) -> Circuit:
    """Replace each instruction by none, one or several, and keep the loops."""
    items: list[Instruction | Repeat] = []
    for item in circuit:
        if isinstance(item, Repeat):
            items.append(replace(item, body=rewritten(item.body, rewrite)))
        else:
            items.extend(rewrite(item))
    return tuple(items)
