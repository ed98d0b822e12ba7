"""Turning a fraction of a circuit's depolarizing errors into heralded erasures.

Invariant: the circuit's own detectors keep their indices and read the same results. A detector for each
herald follows the last of them. Only in a stream, whose detectors nobody sees, does it follow its herald.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from qecsweep.noise.add_noise import is_marked, is_operation, qubits_of
from qecsweep.noise.places import IDLE, places_of
from qecsweep_kernels.circuit.contents import records_appended
from qecsweep_kernels.circuit.gates import GATES
from qecsweep_kernels.circuit.model import Circuit, Instruction, Record, Repeat, rewritten, written
from qecsweep_kernels.circuit.size import long_loop
from qecsweep_kernels.circuit.targets import groups
from qecsweep_kernels.errors import CircuitError

_ERASURES = {"DEPOLARIZE1": "HERALDED_ERASE", "DEPOLARIZE2": "HERALDED_ERASE2"}
_OTHER_PAULI_NOISE = ("DEPOLARIZE3", "PAULI_CHANNEL_1", "PAULI_CHANNEL_2", "PAULI_CHANNEL_3")
_NEW = "\n"  # a tag that no parsed instruction can have


def with_erasures(circuit: Circuit, fraction: float, places: frozenset[str]) -> Circuit:
    """A channel belongs to the last operation on its qubits in its moment, or else to their idling."""
    last: dict[int, tuple[str, ...]] = {}

    def converted(instruction: Instruction) -> Iterator[Instruction]:
        gate = GATES[instruction.name]
        if gate.name == "TICK":
            last.clear()
        elif is_operation(instruction):
            for site in map(qubits_of, groups(instruction.targets, gate.arity)):
                last.update(dict.fromkeys(site, places_of(gate, len(site))))
        elif gate.name in (*_ERASURES, *_OTHER_PAULI_NOISE) and not is_marked(instruction):
            for is_chosen, sites in groupby(
                map(qubits_of, groups(instruction.targets, gate.arity)),
                key=lambda site: all(not places.isdisjoint(last.get(qubit, [IDLE])) for qubit in site),
            ):
                part = replace(instruction, targets=tuple(qubit for site in sites for qubit in site))
                yield from _split(part, fraction) if is_chosen else [part]
            return
        yield instruction

    records = _Records()
    erased = records.block(rewritten(circuit, converted))
    if long_loop(streamed := rewritten(erased, _with_detectors)):
        return streamed
    end, line = records.count, circuit[-1].line
    detectors = (
        Instruction("DETECTOR", (), (Record(end - at),), line=line) for at in records.heralds.since(0)
    )
    return (*rewritten(erased, lambda each: [_untagged(each)]), *detectors)


def _with_detectors(instruction: Instruction) -> list[Instruction]:
    lookbacks = range(records_appended(instruction) * (instruction.tag == _NEW), 0, -1)
    detectors = (Instruction("DETECTOR", (), (Record(back),), line=instruction.line) for back in lookbacks)
    return [_untagged(instruction), *detectors]


def _untagged(instruction: Instruction) -> Instruction:
    return replace(instruction, tag="") if instruction.tag == _NEW else instruction


def _split(channel: Instruction, fraction: float) -> list[Instruction]:
    """An erasure hides a Pauli error, so this leaves p (1 - fraction) of those with no erasure."""
    if channel.name not in _ERASURES:
        raise CircuitError(
            f"Only DEPOLARIZE1 and DEPOLARIZE2 can become erasures, not {channel.name}. "
            "Leave this place out of the layer's `after`.",
            channel.line,
        )
    erased = channel.args[0] * fraction
    rest = (channel.args[0] - erased) / (1 - erased) if erased < 1 else 0.0
    return [
        replace(channel, args=(rest,)),
        replace(channel, name=_ERASURES[channel.name], args=(erased,), tag=_NEW),
    ]


class _Positions:
    """A list of places among the records, in which a loop's repeats are not written out."""

    def __init__(self) -> None:
        self.count = 0
        self._firsts = [0]  # the index at which each run starts
        self._runs: list[tuple[list[int], int]] = [([], 0)]  # a pass, and the step from one to the next

    def __getitem__(self, index: int) -> int:
        run = bisect_right(self._firsts, index) - 1
        places, step = self._runs[run]
        passes, within = divmod(index - self._firsts[run], len(places))
        return places[within] + step * passes

    def since(self, start: int) -> Iterator[int]:
        return map(self.__getitem__, range(start, self.count))

    def extend(self, places: range) -> None:
        self._runs[-1][0].extend(places)
        self.count += len(places)

    def repeat(self, start: int, step: int, times: int) -> None:
        """Those from `start` on come so many times more."""
        last = [at + step for at in self.since(start)] if times else []
        self._firsts += [self.count, self.count + times * len(last)]
        self._runs += [(last, step), ([], 0)]
        self.count = self._firsts[-1]


class _Records:
    """Moves each rec[-k] past the new heralds."""

    def __init__(self) -> None:
        self.count = 0
        self.heralds, self._own = _Positions(), _Positions()

    def block(self, circuit: Circuit) -> Circuit:
        items: list[Instruction | Repeat] = []
        for item in circuit:
            items += self._loop(item) if isinstance(item, Repeat) else [self._instruction(item)]
        return tuple(items)

    def _instruction(self, instruction: Instruction) -> Instruction:
        targets = tuple(
            Record(self.count - self._own[self._own.count - target.lookback])
            if isinstance(target, Record)
            else target
            for target in instruction.targets
        )
        start, self.count = self.count, self.count + records_appended(instruction)
        (self.heralds if instruction.tag == _NEW else self._own).extend(range(start, self.count))
        return replace(instruction, targets=targets)

    def _loop(self, loop: Repeat) -> Iterator[Instruction | Repeat]:
        """A pass that looks back to before the loop may differ from the rest."""
        lookbacks = (t.lookback for each in written(loop.body) for t in each.targets if isinstance(t, Record))
        reach, first_own = max(lookbacks, default=0), self._own.count
        passes: list[tuple[Circuit, int]] = []
        for left in reversed(range(loop.count)):
            count, own, heralds = self.count, self._own.count, self.heralds.count
            body = self.block(loop.body)
            if own - first_own >= reach or self.count == count:
                step = self.count - count
                self._own.repeat(own, step, left)
                self.heralds.repeat(heralds, step, left)
                self.count += step * left
                passes.append((body, 1 + left))
                break
            passes.append((body, 1))
        for body, same in groupby(passes, itemgetter(0)):
            times = sum(times for _, times in same)
            yield from body if times == 1 else [replace(loop, count=times, body=body)]
