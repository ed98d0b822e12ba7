"""The layers that draw which qubits are out, and what that does to their partners and readouts.

Only leakage from one level depends on the quantum state, and that is the `StateModel`'s to draw. The rest
reaches the state as flips, whose meaning that model gives.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Protocol

from qecsweep_kernels.circuit.contents import records_appended
from qecsweep_kernels.circuit.gates import GATES, Kind
from qecsweep_kernels.circuit.leakage import HERALDS, SKIP
from qecsweep_kernels.circuit.model import Circuit, Inverted
from qecsweep_kernels.circuit.targets import groups
from qecsweep_kernels.sampler.frames import layout
from qecsweep_kernels.sampler.frames.layers import Layers
from qecsweep_kernels.sampler.frames.timeline import Action, Timeline


class StateModel(Protocol):
    def run(self, action: Action, timeline: Timeline) -> None:
        """The action as it is where no qubit is out."""

    def add_readout_noise(self, action: Action) -> None: ...

    def pauli_flips(self, qubits: Sequence[int]) -> Sequence[tuple[int, int]]:
        """For X and for Z on each qubit, now."""

    def record_flips(self, lookbacks: Sequence[int]) -> Sequence[int]: ...

    def levels(self, action: Action, qubits: Sequence[int]) -> Sequence[tuple[int, int]]:
        """Of each qubit, now, as a layer's operands."""


def add_history(
    circuit: Circuit,
    layers: Layers,
    state: StateModel,
    watch: Callable[[Action, Timeline], None] | None = None,
) -> None:
    """`watch` is called before each action."""
    rules = layers.rules
    timeline, num_records = Timeline(circuit, rules), 0

    def with_flips(qubits: Sequence[int]) -> list[int]:
        flips = state.pauli_flips(qubits)
        return [part for q, (x, z) in zip(qubits, flips, strict=True) for part in (layers.qubits[q], x, z)]

    def add_readouts(action: Action) -> None:
        places = [i for i, q in enumerate(action.qubits) if rules.false_herald or timeline.may_be_out(q)]
        lookbacks = [len(action.qubits) - place for place in places]
        operands: list[int] = []
        for place, back, flip in zip(places, lookbacks, state.record_flips(lookbacks), strict=True):
            inverted = isinstance(action.instruction.targets[place], Inverted)
            operands += layers.qubits[action.qubits[place]], flip, layers.herald(num_records - back), inverted
        layers.add(layout.READOUT, 4, operands)

    def add_returns(action: Action, qubits: Sequence[int]) -> None:
        if rules.leaked_return == 0.5:
            layers.add(layout.RELAX, 3, with_flips(qubits), action.source)
        elif qubits:
            sites = zip(groups(with_flips(qubits), 3), state.levels(action, qubits), strict=True)
            layers.add(
                layout.RELAX, 5, list(chain(*(flips + level for flips, level in sites))), action.source
            )

    for action in timeline:
        name, qubits = action.instruction.name, action.qubits
        if watch:
            watch(action, timeline)
        state.run(action, timeline)
        num_records += records_appended(action.instruction)
        if name in ("LEAKAGE", "LOSS") and len(action.instruction.args) == 1:
            kind = layout.LOSE if name == "LOSS" else layout.LEAK
            layers.add(kind, 1, [layers.qubits[qubit] for qubit in qubits], action.source)
        elif name in ("RELAX", "RL"):
            add_returns(action, [q for q in qubits if q in timeline.leaked])
        elif name in HERALDS:
            flips = state.record_flips(range(len(qubits), 0, -1))
            sites = ((layers.qubits[q], f, HERALDS.index(name)) for q, f in zip(qubits, flips, strict=True))
            layers.add(layout.HERALD, 3, list(chain.from_iterable(sites)), action.source)
        elif action.is_pair_gate:
            # The qubits whose absence does anything to a partner.
            acting = timeline.leaked if rules.spread or rules.leaked_partner != SKIP else set()
            acting = acting | timeline.lost if rules.lost_partner != SKIP else acting
            pairs = (pair for pair in groups(qubits, 2) if not acting.isdisjoint(pair))
            layers.add(layout.PARTNERS, 6, with_flips(list(chain.from_iterable(pairs))))
        elif action.collapses_qubits:
            if GATES[name].appends_records:
                add_readouts(action)
            if GATES[name].kind is not Kind.MEASURE:
                layers.add(layout.RESTORE, 1, [layers.qubits[q] for q in qubits if timeline.may_be_out(q)])
        state.add_readout_noise(action)
