"""A leaky circuit as Pauli faults for a decoder, each with its chance and with the herald that tells of it.

A skipped gate is the ideal gate on a qubit that has been put in the state which the gate ignores. So a qubit
that is out is flipped at random before its first gate, and again wherever the axis of its gates changes.
Chances are averages over shots, and treat the qubits as independent.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from math import prod
from typing import NamedTuple

from qecsweep_kernels.circuit.contents import DETECTORS, contents_of, records_appended
from qecsweep_kernels.circuit.gates import GATES, Kind
from qecsweep_kernels.circuit.leakage import HERALDS, count_heralds, rules_of, without_leakage
from qecsweep_kernels.circuit.model import Circuit, Instruction, Record, unrolled
from qecsweep_kernels.circuit.targets import groups
from qecsweep_kernels.sampler.frames.axes import CONTROLLED, LETTERS, Axes
from qecsweep_kernels.sampler.frames.timeline import Action, Timeline

PROBE_TAG = "leakage probe "
_PROBE_CHANCE = 0.01  # any would do: only what a probe flips is read
_NEGLIGIBLE = 1e-12  # as a share of a probability: what rounding leaves of none

Herald = tuple[str, int]  # ("detector", its index), or ("probe", that of the record which detectors read)


class Share(NamedTuple):
    """One cause's shares in an edge add, but only up to the largest `most`: two coins are one coin."""

    probe: int
    chance: float
    most: float
    cause: Hashable
    earlier: int | None = None  # the probe of the same absence's flip before this, about the same axis


class _Waiting(NamedTuple):
    """A fault that no later herald has told of yet. The last two fields are for the herald before it."""

    share: Share
    staying: float
    herald: Herald | None
    known: float


class Stay(NamedTuple):
    chance: float  # that a qubit which is out stays so
    qubit: int
    line: int  # at which it first may leave


@dataclass(eq=False, slots=True)
class _Absence:
    """Of one qubit, as leaked or as lost. The numbers are probabilities."""

    out: float = 0
    fresh: float = 0  # out, and not yet when last used
    known: float = 0  # out, and told by `herald`
    herald: Herald | None = None
    staying: float = 1  # a running product of the chances of staying out
    waiting: list[_Waiting] = field(default_factory=list)
    flipped: dict[int, dict[int, float]] = field(default_factory=dict)  # out, by axis and latest probe
    returns: list[tuple[int, float]] = field(default_factory=list)  # the records before each, and its chance
    line: int = 0

    def leave(self, chance: float, line: int) -> None:
        self.line = self.line or line * (chance > 0)
        self.fresh += (1 - self.out) * chance
        self.out += (1 - self.out) * chance

    def add(self, probe: int, chance: float, earlier: int | None = None) -> None:
        if chance > _NEGLIGIBLE * self.out:
            share = Share(probe, chance, self.out / 2, self, earlier)
            self.waiting.append(_Waiting(share, self.staying, self.herald, self.known / self.out))


