"""The core: the noiseless circuit as steps on a state vector of the active qubits.

Bit q of a mask is active qubit q. The axis of masks (x, z) is X**x * Z**z, times i if that is not Hermitian.
"""

from dataclasses import dataclass

from qecsweep_kernels.sampler.compiler.signature import Signature


@dataclass(frozen=True, slots=True)
class Rotate:
    """exp(-i * pi * a * axis / 2), where a sums the terms (sign, half-turns), each negated by its sign.

    Qubits that are new below `width` start in |0>. A term whose sign is None is never negated.
    """

    x: int
    z: int
    terms: tuple[tuple[int | None, float], ...]
    width: int


@dataclass(frozen=True, slots=True)
class Measure:
    """Measure Z**z, add `effect` to the shot's signature on -1, and retire qubit `width - 1`.

    The new amplitude i is the old i if that has the measured parity, and otherwise the old i ^ partner.
    """

    z: int
    partner: int
    width: int
    effect: Signature
    position: int  # among the operations


@dataclass(frozen=True, slots=True)
class Expect:
    """Output the expectation value of the axis, negated by the shot's bit in `column`."""

    x: int
    z: int
    width: int
    column: int


Step = Rotate | Measure | Expect


@dataclass(frozen=True, slots=True)
class Core:
    steps: tuple[Step, ...]
    constant: Signature
    # Each is added to a shot's signature with probability 1/2. By position, in the order of their running.
    coins: dict[int, Signature]
    gauge: tuple[Signature, ...]  # adding one of these changes nothing about the distribution of outputs
    width: int
    peak_line: int | None

    @property
    def live_signs(self) -> int:
        """The Pauli operations whose signs matter."""
        terms = (term for step in self.steps if isinstance(step, Rotate) for term in step.terms)
        return sum(1 << sign for sign, _ in terms if sign is not None)
