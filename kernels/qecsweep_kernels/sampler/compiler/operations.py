"""The few operations that every instruction is lowered to.

Qubits are numbered densely, and records are counted back from the latest, so the passes of a loop share
their operations.
"""

import math
from dataclasses import dataclass

from qecsweep_kernels.sampler.compiler.pauli import SparsePauli


@dataclass(frozen=True, slots=True)
class Clifford:
    """One of Stim's one- or two-qubit gates, on groups of qubits that do not overlap."""

    name: str
    slots: tuple[list[int], ...]  # for each slot of the gate, that slot of every group


@dataclass(frozen=True, slots=True)
class Rotation:
    """exp(-i * pi * half_turns * axis / 2)."""

    axis: SparsePauli
    half_turns: float
    line: int

    @property
    def quarter_turns(self) -> int | None:
        """Set if the rotation is a Clifford."""
        doubled = 2 * math.fmod(self.half_turns, 2)
        return int(doubled) % 4 if doubled.is_integer() else None


@dataclass(frozen=True, slots=True)
class Measurement:
    """Collapse onto an eigenstate of `axis`. A reset is unrecorded, and applies `correction` after a -1."""

    axis: SparsePauli
    line: int
    recorded: bool = True
    inverted: bool = False
    correction: SparsePauli | None = None
    flips_record: int = 0  # the lookback of an earlier record that a -1 flips


@dataclass(frozen=True, slots=True)
class Feedback:
    lookback: int
    pauli: SparsePauli


@dataclass(frozen=True, slots=True)
class Fault:
    """A Pauli, and a flip of the record `lookback` unless that is 0."""

    slots: tuple[int, ...] = ()
    lookback: int = 0


@dataclass(frozen=True, slots=True)
class PauliNoise:
    """At each site, at most one case happens. Bit i of a case selects fault i of the site.

    `source` is the position of the (first) instruction with the probabilities, among those written.
    """

    source: int
    cases: tuple[int, ...]
    # Site after site. Where each is one slot, as nearly all are, they are bare numbers.
    faults: list[int] | tuple[Fault, ...]

    @property
    def num_sites(self) -> int:
        return len(self.faults) // max(self.cases).bit_length()


@dataclass(frozen=True, slots=True)
class Dephasing:
    """Apply a stabilizer with probability 1/2, so that a Pauli observable that it flips is random."""

    pauli: SparsePauli


@dataclass(frozen=True, slots=True)
class Parity:
    """XOR records, and the flips of Paulis, into an observable, or into a new detector if that is None."""

    observable: int | None
    lookbacks: tuple[int, ...]
    slots: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Expectation:
    axis: SparsePauli
    line: int
    frame: int | None = None  # the observable whose records so far negate the value


Operation = Clifford | Rotation | Measurement | Feedback | PauliNoise | Dephasing | Parity | Expectation
