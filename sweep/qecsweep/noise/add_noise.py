"""Adding noise to a circuit's operations, and to the idle qubits of each moment, which ends at a TICK.

The edges of an IF block also end a moment, so its moments take time only in the shots that run it.

Invariant: a REPEAT block gets the noise that it would get if it were written out.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import filterfalse, groupby
from operator import itemgetter
from typing import NamedTuple

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.gates import COHERENT_NOISE_TAG, END_IF, GATES, IF, Gate, Kind
from qecsweep_kernels.circuit.limits import MAX_UNROLLED_SIZE
from qecsweep_kernels.circuit.model import (
    Circuit,
    Instruction,
    Inverted,
    Product,
    Record,
    Repeat,
    Target,
    written,
)
from qecsweep_kernels.circuit.size import check_size
from qecsweep_kernels.circuit.targets import groups, measured_product
from qecsweep_kernels.errors import CircuitError

NOISELESS_TAG = "noiseless"
COLLAPSES = (Kind.MEASURE, Kind.MEASURE_RESET, Kind.RESET)

Group = tuple[Target, ...]
Qubits = tuple[int, ...]
Channel = Instruction  # as yet without targets


class Operation(NamedTuple):
    gate: Gate
    sites: list[Qubits]
    times: int = 1


@dataclass(slots=True)
class Moment:
    """What has happened since the last TICK."""

    busy: set[int] = field(default_factory=set)
    operations: list[Operation] = field(default_factory=list)  # those that get noise
    follows_edge: bool = False  # a block's edge has ended the moment before, so a TICK adds no empty one


class NoiseRules:
    """A method may raise CircuitError, and need not give the line."""

    @property
    def idles(self) -> bool:
        """Whether any noise depends on the circuit's moments."""
        return True

    @property
    def knows_durations(self) -> bool:
        """Whether `idle` adds up the time of a qubit's operations, so that a moment may hold several."""
        return False

    def result_flip(self, gate: Gate, site: Qubits) -> float | None:
        return None

    def result_bias(self, gate: Gate, site: Qubits) -> tuple[float, float] | None:
        """The chances that a 0 and a 1 are misread, where they differ."""
        return None

    def after(self, gate: Gate, sites: list[Qubits]) -> Iterable[Instruction]:
        return ()

    def idle(self, moment: Moment, idle: Qubits) -> Iterable[Instruction]:
        return ()


def on(channel: Channel | None, qubits: Sequence[int]) -> list[Instruction]:
    return [replace(channel, targets=tuple(qubits))] if channel and qubits else []


def reset_flip(gate: Gate, p: float) -> Channel:
    return Channel("Z_ERROR" if gate.basis == "X" else "X_ERROR", (p,))


def is_clean(circuit: Circuit) -> bool:
    """Noise that is tagged as noiseless does not count."""
    return not any(map(_is_own_noise, written(circuit)))


def require_clean(circuit: Circuit) -> None:
    for instruction in written(circuit):
        if _is_own_noise(instruction):
            raise CircuitError(
                f"{instruction.name} is noise already, and a model is for a clean circuit. Remove the model, "
                f"or tag the line {instruction.name}[{NOISELESS_TAG}] to keep it as it is.",
                instruction.line,
            )


def is_operation(instruction: Instruction) -> bool:
    gate = GATES[instruction.name]
    is_noise = gate.kind is Kind.NOISE or instruction.tag == COHERENT_NOISE_TAG
    return not (is_noise or gate.kind is Kind.ANNOTATION or gate.name == "MPAD")


def add_noise(circuit: Circuit, rules: NoiseRules) -> Circuit:
    adder = _NoiseAdder(rules, contents_of(circuit).qubits)
    check_size(noisy := adder.block(circuit))
    return (*noisy, *adder.idle(circuit[-1].line)) if adder.moment.busy else noisy


