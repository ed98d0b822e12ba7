"""Any circuit, where partners are fully depolarized and readouts are fair coins.

Depolarizing its partner erases whatever a gate on a qubit that is out has done, so the gate may stay. The
history then only switches Pauli faults on, and the compiled sampler takes those like any others.
"""

from collections.abc import Sequence

from qecsweep_kernels.circuit.leakage import DEPOLARIZE, Rules, without_leakage
from qecsweep_kernels.circuit.model import Instruction, Record, Target
from qecsweep_kernels.errors import CircuitError
from qecsweep_kernels.sampler.frames.axes import NotCssError
from qecsweep_kernels.sampler.frames.layers import Layers
from qecsweep_kernels.sampler.frames.steps import Step, Steps


class Switches:
    def __init__(self, rules: Rules, layers: Layers, obstacle: NotCssError) -> None:
        self.instructions: list[Instruction] = []  # the circuit written out, with no leakage
        self.sources: list[int] = []  # the channels among those whose sites are the switches, in order
        self.count = 0
        self._rules, self._layers, self._obstacle = rules, layers, obstacle

    def run(self, step: Step, steps: Steps) -> None:
        rules = self._rules
        for state, qubits, partner, readout in (
            ("leaked", steps.leaked, rules.leaked_partner, rules.leaked_readout),
            ("lost", steps.lost, rules.lost_partner, rules.lost_readout),
        ):
            if qubits.isdisjoint(step.qubits):
                continue
            if step.is_pair_gate and partner != DEPOLARIZE:
                raise self._refusal(step, f"is skipped on a {state} qubit", f'{state}_partner = "depolarize"')
            if step.collapses_qubits and step.instruction.name.startswith("M") and readout != 0.5:
                raise self._refusal(step, f"has a biased result on a {state} qubit", f"{state}_readout = 0.5")
        self.instructions.append(without_leakage(step.instruction))

    def add_readout_noise(self, step: Step) -> None:
        """The sampler adds it."""

    def pauli_flips(self, qubits: Sequence[int]) -> list[tuple[int, int]]:
        return list(zip(self._switches("X_ERROR", qubits), self._switches("Z_ERROR", qubits), strict=True))

    def record_flips(self, lookbacks: Sequence[int]) -> list[int]:
        return self._switches("READOUT_NOISE", list(map(Record, lookbacks)))

    def _switches(self, name: str, targets: Sequence[Target]) -> list[int]:
        if targets:
            self.sources.append(len(self.instructions))
            self.instructions.append(
                Instruction(name, (0.0,), tuple(targets), line=self.instructions[-1].line)
            )
        self.count += len(targets)
        return [self._layers.flip("last", index) for index in range(self.count - len(targets), self.count)]

    def _refusal(self, step: Step, what: str, rule: str) -> CircuitError:
        return CircuitError(
            f"{step.instruction.name} {what}, which is sampled exactly only in a CSS circuit, but at line "
            f"{self._obstacle.line} {self._obstacle.reason}. To sample another model instead, set "
            f"{rule} under [leakage].",
            step.instruction.line,
        )
