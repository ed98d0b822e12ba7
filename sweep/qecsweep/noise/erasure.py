"""Turning a fraction of a circuit's depolarizing errors into heralded erasures.

Invariant: the circuit's own detectors keep their indices and read the same results. A detector for each
herald follows the last of them.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from qecsweep.noise.add_noise import is_marked, is_operation, qubits_of
from qecsweep.noise.places import IDLE, places_of
from qecsweep_kernels.circuit.contents import records_appended
from qecsweep_kernels.circuit.gates import GATES
from qecsweep_kernels.circuit.model import Circuit, Instruction, Record, Repeat, rewritten, written
from qecsweep_kernels.circuit.size import check_unrolled, refuse_stream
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

    # The detectors of all passes' heralds follow the loop.
    refuse_stream(erased := rewritten(circuit, converted), "The noise layer 'erasure'")
    records = _Records()
    erased = records.block(erased)
    end, line = records.count, circuit[-1].line
    erased += tuple(Instruction("DETECTOR", (), (Record(end - at),), line=line) for at in records.heralds)
    check_unrolled(erased)
    return erased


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


class _Records:
    """Moves each rec[-k] past the new heralds."""

    def __init__(self) -> None:
        self.count = 0
        self.heralds: list[int] = []  # where each is among all records
        self._own: list[int] = []

    def block(self, circuit: Circuit) -> Circuit:
        items: list[Instruction | Repeat] = []
        for item in circuit:
            items += self._loop(item) if isinstance(item, Repeat) else [self._instruction(item)]
        return tuple(items)

    def _instruction(self, instruction: Instruction) -> Instruction:
        targets = tuple(
            Record(self.count - self._own[-target.lookback]) if isinstance(target, Record) else target
            for target in instruction.targets
        )
        start, self.count = self.count, self.count + records_appended(instruction)
        (self.heralds if instruction.tag == _NEW else self._own).extend(range(start, self.count))
        return replace(instruction, targets=targets, tag=instruction.tag.replace(_NEW, ""))

    def _loop(self, loop: Repeat) -> Iterator[Instruction | Repeat]:
        """A pass that looks back to before the loop may differ from the rest."""
        lookbacks = (t.lookback for each in written(loop.body) for t in each.targets if isinstance(t, Record))
        reach, first_own = max(lookbacks, default=0), len(self._own)
        passes: list[Circuit] = []
        while len(passes) < loop.count:
            count, own, heralds = self.count, len(self._own), len(self.heralds)
            passes.append(self.block(loop.body))
            if own - first_own >= reach or self.count == count:
                step, left = self.count - count, loop.count - len(passes)
                for positions, start in ((self._own, own), (self.heralds, heralds)):
                    last = positions[start:]
                    positions += [at + step * later for later in range(1, left + 1) for at in last]
                self.count += step * left
                passes += passes[-1:] * left
        for body, same in groupby(passes):
            times = len(list(same))
            yield from body if times == 1 else [replace(loop, count=times, body=body)]
