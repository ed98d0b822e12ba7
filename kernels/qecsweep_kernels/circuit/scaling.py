"""Changing the strength of a circuit's noise."""

from dataclasses import replace

from qecsweep_kernels.circuit.arguments import check_arguments
from qecsweep_kernels.circuit.contents import rotates
from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG, GATES
from qecsweep_kernels.circuit.model import Circuit, Instruction, rewritten
from qecsweep_kernels.errors import CircuitError


def scale_noise(circuit: Circuit, factor: float) -> Circuit:
    """Multiply every probability, and every time of relaxation, by `factor`. Rotations are left alone."""

    def scaled(instruction: Instruction) -> list[Instruction]:
        gate = GATES[instruction.name]
        if not gate.args_are_probabilities or factor == 1:
            return [instruction]
        # 15 digits, so that 0.001 scaled to 0.003 is the circuit that says 0.003.
        args = tuple(float(f"{arg * factor:.15g}") for arg in instruction.args)
        if gate.name == "THERMAL_RELAXATION":  # its excited share is a temperature
            args = args[:2] + instruction.args[2:]
        try:
            check_arguments(gate, args)
        except CircuitError as error:
            raise CircuitError(
                f"scaled by {factor:g}, {error.reason} Use a smaller p.", instruction.line
            ) from None
        return [replace(instruction, args=args)]

    return rewritten(circuit, scaled)


def without_coherent_noise(circuit: Circuit) -> Circuit:
    return rewritten(circuit, lambda i: [] if rotates(i) and i.tag == COHERENT_NOISE_TAG else [i])
