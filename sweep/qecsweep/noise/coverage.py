"""How many of a circuit's operations get no noise, whatever put the noise there.

A gate or a reset is noisy if noise acts on one of its qubits in its moment. A measurement is noisy if its
result can flip: by its argument, by READOUT_NOISE, or by noise just before it. An idle qubit counts once in
each moment.
"""

from collections import Counter
from dataclasses import dataclass, field

from qecsweep.noise.add_noise import COLLAPSES, is_operation, is_stochastic, qubits_of
from qecsweep.noise.places import GATE_PLACES, IDLE, MEASURE, RESET, places_of
from qecsweep_kernels.circuit.contents import contents_of, records_appended
from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG, END_IF, GATES, IF, Kind, Takes
from qecsweep_kernels.circuit.leakage import HERALDS
from qecsweep_kernels.circuit.model import Circuit, Instruction, Record, Repeat
from qecsweep_kernels.circuit.targets import groups


def without_noise(circuit: Circuit) -> dict[str, tuple[int, int]]:
    """For each kind of place, those that get no noise and all of them, with loops written out."""
    tally = _Coverage(len(contents_of(circuit).qubits))
    tally.block(circuit, passes=1)
    if tally.latest:
        tally.end_moment(passes=1)
    places = (*GATE_PLACES, MEASURE, RESET, IDLE)
    return {place: (tally.total[place] - tally.noisy[place], tally.total[place]) for place in places}


def _is_noise(instruction: Instruction) -> bool:
    if GATES[instruction.name].kind is Kind.NON_CLIFFORD:
        return instruction.tag == COHERENT_NOISE_TAG and any(instruction.args)
    return is_stochastic(instruction) and instruction.name not in ("RELAX", *HERALDS)


@dataclass(slots=True)
class _Operation:
    place: str
    is_noisy: bool = False


@dataclass
class _Coverage:
    num_qubits: int
    total: Counter[str] = field(default_factory=Counter)
    noisy: Counter[str] = field(default_factory=Counter)
    latest: dict[int, _Operation | None] = field(default_factory=dict)  # by qubit, in this moment
    disturbed: set[int] = field(default_factory=set)  # by noise, since their last operation in this moment
    records: list[_Operation | None] = field(default_factory=list)

    def block(self, circuit: Circuit, passes: int) -> None:
        for item in circuit:
            if isinstance(item, Repeat):
                self.block(item.body, passes)
                if item.count > 1:  # all later passes start alike
                    self.block(item.body, passes * (item.count - 1))
            elif item.name == "TICK" or (item.name in (IF, END_IF) and (self.latest or self.disturbed)):
                self.end_moment(passes)
            elif is_operation(item):
                self._operation(item, passes)
            else:
                self.records += [None] * records_appended(item)
                if _is_noise(item):
                    self._noise(item, passes)

    def end_moment(self, passes: int) -> None:
        self.total[IDLE] += passes * (self.num_qubits - len(self.latest))
        self.noisy[IDLE] += passes * len(self.disturbed.difference(self.latest))
        self.latest, self.disturbed = {}, set()

    def _operation(self, instruction: Instruction, passes: int) -> None:
        gate = GATES[instruction.name]
        for site in map(qubits_of, groups(instruction.targets, gate.arity)):
            own = {place: _Operation(place) for place in places_of(gate, len(site))[1:] if site}
            self.total.update(dict.fromkeys(own, passes))
            if gate.appends_records:
                self.records.append(own.get(MEASURE))
                if any(instruction.args) or self.disturbed.intersection(site):
                    self._mark(own.get(MEASURE), passes)
            last = None if gate.kind is Kind.MEASURE or not own else [*own.values()][-1]
            if gate.kind not in COLLAPSES and self.disturbed.intersection(site).difference(self.latest):
                self._mark(last, passes)
            self.latest.update(dict.fromkeys(site, last))
            self.disturbed.difference_update(site)

    def _noise(self, instruction: Instruction, passes: int) -> None:
        for target in () if GATES[instruction.name].takes is Takes.BITS else instruction.targets:
            if isinstance(target, Record) and target.lookback <= len(self.records):
                self._mark(self.records[-target.lookback], passes)
            for qubit in qubits_of((target,)):
                self._mark(self.latest.get(qubit), passes)
                self.disturbed.add(qubit)

    def _mark(self, operation: _Operation | None, passes: int) -> None:
        if operation and not operation.is_noisy:
            operation.is_noisy = True
            self.noisy[operation.place] += passes
