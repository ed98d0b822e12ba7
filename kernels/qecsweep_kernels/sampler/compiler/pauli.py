"""Pauli operators, dense as bit masks and sparse as slots."""

from collections.abc import Iterable
from typing import NamedTuple

from qecsweep_kernels.sampler.compiler.masks import bits


class Pauli(NamedTuple):
    """i**phase * X**x * Z**z, where bit q of a mask is qubit q."""

    x: int
    z: int
    phase: int = 0

    def times(self, other: "Pauli") -> "Pauli":
        phase = self.phase + other.phase + 2 * (self.z & other.x).bit_count()
        return Pauli(self.x ^ other.x, self.z ^ other.z, phase & 3)

    def times_i(self) -> "Pauli":
        return Pauli(self.x, self.z, (self.phase + 1) & 3)

    def anticommutes(self, other: "Pauli") -> bool:
        return bool(((self.x & other.z) ^ (self.z & other.x)).bit_count() & 1)

    def below(self, width: int) -> "Pauli":
        """Without its Z factors from qubit `width` up, where it must have no X."""
        return Pauli(self.x, self.z & ((1 << width) - 1), self.phase)

    @property
    def negated(self) -> bool:
        """Whether a Hermitian Pauli is minus its axis. The axis of (x, z) has phase 0 or 1."""
        return self.phase >= 2

    def sparse(self) -> "SparsePauli":
        return SparsePauli((*(2 * q for q in bits(self.x)), *(2 * q + 1 for q in bits(self.z))), self.phase)


class SparsePauli(NamedTuple):
    """i**phase times its slots in order. Slot 2q is X on qubit q, and slot 2q + 1 is Z."""

    slots: tuple[int, ...] = ()
    phase: int = 0


_OFFSETS = {"I": (), "X": (0,), "Y": (0, 1), "Z": (1,)}


def sparse_pauli(factors: Iterable[tuple[int, str]], negated: bool = False) -> SparsePauli:
    slots: list[int] = []
    phase = 2 * negated
    for qubit, letter in factors:
        slots += [2 * qubit + offset for offset in _OFFSETS[letter]]
        phase += letter == "Y"
    return SparsePauli(tuple(slots), phase & 3)