class Exposure:
    def __init__(self, circuit: Circuit, horizon: int | None = None) -> None:
        """A herald tells of no fault that lies more than `horizon` records before or after it."""
        contents = contents_of(circuit)
        self._horizon = horizon
        self._records_at: dict[Herald | int, int] = {}  # how many come before each herald and each probe
        self.instructions: list[Instruction] = []  # with tagged probes, and with no leakage
        self.shares: defaultdict[Herald | None, list[Share]] = defaultdict(list)
        self.herald_chances: dict[Herald, float] = {}
        self._rules = rules_of(circuit)
        self._first_herald = contents.num_detectors
        self._num_heralds = count_heralds(circuit, contents.num_measurements)
        self._absences = {qubit: (_Absence(), _Absence()) for qubit in contents.qubits}
        self._axes, self._last_axis = Axes(contents.qubits), dict.fromkeys(contents.qubits, 0)
        self._read_records = set(_records_in_detectors(circuit))
        self._num_records = self._num_probes = 0
        for action in Timeline(circuit, self._rules):
            self._run(action)
            self._num_records += records_appended(action.instruction)
        for absences in self._absences.values():
            for absence in absences:
                self._settle(absence)
        self.instructions += [Instruction("DETECTOR")] * self._num_heralds

    def longest_stay(self, records: range) -> Stay | None:
        """Throughout those records, among the qubits whose faults there a herald tells of."""
        shares = chain.from_iterable(self.shares[herald] for herald in self.herald_chances)
        causes = {share.cause for share in shares if self._records_at[share.probe] in records}
        return max(
            (
                Stay(prod(1 - chance for at, chance in absence.returns if at in records), qubit, absence.line)
                for qubit, absences in self._absences.items()
                for absence in absences
                if absence in causes
            ),
            key=lambda stay: stay.chance,
            default=None,
        )

    def _run(self, action: Action) -> None:
        instruction, qubits = action.instruction, action.qubits
        gate, chance = GATES[instruction.name], instruction.args[0] if instruction.args else 0
        if gate.name in HERALDS:
            self._herald_records(action, 1 - chance)
            return
        letters = CONTROLLED.get(gate.name, ()) if action.is_pair_gate else ()
        if len(letters) == 1:
            for position, qubit in enumerate(qubits):
                self._use(qubit, letters[0][position % 2])
        elif action.collapses_qubits and gate.appends_records:
            for record, qubit in enumerate(qubits, self._num_records):
                self._read(qubit, gate.basis, record)
        self.instructions.append(without_leakage(instruction))
        if gate.name in ("LEAKAGE", "LOSS"):
            for qubit in qubits:
                self._absences[qubit][gate.name == "LOSS"].leave(chance, instruction.line)
        elif gate.name in ("RELAX", "RL"):
            for qubit in qubits:
                self._relax(qubit, 1 if gate.name == "RL" else chance)
        elif action.is_pair_gate:
            for pair in groups(qubits, 2):
                self._after_gate(pair, instruction.line, is_controlled=len(letters) == 1)
        elif gate.kind is Kind.CLIFFORD:
            self._axes.turn(gate.name, qubits)
        elif gate.kind in (Kind.NON_CLIFFORD, Kind.MEASURE, Kind.MEASURE_RESET, Kind.RESET):
            self._last_axis.update(dict.fromkeys(qubits, 0))
            for qubit in qubits if gate.kind in (Kind.MEASURE_RESET, Kind.RESET) else ():
                self._return(self._absences[qubit][0], self._rules.reset_restores)
                self._return(self._absences[qubit][1], self._rules.reset_reloads)
                for absence in self._absences[qubit]:
                    absence.flipped = {}  # no flip lasts through a reset

    def _use(self, qubit: int, letter: str) -> None:
        """About a new axis, any qubit that is out is flipped. About the same, only one that just left."""
        axis = self._axes.bases[qubit][LETTERS[letter]][0]
        is_same, self._last_axis[qubit] = axis == self._last_axis[qubit], axis
        for absence in self._absences[qubit]:
            if absence.fresh if is_same else absence.out:
                probe = self._probe(qubit, "XZ"[letter == "X"])
                flipped = absence.flipped.setdefault(axis, {})
                if is_same:
                    share = Share(probe, absence.fresh / 2, absence.out / 2, absence)
                    absence.waiting.append(_Waiting(share, absence.staying, None, 0))
                    flipped[probe] = absence.fresh
                else:
                    absence.add(probe, max(absence.out - sum(flipped.values()), 0) / 2)
                    for earlier, chance in flipped.items():
                        absence.add(probe, chance / 2, earlier)
                    absence.flipped[axis] = {probe: absence.out}
            absence.fresh = 0

    def _after_gate(self, pair: tuple[int, ...], line: int, is_controlled: bool) -> None:
        rules, spreads = self._rules, [self._absences[qubit][0].out * self._rules.spread for qubit in pair]
        for qubit, partner in (pair, pair[::-1]):
            for absence, (x, y, z) in zip(
                self._absences[qubit], (rules.leaked_partner, rules.lost_partner), strict=True
            ):
                for letter, chance in (("X", x + y), ("Z", y + z)):
                    self._fault(absence, partner, letter, chance if is_controlled else 0.5)
                    self._fault(absence, qubit, letter, 0 if is_controlled else 0.5)
        for qubit, chance in zip(pair[::-1], spreads, strict=True):
            self._absences[qubit][0].leave(chance, line)

    def _read(self, qubit: int, basis: str, record: int) -> None:
        self._last_axis[qubit] = 0
        self._use(qubit, basis)
        if self._num_heralds:
            rules, herald = self._rules, ("detector", self._first_herald + record)
            leaked, lost = self._absences[qubit]
            self.herald_chances[herald] = max(0, 1 - leaked.out - lost.out) * rules.false_herald
            self._tell(leaked, herald, rules.leakage_herald)
            self._tell(lost, herald, rules.loss_herald)

    def _herald_records(self, action: Action, efficiency: float) -> None:
        for record, qubit in enumerate(action.qubits, self._num_records):
            herald = "probe", self._num_probes
            self._num_probes += 1
            self.instructions.append(Instruction("MPAD", (_PROBE_CHANCE,), (0,), f"{PROBE_TAG}{herald[1]}"))
            if record in self._read_records:
                self.herald_chances[herald] = 0
                self._tell(self._absences[qubit][HERALDS.index(action.instruction.name)], herald, efficiency)

    def _relax(self, qubit: int, chance: float) -> None:
        leaked = self._absences[qubit][0]
        waiting, leaked.waiting = leaked.waiting, []
        for letter in "XZ":
            self._fault(leaked, qubit, letter, chance / 2)
        self._settle(leaked)  # no later herald sees a qubit that is back
        leaked.waiting = waiting
        self._return(leaked, chance)

    def _return(self, absence: _Absence, chance: float) -> None:
        absence.returns.append((self._num_records, chance))
        absence.out *= 1 - chance
        absence.fresh *= 1 - chance
        absence.known *= 1 - chance
        absence.staying *= 1 - chance
        absence.flipped = {
            axis: {probe: out * (1 - chance) for probe, out in flipped.items()}
            for axis, flipped in absence.flipped.items()
            if chance < 1
        }
        if absence.staying < 1e-100:
            self._settle(absence)
            absence.staying = 1

    def _fault(self, absence: _Absence, qubit: int, letter: str, chance: float) -> None:
        """With this chance, whenever the absent qubit is out."""
        if chance and absence.out:
            absence.add(self._probe(qubit, letter), chance * absence.out)

    def _probe(self, qubit: int, letter: str) -> int:
        tag = f"{PROBE_TAG}{self._num_probes}"
        self._records_at[self._num_probes] = self._num_records
        self.instructions.append(Instruction(f"{letter}_ERROR", (_PROBE_CHANCE,), (qubit,), tag))
        self._num_probes += 1
        return self._num_probes - 1

    def _tell(self, absence: _Absence, herald: Herald, efficiency: float) -> None:
        """A waiting fault goes to this herald as far as the qubit has stayed out since, and is seen."""
        if not (efficiency and absence.out):
            return
        self._records_at[herald] = self._num_records
        for share, staying, _, _ in absence.waiting:
            self._split(share, herald, efficiency * absence.staying / staying)
        absence.waiting, absence.herald, absence.known = [], herald, efficiency * absence.out
        self.herald_chances[herald] += absence.known

    def _settle(self, absence: _Absence) -> None:
        """No later herald will tell of the waiting faults, so they go to the one before."""
        for share, _, herald, known in absence.waiting:
            self._split(share, herald, known)
        absence.waiting = []

    def _split(self, share: Share, herald: Herald | None, told: float) -> None:
        if herald and self._horizon is not None:
            told *= abs(self._records_at[herald] - self._records_at[share.probe]) <= self._horizon
        for key, part in ((herald, told), (None, 1 - told)):
            if part > _NEGLIGIBLE:
                self.shares[key].append(share._replace(chance=share.chance * part, most=share.most * part))


def _records_in_detectors(circuit: Circuit) -> Iterator[int]:
    count = 0
    for instruction in unrolled(circuit):
        if instruction.name in DETECTORS:
            yield from (count - t.lookback for t in instruction.targets if isinstance(t, Record))
        count += records_appended(instruction)
