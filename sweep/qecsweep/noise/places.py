"""Noise at chosen places: after some gates, measurements or resets, or on idle qubits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from qecsweep.noise.add_noise import COLLAPSES, Channel, Moment, NoiseRules, Qubits, on
from qecsweep.noise.models import no_rule
from qecsweep_kernels.circuit.gates import ALIASES, GATES, Gate, Kind, Takes
from qecsweep_kernels.circuit.model import Instruction
from qecsweep_kernels.errors import InputError, suggestion

GATE_PLACES = ("1q", "2q", "3q")
IDLE, MEASURE, RESET = "idle", "measure", "reset"
_WORDS = (*GATE_PLACES, MEASURE, RESET, IDLE)
_OF_COLLAPSES = {Kind.MEASURE: (MEASURE,), Kind.RESET: (RESET,), Kind.MEASURE_RESET: (MEASURE, RESET)}


def known_place(word: str) -> str | None:
    """A kind of operation, or a gate's canonical name."""
    if word.lower() in _WORDS:
        return word.lower()
    gate = GATES.get(ALIASES.get(word.upper(), word.upper()))
    return gate.name if gate and gate.kind not in (Kind.NOISE, Kind.ANNOTATION) else None


def place_named(word: str) -> str:
    if (place := known_place(word)) is None:
        raise InputError(f"{word!r} is neither a gate's name nor a kind of place. {suggestion(word, _WORDS)}")
    return place


def places_of(gate: Gate, size: int) -> tuple[str, ...]:
    """Its name, then its kinds."""
    return gate.name, *(_OF_COLLAPSES[gate.kind] if gate.kind in COLLAPSES else [f"{min(size, 3)}q"])


def measures(place: str) -> bool:
    return place == MEASURE or (place in GATES and GATES[place].appends_records)


def size_of(place: str) -> int | None:
    """The number of qubits of its sites, or None if that varies."""
    if gate := GATES.get(place):
        return gate.arity if gate.takes is Takes.QUBITS else None
    return {"1q": 1, "2q": 2, RESET: 1, IDLE: 1}.get(place)


@dataclass(frozen=True)
class AtPlaces(NoiseRules):
    places: frozenset[str]
    channel: Callable[[int], Channel | None]  # from the number of qubits of a site

    @property
    def idles(self) -> bool:
        return IDLE in self.places

    def after(self, gate: Gate, sites: list[Qubits]) -> Iterable[Instruction]:
        if self.places.isdisjoint(places_of(gate, size := len(sites[0]))):
            return ()
        if (channel := self.channel(size)) is None:
            raise no_rule(gate, size)
        return on(channel, [qubit for site in sites for qubit in site])

    def idle(self, moment: Moment, idle: Qubits) -> Iterable[Instruction]:
        return on(self.channel(1), idle) if self.idles else ()
