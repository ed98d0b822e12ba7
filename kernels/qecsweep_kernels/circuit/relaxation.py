"""Noise that depends on the state: relaxation, biased readouts, and leakage from one level."""

import math
from dataclasses import replace
from typing import NamedTuple

from qecsweep_kernels.circuit.gates import BY_LEVEL, DAMPING
from qecsweep_kernels.circuit.model import Circuit, Instruction, Product, rewritten, written
from qecsweep_kernels.errors import CircuitError


class Damping(NamedTuple):
    """Populations relax by the factor exp(-decay), and coherences by exp(-dephasing)."""

    decay: float  # t / T1
    dephasing: float  # t / T2, which is at least half of that
    excited: float = 0  # the population of |1> in equilibrium

    @staticmethod
    def of(channel: Instruction) -> "Damping":
        if channel.name == "THERMAL_RELAXATION":
            return Damping(*channel.args)
        decay = -math.log1p(-channel.args[0]) if channel.args[0] < 1 else math.inf
        return Damping(decay, decay / 2)

    @property
    def relaxed(self) -> float:
        return -math.expm1(-self.decay)

    @property
    def twirl(self) -> tuple[float, float, float]:
        """The chances of X, Y and Z that shrink each axis as much, but favour neither level."""
        flip = self.relaxed / 4
        return flip, flip, max(0, -math.expm1(-self.dephasing) / 2 - flip)


def depends_on_state(instruction: Instruction) -> bool:
    return instruction.name in DAMPING or (instruction.name in BY_LEVEL and len(instruction.args) == 2)


def first_state_noise(circuit: Circuit) -> Instruction | None:
    return next(filter(depends_on_state, written(circuit)), None)


def check_no_pauli_observable(circuit: Circuit) -> None:
    """It stands for the flips that Pauli faults make, and other noise makes none."""
    for include in (each for each in written(circuit) if each.name == "OBSERVABLE_INCLUDE"):
        if Product in map(type, include.targets) and (channel := first_state_noise(circuit)):
            raise CircuitError(
                f"a Pauli in OBSERVABLE_INCLUDE has no meaning beside {channel.name} (line {channel.line}). "
                "Measure it, and include the record.",
                include.line,
            )


def twirl_of(instruction: Instruction) -> Instruction:
    """The same noise on a qubit that is as often 0 as 1. Any other instruction is returned as it is."""
    if not depends_on_state(instruction):
        return instruction
    if instruction.name in DAMPING:
        return replace(instruction, name="PAULI_CHANNEL_1", args=Damping.of(instruction).twirl)
    return replace(instruction, args=(sum(instruction.args) / 2,))


def with_state_noise_twirled(circuit: Circuit) -> Circuit:
    return rewritten(circuit, lambda each: [twirl_of(each)]) if first_state_noise(circuit) else circuit