class _NoiseAdder:
    def __init__(self, rules: NoiseRules, qubits: Qubits) -> None:
        self._rules, self._qubits = rules, qubits
        self._idle_targets = 0
        self.moment = Moment()

    def block(self, circuit: Circuit) -> Circuit:
        items: list[Instruction | Repeat] = []
        for item in circuit:
            if isinstance(item, Repeat):
                items += self._loop(item)
            elif item.name == "TICK":
                items += (*(() if is_marked(item) else self.idle(item.line)), item)
                self.moment = Moment()
            elif item.name in (IF, END_IF):
                items += (*(self.idle(item.line) if self.moment.busy else ()), item)
                self.moment = Moment(
                    follows_edge=item.name == END_IF or bool(self.moment.busy) or self.moment.follows_edge
                )
            else:
                with _at(item.line):
                    items += self._instruction(item)
        return tuple(items)

    def idle(self, line: int) -> list[Instruction]:
        moment = self.moment
        if (moment.busy or moment.follows_edge) and not moment.operations:
            return []
        idle = tuple(filterfalse(moment.busy.__contains__, self._qubits))
        with _at(line):
            noise = [replace(channel, line=line) for channel in self._rules.idle(moment, idle)]
        # A short file can idle so many qubits that memory would run out before the whole is checked.
        self._idle_targets += sum(len(channel.targets) for channel in noise)
        if self._idle_targets > MAX_UNROLLED_SIZE:
            raise CircuitError(
                f"with the noise of its idle qubits, the circuit passes the limit of {MAX_UNROLLED_SIZE:,} "
                "instructions and targets here. Use fewer layers.",
                line,
            )
        return noise

    def _loop(self, loop: Repeat) -> Circuit:
        """The first pass continues the moment before the loop. All later passes start alike."""
        moment, start = self.moment, len(self.moment.operations)
        first = self.block(loop.body)
        if loop.count == 1:
            return first
        if self.moment is moment:
            own = moment.operations[start:]
            moment.operations[start:] = (each._replace(times=each.times * loop.count) for each in own)
        elif (later := self.block(loop.body)) != first:
            return (*first, replace(loop, count=loop.count - 1, body=later))
        return (replace(loop, body=first),)

    def _instruction(self, instruction: Instruction) -> list[Instruction]:
        if not is_operation(instruction):
            return [instruction]
        own = list(groups(instruction.targets, GATES[instruction.name].arity))
        sites = list(filter(None, map(qubits_of, own)))
        self.moment.busy.update(*sites)
        if is_marked(instruction) or not sites:
            return [instruction]
        self.moment.operations.append(Operation(GATES[instruction.name], sites))
        return [item for run in _disjoint_runs(own) for item in self._run(instruction, run)]

    def _run(self, instruction: Instruction, run: list[Group]) -> Iterator[Instruction]:
        gate, sites = GATES[instruction.name], list(map(qubits_of, run))
        flips = [self._rules.result_flip(gate, site) if gate.appends_records else None for site in sites]
        for flip, alike in groupby(zip(flips, run, strict=True), key=itemgetter(0)):
            args = instruction.args if flip is None else (flip + sum(instruction.args) * (1 - 2 * flip),)
            yield replace(instruction, args=args, targets=tuple(each for _, group in alike for each in group))
        yield from self._biases(instruction, run) if gate.appends_records else ()
        for _, same_size in groupby(filter(None, sites), key=len):
            yield from (
                replace(each, line=instruction.line) for each in self._rules.after(gate, [*same_size])
            )

    def _biases(self, measurement: Instruction, run: list[Group]) -> Iterator[Instruction]:
        gate, records = GATES[measurement.name], defaultdict[tuple[float, float], list[Record]](list)
        for index, group in enumerate(run):
            if bias := self._rules.result_bias(gate, qubits_of(group)):
                is_inverted = measured_product(gate, group)[1]  # the device reads first, and `!` comes after
                records[(bias[1], bias[0]) if is_inverted else bias].append(Record(len(run) - index))
        for bias, targets in records.items():
            yield Instruction("READOUT_NOISE", bias, tuple(targets), line=measurement.line)


@contextmanager
def _at(line: int) -> Iterator[None]:
    try:
        yield
    except CircuitError as error:
        raise CircuitError(error.reason, line) from None


def qubits_of(group: Group) -> Qubits:
    """None for a classically controlled Pauli, which only changes how later results are read."""
    qubits = []
    for target in group:
        if isinstance(target, Product):
            qubits += [qubit for qubit, _ in target.factors]
        elif isinstance(target, int | Inverted):
            qubits.append(target if isinstance(target, int) else target.qubit)
        else:
            return ()
    return tuple(qubits)


def _disjoint_runs(groups: list[Group]) -> Iterator[list[Group]]:
    """In `CX 0 1 1 2`, the first gate's noise must come before the second gate."""
    run: list[Group] = []
    used: set[int] = set()
    for group in groups:
        if used.intersection(qubits_of(group)):
            yield run
            run, used = [], set()
        run.append(group)
        used.update(qubits_of(group))
    yield run


def is_marked(instruction: Instruction) -> bool:
    return instruction.tag == NOISELESS_TAG


def _is_own_noise(instruction: Instruction) -> bool:
    return is_stochastic(instruction) and not is_marked(instruction)


def is_stochastic(instruction: Instruction) -> bool:
    acts = GATES[instruction.name].args_are_probabilities and instruction.name not in ("I_ERROR", "II_ERROR")
    return acts and any(instruction.args)
