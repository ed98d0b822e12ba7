"""Signatures: all that a Pauli fault can do. It negates later rotations, and flips outputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.sampler.compiler.masks import lowest_bit


class Signature(NamedTuple):
    """A vector over GF(2). Outputs are a set because a large circuit has many, and a fault flips few."""

    signs: int = 0  # bit j belongs to Pauli operation j
    outputs: frozenset[int] = frozenset()

    def __xor__(self, other: "Signature") -> "Signature":
        return Signature(self.signs ^ other.signs, self.outputs ^ other.outputs)

    def __bool__(self) -> bool:
        return bool(self.signs or self.outputs)

    def with_signs(self, mask: int) -> "Signature":
        return self if self.signs & mask == self.signs else Signature(self.signs & mask, self.outputs)


NOTHING = Signature()


def output(column: int) -> Signature:
    return Signature(0, frozenset((column,)))


def total(signatures: Iterable[Signature]) -> Signature:
    signs = 0
    outputs: set[int] = set()
    for signature in signatures:
        signs ^= signature.signs
        outputs ^= signature.outputs
    return Signature(signs, frozenset(outputs))


@dataclass(frozen=True, slots=True)
class OutputColumns:
    """Output columns: detectors from 0, then observables, signs of expectation values, and measurements.

    Nothing about the other columns may depend on the measurements, so that asking for them changes no shot.
    """

    first_observable: int
    first_exp_val: int
    first_measurement: int

    @classmethod
    def of(cls, contents: Contents) -> "OutputColumns":
        parities = contents.num_detectors + contents.num_observables
        return cls(contents.num_detectors, parities, parities + contents.num_exp_vals)


class Span:
    """A subspace of signatures in echelon form. Pivots are signs first, then outputs below `end`."""

    def __init__(self, end: int) -> None:
        self._end = end
        self._by_sign: dict[int, Signature] = {}
        self._sign_pivots = 0
        self._by_output: dict[int, Signature] = {}

    def reduced(self, signature: Signature) -> Signature:
        while hits := signature.signs & self._sign_pivots:
            signature ^= self._by_sign[lowest_bit(hits)]
        while self._by_output and (columns := [c for c in signature.outputs if c in self._by_output]):
            signature ^= self._by_output[min(columns)]
        return signature

    def basis(self) -> list[Signature]:
        """With no pivot in any but its own member, so that a reduction adds one for each pivot it meets."""
        for column in sorted(self._by_output, reverse=True):
            self._by_output[column] = self.reduced(self._by_output[column] ^ output(column)) ^ output(column)
        for sign in sorted(self._by_sign, reverse=True):
            pivot = Signature(1 << sign)
            self._by_sign[sign] = self.reduced(self._by_sign[sign] ^ pivot) ^ pivot
        return [*self._by_sign.values(), *self._by_output.values()]

    def add(self, signature: Signature) -> tuple[Signature, bool]:
        """The signature reduced, and whether it has enlarged the span."""
        signature = self.reduced(signature)
        if signature.signs:
            self._by_sign[lowest_bit(signature.signs)] = signature
            self._sign_pivots |= signature.signs & -signature.signs
        elif (column := min(signature.outputs, default=self._end)) < self._end:
            self._by_output[column] = signature
        else:
            return signature, False
        return signature, True
