"""Adding the TICKs that a circuit lacks, so that a qubit has one operation in a moment and others can idle.

Invariant: a moment that needs no TICK stays as it is written.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, takewhile

from qecsweep.noise.add_noise import Qubits, is_marked
from qecsweep.noise.earliest import earliest_moments, timed_sites
from qecsweep_kernels.circuit.gates import END_IF, IF
from qecsweep_kernels.circuit.model import Circuit, Instruction, Repeat, written

_ENDS_MOMENT = ("TICK", IF, END_IF)


def scheduled(circuit: Circuit, allows_sequences: bool) -> Circuit:
    """With `allows_sequences`, a moment between a circuit's own TICKs may use the same site many times."""
    return _TickInserter(allows_sequences and any(each.name == "TICK" for each in written(circuit))).block(
        circuit
    )


class _TickInserter:
    def __init__(self, allows_sequences: bool) -> None:
        self._allows_sequences = allows_sequences

    def block(self, circuit: Circuit) -> Circuit:
        items: list[Instruction | Repeat] = []
        start = 0
        for end, item in enumerate(circuit):
            if isinstance(item, Instruction) and item.name in _ENDS_MOMENT:
                span, start = circuit[start:end], end + 1
                never_idles = item.name == "TICK" and is_marked(item) and not _has_tick(span)
                items += (*(span if never_idles else self._span(span)), item)
        return (*items, *self._span(circuit[start:]))

    def _span(self, span: Circuit) -> Circuit:
        """What lies between two TICKs. No operation moves into a loop or out of it."""
        items: list[Instruction | Repeat] = []
        sites: list[Qubits] = []  # of the moment so far
        for part in self._parts(span):
            if sites and self._clash(sites, _first_sites(written(part))):
                items.append(_tick(part[0].line))
                sites = []
            items += part
            sites = ([] if _has_tick(part) else sites) + _last_sites(part)
        return tuple(items)

    def _parts(self, span: Circuit) -> Iterator[Circuit]:
        for kind, alike in groupby(span, type):
            items = tuple(alike)
            if kind is Instruction:
                yield self._straight(items)
            yield from (self._loop(item) for item in items if isinstance(item, Repeat))

    def _straight(self, items: Circuit) -> Circuit:
        sites = _first_sites(written(items))
        qubits = [qubit for site in (set(sites) if self._allows_sequences else sites) for qubit in site]
        if len(qubits) == len(set(qubits)):
            return items
        first, *later = moments = earliest_moments([*written(items)])
        if sum(any(map(timed_sites, moment)) for moment in moments) == 1:
            return items
        return (*first, *(item for moment in later for item in (_tick(moment[0].line), *moment)))

    def _loop(self, loop: Repeat) -> Circuit:
        body = self.block(loop.body)
        if loop.count == 1 or not self._clash(_last_sites(body), _first_sites(written(body))):
            return (replace(loop, body=body),)
        return (*body, replace(loop, count=loop.count - 1, body=(_tick(loop.line), *body)))

    def _clash(self, before: list[Qubits], after: list[Qubits]) -> bool:
        new = set(after).difference(before if self._allows_sequences else ())
        return not set().union(*before).isdisjoint(set().union(*new))


def _first_sites(instructions: Iterable[Instruction]) -> list[Qubits]:
    moment = takewhile(lambda instruction: instruction.name not in _ENDS_MOMENT, instructions)
    return [site for instruction in moment for site in timed_sites(instruction)]


def _last_sites(circuit: Circuit) -> list[Qubits]:
    return _first_sites(reversed([*written(circuit)]))


def _has_tick(circuit: Circuit) -> bool:
    return any(instruction.name in _ENDS_MOMENT for instruction in written(circuit))


def _tick(line: int) -> Instruction:
    return Instruction("TICK", line=line)
