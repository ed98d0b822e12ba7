"""A circuit written out in actions, with the qubits that may be out before each. No probability is read."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from qecsweep_kernels.circuit.gates import GATES, IF, Kind, Takes
from qecsweep_kernels.circuit.leakage import HERALDS, RULE, LeakageRules
from qecsweep_kernels.circuit.model import Circuit, Instruction, Inverted, Product, Repeat, written
from qecsweep_kernels.circuit.targets import disjoint_runs, groups, qubit_of
from qecsweep_kernels.errors import CircuitError

SEEPAGE = -1  # as a source: the RELAX that follows each TICK
COLLAPSES = (Kind.MEASURE, Kind.MEASURE_RESET, Kind.RESET)
_TOUCH_NO_QUBIT = ("I", "II", "QUBIT_COORDS", RULE)


class Action(NamedTuple):
    """An instruction, or as much of it as names no qubit twice."""

    source: int  # the instruction's position among those written
    instruction: Instruction
    qubits: tuple[int, ...] = ()  # empty for Pauli noise and feedback, and where the targets are no qubits

    @property
    def is_pair_gate(self) -> bool:
        gate = GATES[self.instruction.name]
        return bool(self.qubits) and gate.arity == 2 and gate.kind in (Kind.CLIFFORD, Kind.NON_CLIFFORD)

    @property
    def collapses_qubits(self) -> bool:
        gate = GATES[self.instruction.name]
        return bool(self.qubits) and gate.arity == 1 and gate.kind in COLLAPSES


class Timeline:
    """`leaked` and `lost` are as they may be just before the action that was last given."""

    def __init__(self, circuit: Circuit, rules: LeakageRules) -> None:
        self.leaked: set[int] = set()
        self.lost: set[int] = set()
        self._circuit, self._rules = circuit, rules

    def __iter__(self) -> Iterator[Action]:
        if self._rules.seepage and all(i.name != "TICK" for i in written(self._circuit)):
            raise CircuitError("seepage acts at each TICK, but the circuit has none. Add them, or use RELAX.")
        for action in _unrolled_actions(self._circuit, count()):
            self._check(action.instruction)
            yield action
            self._update(action)
            if action.instruction.name == "TICK" and self._rules.seepage and self.leaked:
                qubits = tuple(sorted(self.leaked))
                yield Action(
                    SEEPAGE,
                    replace(
                        action.instruction, name="RELAX", args=(self._rules.seepage,), targets=qubits, tag=""
                    ),
                    qubits,
                )

    def may_be_out(self, qubit: int) -> bool:
        return qubit in self.leaked or qubit in self.lost

    def _check(self, instruction: Instruction) -> None:
        """There are rules for gates on up to two qubits, and for measurements of one."""
        gate, targets = GATES[instruction.name], instruction.targets
        if gate.kind is Kind.NOISE:
            return
        if gate.name == IF:
            raise CircuitError(
                "a block cannot be sampled beside leakage or loss. Paulis under a record can, as in "
                "CX rec[-1] 0.",
                instruction.line,
            )
        is_unitary = gate.kind in (Kind.CLIFFORD, Kind.NON_CLIFFORD)
        if gate.takes is Takes.PRODUCTS:
            products = (t.factors for t in targets if isinstance(t, Product) and len(t.factors) > is_unitary)
            qubits = [qubit for factors in products for qubit, _ in factors]
        elif gate.name == "CROSSTALK" and (out := [*filter(self.may_be_out, map(qubit_of, targets))]):
            raise CircuitError(
                f"qubit {out[0]} may be leaked or lost here, and coherent crosstalk has no rule for that. "
                "Use its Pauli twirl, with twirl = true.",
                instruction.line,
            )
        elif gate.arity > 1 + is_unitary:
            qubits = list(map(qubit_of, targets))
        elif instruction.name == "OBSERVABLE_INCLUDE" and any(isinstance(t, Product) for t in targets):
            raise CircuitError(
                "a Pauli in OBSERVABLE_INCLUDE has no meaning beside leakage or loss. Measure it, and "
                "include the record.",
                instruction.line,
            )
        else:
            return
        for qubit in filter(self.may_be_out, qubits):
            state, cure = ("lost", "a reset") if qubit in self.lost else ("leaked", "RL or a reset")
            raise CircuitError(
                f"qubit {qubit} may be {state} here, and {instruction.name} has no rule for that. Write it "
                "with gates on one or two qubits and measurements of one, or bring the qubit back first "
                f"with {cure}.",
                instruction.line,
            )

    def _update(self, action: Action) -> None:
        name, qubits = action.instruction.name, action.qubits
        resets = GATES[name].kind in (Kind.MEASURE_RESET, Kind.RESET)
        if name in ("LEAKAGE", "LOSS"):
            (self.lost if name == "LOSS" else self.leaked).update(qubits)
        if name == "RL" or (resets and self._rules.reset_restores == 1):
            self.leaked.difference_update(qubits)
        if resets and self._rules.reset_reloads == 1:
            self.lost.difference_update(qubits)
        if self._rules.spread and action.is_pair_gate:
            self.leaked.update(*(pair for pair in groups(qubits, 2) if not self.leaked.isdisjoint(pair)))


def _unrolled_actions(circuit: Circuit, sources: Iterator[int]) -> list[Action]:
    actions: list[Action] = []
    for item in circuit:
        if isinstance(item, Repeat):
            actions += _unrolled_actions(item.body, sources) * item.count
        else:
            actions += _actions(next(sources), item)
    return actions


def _actions(source: int, instruction: Instruction) -> Iterator[Action]:
    name, targets = instruction.name, instruction.targets
    gate = GATES[name]
    is_pauli_noise = gate.kind is Kind.NOISE and name not in ("LEAKAGE", "LOSS", "RELAX", "RL", *HERALDS)
    if gate.takes is not Takes.QUBITS or is_pauli_noise or name in _TOUCH_NO_QUBIT:
        yield Action(source, instruction)
    elif all(isinstance(target, int | Inverted) for target in targets):
        qubits = tuple(map(qubit_of, targets))
        for start, end in disjoint_runs(qubits, gate.arity) if targets else ():
            yield Action(source, replace(instruction, targets=targets[start:end]), qubits[start:end])
    else:
        for pair in groups(targets, 2):
            plain = tuple(target for target in pair if isinstance(target, int))
            yield Action(source, replace(instruction, targets=pair), plain if len(plain) == 2 else ())
