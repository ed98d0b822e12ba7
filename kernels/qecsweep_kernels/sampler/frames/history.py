"""The layers that draw which qubits are out, and what that does to their partners and readouts.

None of it depends on the quantum state. It reaches the state as flips, whose meaning a `State` gives.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Protocol

from qecsweep_kernels.circuit.contents import records_appended
from qecsweep_kernels.circuit.gates import GATES, Kind
from qecsweep_kernels.circuit.leakage import HERALDS, SKIP, Rules
from qecsweep_kernels.circuit.model import Circuit, Inverted
from qecsweep_kernels.circuit.targets import groups
from qecsweep_kernels.sampler.frames.layers import Layers
from qecsweep_kernels.sampler.frames.steps import Step, Steps
from qecsweep_kernels.sampler.tables import slices


class State(Protocol):
    def run(self, step: Step, steps: Steps) -> None:
        """The step as it is where no qubit is out."""

    def add_readout_noise(self, step: Step) -> None: ...

    def pauli_flips(self, qubits: Sequence[int]) -> Sequence[tuple[int, int]]:
        """For X and for Z on each qubit, now."""

    def record_flips(self, lookbacks: Sequence[int]) -> Sequence[int]: ...


def add_history(circuit: Circuit, rules: Rules, layers: Layers, state: State) -> None:
    steps, num_records = Steps(circuit, rules), 0

    def with_flips(qubits: Sequence[int]) -> list[int]:
        flips = state.pauli_flips(qubits)
        return [part for q, (x, z) in zip(qubits, flips, strict=True) for part in (layers.qubits[q], x, z)]

    def add_readouts(step: Step) -> None:
        places = [i for i, q in enumerate(step.qubits) if rules.false_herald or steps.may_be_out(q)]
        lookbacks = [len(step.qubits) - place for place in places]
        operands: list[int] = []
        for place, back, flip in zip(places, lookbacks, state.record_flips(lookbacks), strict=True):
            inverted = isinstance(step.instruction.targets[place], Inverted)
            operands += layers.qubits[step.qubits[place]], flip, layers.herald(num_records - back), inverted
        layers.add(slices.READOUT, 4, operands)

    for step in steps:
        name, qubits = step.instruction.name, step.qubits
        state.run(step, steps)
        num_records += records_appended(step.instruction)
        if name in ("LEAKAGE", "LOSS"):
            kind = slices.LOSE if name == "LOSS" else slices.LEAK
            layers.add(kind, 1, [layers.qubits[qubit] for qubit in qubits], step.source)
        elif name in ("RELAX", "RL"):
            layers.add(slices.RELAX, 3, with_flips([q for q in qubits if q in steps.leaked]), step.source)
        elif name in HERALDS:
            flips = state.record_flips(range(len(qubits), 0, -1))
            sites = ((layers.qubits[q], f, HERALDS.index(name)) for q, f in zip(qubits, flips, strict=True))
            layers.add(slices.HERALD, 3, list(chain.from_iterable(sites)), step.source)
        elif step.is_pair_gate:
            acting = steps.leaked if rules.spread or rules.leaked_partner != SKIP else set()
            acting = acting | steps.lost if rules.lost_partner != SKIP else acting
            pairs = (pair for pair in groups(qubits, 2) if not acting.isdisjoint(pair))
            layers.add(slices.PARTNERS, 6, with_flips(list(chain.from_iterable(pairs))))
        elif step.collapses_qubits:
            if GATES[name].appends_records:
                add_readouts(step)
            if GATES[name].kind is not Kind.MEASURE:
                layers.add(slices.RESTORE, 1, [layers.qubits[q] for q in qubits if steps.may_be_out(q)])
        state.add_readout_noise(step)
