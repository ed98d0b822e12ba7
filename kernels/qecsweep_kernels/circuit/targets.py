"""Reading and checking an instruction's targets, and taking them site by site."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

from qecsweep_kernels.circuit.gates import FEEDBACK, Gate, Kind, Takes
from qecsweep_kernels.circuit.limits import MAX_QUBIT_INDEX
from qecsweep_kernels.circuit.model import Inverted, Product, Record, SweepBit, Target
from qecsweep_kernels.errors import CircuitError

_QUBIT = re.compile(r"(!?)([0-9]{1,18})")
_PAULI = re.compile(r"(!?)([XYZxyz])([0-9]{1,18})")
_RECORD = re.compile(r"rec\[-([0-9]{1,18})\]", re.IGNORECASE)
_SWEEP = re.compile(r"sweep\[([0-9]{1,18})\]", re.IGNORECASE)
_LETTERS = "IXYZ"  # XOR of two positions is the position of their product

Item = TypeVar("Item")


def groups(targets: Sequence[Item], arity: int) -> Iterator[tuple[Item, ...]]:
    return zip(*[iter(targets)] * arity, strict=True)


def disjoint_runs(items: Sequence[Hashable], size: int) -> Iterable[tuple[int, int]]:
    """Ranges of whole sites, of `size` items each, within which no two sites share an item."""
    starts = [0]
    used: set[Hashable] = set()
    for start in range(0, len(items) if len(set(items)) < len(items) else 0, size):
        if not used.isdisjoint(site := items[start : start + size]):
            starts.append(start)
            used.clear()
        used.update(site)
    return pairwise([*starts, len(items)])


def qubit_of(target: Target) -> int:
    assert isinstance(target, int | Inverted)
    return target if isinstance(target, int) else target.qubit


def measured_product(gate: Gate, site: Sequence[Target]) -> tuple[Sequence[tuple[int, str]], bool]:
    """The factors that one site of a measurement or reset collapses, and whether its record is inverted."""
    if gate.takes is Takes.BITS:
        return (), site[0] == 1
    if isinstance(site[0], Product):
        return site[0].factors, site[0].negated
    inverted = sum(isinstance(target, Inverted) for target in site) % 2 == 1
    return [(qubit_of(target), gate.basis) for target in site], inverted


def feedback(name: str, pair: Sequence[Target]) -> Iterator[tuple[int, int, str]]:
    """If a record controls this gate: its lookback, and the qubit with the Pauli that it gets."""
    for position, letter in FEEDBACK[name].items():
        control, target = pair[position], pair[1 - position]
        if isinstance(control, Record) and isinstance(target, int):
            yield control.lookback, target, letter


# Points of a grid differ in arguments, so most of their target lists have been read before.
@lru_cache(maxsize=1 << 14)
def parse_targets(gate: Gate, text: str) -> tuple[Target, ...]:
    if gate.takes is Takes.PAULIS:
        words = text.replace("*", " ").split()
        return (Product(_multiply(gate, "*".join(words))[0] if words else ()),)
    words = "*".join(piece.strip() for piece in text.split("*")).split()
    targets = tuple(_parse_target(gate, word) for word in words)
    if gate.name == "EXP_VAL" and not targets:
        raise CircuitError("EXP_VAL needs at least one Pauli product, such as X0*Z1.")
    if gate.arity > 1:
        _check_groups(gate, targets)
    return targets


def _parse_target(gate: Gate, word: str) -> Target:
    if gate.takes is Takes.QUBITS and (match := _QUBIT.fullmatch(word)):
        if not match[1] or gate.heralded:  # Stim takes a '!' on a herald, and ignores it
            return _qubit(match[2])
        if gate.kind in (Kind.MEASURE, Kind.MEASURE_RESET):
            return Inverted(_qubit(match[2]))
        raise CircuitError(f"{gate.name} has target {word!r}, but only measured qubits and Paulis take '!'.")
    if gate.takes is Takes.BITS and word in ("0", "1"):
        return int(word)
    takes_records = gate.takes in (Takes.RECORDS, Takes.RECORDS_OR_PAULIS) or gate.name in FEEDBACK
    if takes_records and (match := _RECORD.fullmatch(word)):
        if int(match[1]) == 0:
            raise CircuitError("there is no rec[-0]. The latest record is rec[-1].")
        return Record(int(match[1]))
    if gate.name in FEEDBACK and (match := _SWEEP.fullmatch(word)):
        return SweepBit(int(match[1]))
    if gate.takes in (Takes.PRODUCTS, Takes.RECORDS_OR_PAULIS):
        factors, quarter_turns = _multiply(gate, word)
        if quarter_turns % 2:
            raise CircuitError(f"{word[:40]!r} has phase i or -i. Use a Hermitian product.")
        return Product(factors, negated=quarter_turns == 2)
    raise _unfit(gate, word)


def _multiply(gate: Gate, word: str) -> tuple[tuple[tuple[int, str], ...], int]:
    """The factors of a product, one per qubit, and its phase in powers of i."""
    held: dict[int, int] = {}
    quarter_turns = 0
    for factor in word.split("*"):
        if not factor:
            raise CircuitError("a '*' needs a Pauli on each side, as in X0*Z1.")
        if not (match := _PAULI.fullmatch(factor)):
            raise _unfit(gate, factor)
        qubit, right = _qubit(match[3]), _LETTERS.index(match[2].upper())
        left = held.get(qubit, 0)
        if left not in (0, right):
            quarter_turns += 1 if (right - left) % 3 == 1 else 3
        quarter_turns += 2 * len(match[1])
        held[qubit] = left ^ right
    return tuple((q, _LETTERS[held[q]]) for q in sorted(held) if held[q]), quarter_turns % 4


def _qubit(digits: str) -> int:
    if int(digits) > MAX_QUBIT_INDEX:
        raise CircuitError(f"qubit {digits} is past the highest index, {MAX_QUBIT_INDEX}. Renumber it.")
    return int(digits)


def _unfit(gate: Gate, word: str) -> CircuitError:
    reason = f"{gate.name} takes {gate.takes.value}, not {word[:40]!r}."
    if word.startswith(("(", "[")):
        reason += f" Remove the space before {word[0]!r}."
    elif gate.takes is Takes.QUBITS and _RECORD.fullmatch(word):
        reason += f" To let a record decide whether it runs, put it in a block: IF {word} {{ ... }}."
    elif "}" in word:
        reason += " A '}' must start its line."
    return CircuitError(reason)


def _check_groups(gate: Gate, targets: tuple[Target, ...]) -> None:
    if len(targets) % gate.arity:
        raise CircuitError(f"{gate.name} takes targets in groups of {gate.arity}, but has {len(targets)}.")
    for group in groups(targets, gate.arity):
        qubits = []
        for position, target in enumerate(group):
            if isinstance(target, int | Inverted):
                qubits.append(qubit_of(target))
            elif position not in FEEDBACK[gate.name]:
                raise CircuitError(
                    f"a classical bit cannot be target {position + 1} of {gate.name}: it can only be a "
                    "Z-type control. Swap the pair."
                )
        if len(set(qubits)) < len(qubits):
            raise CircuitError(f"{gate.name} acts on qubits {qubits} at once, but they must differ.")
