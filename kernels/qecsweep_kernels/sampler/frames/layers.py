"""Gathering layers, and the layout of the words that they work on."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from qecsweep_kernels.circuit.contents import Contents
from qecsweep_kernels.sampler.tables.slices import (
    CHUNK_SITES,
    FIRST_CHUNK,
    FIRST_QUBIT_WORD,
    KIND,
    ONES,
    QUBIT_WORDS,
    SITES,
    STRIDE,
)
from qecsweep_kernels.shots.bits import word_count

ALWAYS = 4 * ONES + 1  # as a term of a parity
NEVER = 0


@dataclass(slots=True)
class Source:
    """A channel, but for its probabilities."""

    number: int
    masks: tuple[int, ...]
    most_sites: int = 1


class Layers:
    """The outputs are in the order of a row: detectors with heralds, observables, and last what varies."""

    def __init__(self, contents: Contents) -> None:
        """`contents` counts the heralds."""
        self.contents = contents
        self.rows: list[list[int]] = []
        self.operands = array("i")
        self.sources: dict[int, Source] = {}
        self.qubits = {q: 4 * (FIRST_QUBIT_WORD + QUBIT_WORDS * i) for i, q in enumerate(contents.qubits)}
        self.first_output_word = FIRST_QUBIT_WORD + QUBIT_WORDS * len(contents.qubits)
        self.parity_words = word_count(contents.num_detectors), word_count(contents.num_observables)
        self._may_grow = False

    def flip(self, part: Literal["detector", "observable", "last"], index: int) -> int:
        parts_before = ("detector", "observable", "last").index(part)
        return 4 * (self.first_output_word + 64 * sum(self.parity_words[:parts_before]) + index) + 1

    def herald(self, record: int) -> int:
        first = self.contents.num_detectors - self.contents.num_heralds
        return self.flip("detector", first + record) if self.contents.num_heralds else NEVER

    def add(
        self,
        kind: int,
        stride: int,
        operands: Sequence[int],
        source: int | None = None,
        masks: tuple[int, ...] = (1,),
        joins: bool = False,
    ) -> None:
        """With `joins`, these sites share no written word with those of another call that says so."""
        if not operands:
            return
        sites, channel = len(operands) // stride, 0
        if source is not None:
            known = self.sources.setdefault(source, Source(len(self.sources), masks))
            known.most_sites, channel = max(known.most_sites, min(sites, CHUNK_SITES)), known.number
        if joins and self._may_grow and (self.rows[-1][KIND], self.rows[-1][STRIDE]) == (kind, stride):
            self.rows[-1][SITES] += sites
        else:
            self.rows.append([kind, channel, len(self.operands), sites, stride, self.num_chunks])
        self.operands.extend(operands)
        self._may_grow = joins

    @property
    def num_chunks(self) -> int:
        return self.rows[-1][FIRST_CHUNK] - (-self.rows[-1][SITES] // CHUNK_SITES) if self.rows else 0
