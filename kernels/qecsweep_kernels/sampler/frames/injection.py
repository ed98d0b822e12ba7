"""Any circuit, where partners are fully depolarized and readouts are fair coins.

Depolarizing its partner erases whatever a gate on a qubit that is out has done, so the gate may stay. The
history then only injects Pauli faults, and the compiled sampler takes those like any others. Each fault that
may be injected stands in the circuit as a site of probability 0, and has a bit in the layers' rows.
"""

from collections.abc import Sequence
from typing import NoReturn

from qecsweep_kernels.circuit.leakage import DEPOLARIZE, without_leakage
from qecsweep_kernels.circuit.model import Instruction, Record, Target
from qecsweep_kernels.circuit.relaxation import depends_on_state, twirl_of
from qecsweep_kernels.errors import CircuitError
from qecsweep_kernels.sampler.frames.axes import NotCssError
from qecsweep_kernels.sampler.frames.layers import Layers
from qecsweep_kernels.sampler.frames.timeline import Action, Timeline
from qecsweep_kernels.sampler.gadgets.noise import NoiseGadgets


class Injection:
    def __init__(self, layers: Layers, obstacle: NotCssError) -> None:
        self.instructions: list[Instruction] = []  # the circuit written out, with no leakage
        self.sources: list[int] = []  # the channels among those whose sites are those bits, in order
        self._layers, self._obstacle = layers, obstacle
        self._gadgets, self._line = NoiseGadgets(layers.contents.qubits), 0

    def run(self, action: Action, timeline: Timeline) -> None:
        rules = self._layers.rules
        for state, qubits, partner, readout in (
            ("leaked", timeline.leaked, rules.leaked_partner, rules.leaked_readout),
            ("lost", timeline.lost, rules.lost_partner, rules.lost_readout),
        ):
            if qubits.isdisjoint(action.qubits):
                continue
            if action.is_pair_gate and partner != DEPOLARIZE:
                raise self._refusal(
                    action, f"is skipped on a {state} qubit", f'{state}_partner = "depolarize"'
                )
            if action.collapses_qubits and action.instruction.name.startswith("M") and readout != 0.5:
                raise self._refusal(
                    action, f"has a biased result on a {state} qubit", f"{state}_readout = 0.5"
                )
        instruction, self._line = action.instruction, action.instruction.line
        if instruction.name == "LEAKAGE" and depends_on_state(instruction):
            raise CircuitError(
                f"leakage by level is sampled exactly only by frames, but at line {self._obstacle.line} "
                f"{self._obstacle.reason}. LEAKAGE({twirl_of(instruction).args[0]:g}), from both levels "
                "alike, runs in any circuit.",
                instruction.line,
            )
        self.instructions += self._gadgets.of(without_leakage(instruction))

    def add_readout_noise(self, action: Action) -> None:
        """The sampler adds it."""

    def pauli_flips(self, qubits: Sequence[int]) -> list[tuple[int, int]]:
        return list(zip(self._new_sites("X_ERROR", qubits), self._new_sites("Z_ERROR", qubits), strict=True))

    def record_flips(self, lookbacks: Sequence[int]) -> list[int]:
        return self._new_sites("READOUT_NOISE", list(map(Record, lookbacks)))

    def levels(self, action: Action, qubits: Sequence[int]) -> NoReturn:
        raise self._refusal(action, "favours a level", "leaked_return = 0.5")

    def _new_sites(self, name: str, targets: Sequence[Target]) -> list[int]:
        layers, line = self._layers, self._line
        if targets:
            self.sources.append(len(self.instructions))
            self.instructions.append(Instruction(name, (0.0,), tuple(targets), line=line))
        first, layers.num_last_bits = layers.num_last_bits, layers.num_last_bits + len(targets)
        return [layers.flip("last", index) for index in range(first, layers.num_last_bits)]

    def _refusal(self, action: Action, what: str, rule: str) -> CircuitError:
        return CircuitError(
            f"{action.instruction.name} {what}, which is sampled exactly only in a CSS circuit, but at line "
            f"{self._obstacle.line} {self._obstacle.reason}. To sample another model instead, set "
            f"{rule} under [leakage].",
            action.instruction.line,
        )
