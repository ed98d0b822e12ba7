"""Gathering layers, which hold no probability, and joining them with a point's probabilities into tables."""

from array import array
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import compress, count, groupby
from typing import Literal, cast

import numpy as np

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.leakage import Paulis, count_heralds, rules_of
from qecsweep_kernels.circuit.model import Circuit, Instruction, written
from qecsweep_kernels.circuit.relaxation import depends_on_state
from qecsweep_kernels.sampler.frames import layout
from qecsweep_kernels.sampler.frames.layout import CHUNK_SITES, FIRST_QUBIT_WORD, QUBIT_WORDS, SITES
from qecsweep_kernels.sampler.frames.mixtures import event_probabilities
from qecsweep_kernels.sampler.tables.fault_rates import case_probabilities
from qecsweep_kernels.sampler.tables.thresholds import cumulative_cuts, gap_thresholds, thresholds
from qecsweep_kernels.shots.bits import word_count

ALWAYS = 4 * layout.ONES + 1  # as a term of a parity
NEVER = 0


@dataclass(slots=True)
class _LayerChannel:
    number: int
    masks: tuple[int, ...]  # by case, the flips of a site that happen
    most_sites: int = 1  # of a chunk


Pool = tuple[tuple[int, int], ...]  # sources, each with its number of sites


class Layers:
    """Outputs are in the order of a row: detectors with heralds, observables, and the *last* bits.

    Those are the records for frames, and otherwise the faults to inject.
    """

    def __init__(self, circuit: Circuit, herald_detectors: Sequence[int] | None = None) -> None:
        """By record, `herald_detectors` are empty detectors of the circuit's own, to hold the heralds."""
        own, self.rules = contents_of(circuit), rules_of(circuit)
        heralds = 0
        if herald_detectors is None:
            heralds = count_heralds(circuit, own.num_measurements)
            herald_detectors = range(own.num_detectors, own.num_detectors + heralds)
        self._herald_detectors = herald_detectors
        self.contents = replace(own, num_detectors=own.num_detectors + heralds, num_heralds=heralds)
        # Each qubit's first word, as an operand.
        self.qubits = {q: 4 * (FIRST_QUBIT_WORD + QUBIT_WORDS * i) for i, q in enumerate(own.qubits)}
        self.parity_words = word_count(self.contents.num_detectors), word_count(own.num_observables)
        self.num_last_bits = 0
        self._first_output_word = FIRST_QUBIT_WORD + QUBIT_WORDS * len(own.qubits)
        self._rows: list[list[int]] = []
        self._operands = array("i")
        self._ones = [layout.ONES]
        self._channels: dict[int | Pool, _LayerChannel] = {}  # by the source of their probabilities
        self._may_grow = False

    def flip(self, part: Literal["detector", "observable", "last"], index: int) -> int:
        parts_before = ("detector", "observable", "last").index(part)
        return 4 * (self._first_output_word + 64 * sum(self.parity_words[:parts_before]) + index) + 1

    def herald(self, record: int) -> int:
        return self.flip("detector", self._herald_detectors[record]) if self._herald_detectors else NEVER

    def cut(self) -> int:
        """The number of layers so far, none of which then grows."""
        self._may_grow = False
        return len(self._rows)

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
        rows, sites, channel = self._rows, len(operands) // stride, 0
        if source is not None:
            known = self._channels.setdefault(source, _LayerChannel(len(self._channels), masks))
            known.most_sites, channel = max(known.most_sites, min(sites, CHUNK_SITES)), known.number
        if joins and self._may_grow and (rows[-1][layout.KIND], rows[-1][layout.STRIDE]) == (kind, stride):
            rows[-1][SITES] += sites
        else:
            first_chunk = rows[-1][layout.FIRST_CHUNK] - (-rows[-1][SITES] // CHUNK_SITES) if rows else 0
            rows.append([kind, channel, len(self._operands), sites, stride, first_chunk])
        self._operands.extend(operands)
        self._may_grow = joins

    def pool(self) -> None:
        """Joins short layers of events in a row, as a device with a rate for each qubit has thousands.

        A pool draws events at its highest rate, and each site has cases of its own, of which one is nothing.
        """
        sources, runs = list(self._channels), list(self._poolable_runs())
        self._rows, first_chunk = [], 0
        for run in runs:
            row = run[0].copy()
            if len(run) > 1:
                pool = tuple((cast(int, sources[each[layout.CHANNEL]]), each[SITES]) for each in run)
                row[SITES], masks = sum(sites for _, sites in pool), self._channels[pool[0][0]].masks
                channel = _LayerChannel(len(self._channels), (*masks, 0), min(row[SITES], CHUNK_SITES))
                row[layout.CHANNEL] = self._channels.setdefault(pool, channel).number
            row[layout.FIRST_CHUNK], first_chunk = first_chunk, first_chunk - (-row[SITES] // CHUNK_SITES)
            self._rows.append(row)

    def _poolable_runs(self) -> Iterator[list[list[int]]]:
        channels = list(self._channels.values())

        def form(row: list[int]) -> object:
            if row[layout.KIND] > layout.LEAK_BY_LEVEL or row[SITES] >= CHUNK_SITES:
                return id(row)
            return row[layout.KIND], row[layout.STRIDE], channels[row[layout.CHANNEL]].masks

        for _, alike in groupby(self._rows, form):
            run: list[list[int]] = []
            used: set[int] = set()
            for row in alike:
                start = row[layout.FIRST_OPERAND]
                operands = self._operands[start : start + row[SITES] * row[layout.STRIDE]]
                words = {operand >> 2 for operand in operands} - {NEVER}
                if not used.isdisjoint(words):
                    yield run
                    run, used = [], set()
                run.append(row)
                used |= words
            yield run

    def with_settings(self, reference: Sequence[int], postselect: Sequence[int]) -> "Layers":
        """A copy, as other tasks share these. Its outputs start as the reference, and it discards."""
        layers, detectors = copy(self), self.contents.num_detectors
        layers._rows, layers._operands, layers._ones = (
            copy(self._rows),
            copy(self._operands),
            copy(self._ones),
        )
        for index in compress(count(), reference):
            flip = (
                self.flip("detector", index)
                if index < detectors
                else self.flip("observable", index - detectors)
            )
            layers._ones.append(flip // 4)
        layers.add(layout.DISCARD, len(postselect), [self.flip("detector", index) for index in postselect])
        return layers

    def tables(self, circuit: Circuit, kept_last_bits: int) -> layout.LayerTables:
        """With the probabilities of this circuit, which otherwise equals the one that gave the layers."""
        rules = self.rules
        instructions = [*written(circuit), Instruction("RELAX", (rules.seepage,))]  # the last is source -1
        channels: list[tuple[int, int, int, int]] = []
        cuts: list[int] = []
        gaps, first_gaps, num_gaps = [np.zeros(0, np.uint64)], {}, 0
        masks: list[int] = []
        in_use = {row[layout.CHANNEL] for row in self._rows}
        for source, channel in self._channels.items():
            if channel.number not in in_use:  # all its sites are in pools
                channels.append((0, 0, 0, 0))
                continue
            cases = len(channel.masks)
            chance, own_cuts = _chance_and_cuts(instructions, source, cases)
            kind = chance, layout.GROUP_SHOTS * channel.most_sites
            if kind not in first_gaps:
                gaps.append(gap_thresholds(*kind))
                first_gaps[kind], num_gaps = num_gaps, num_gaps + len(gaps[-1])
            channels.append((first_gaps[kind], len(cuts), cases, cases * (len(own_cuts) > cases)))
            cuts += own_cuts
            masks += channel.masks * (len(own_cuts) // cases)
        return layout.LayerTables(
            layers=np.array(self._rows, np.int32).reshape(-1, 6),
            operands=np.array(self._operands, np.int32),
            ones=np.array(self._ones, np.int32),
            channels=np.array(channels, np.int32).reshape(-1, 4),
            gaps=np.concatenate(gaps),
            case_cuts=np.array(cuts, np.uint64),
            case_masks=np.array(masks, np.uint64),
            partners=thresholds([_x_then_z(rules.leaked_partner), _x_then_z(rules.lost_partner)]),
            readouts=thresholds([rules.leaked_readout, rules.lost_readout]),
            returns=thresholds([rules.reset_restores, rules.reset_reloads]),
            heralds=thresholds([rules.leakage_herald, rules.loss_herald, rules.false_herald]),
            spread=thresholds([rules.spread])[0],
            returns_as_one=thresholds([rules.leaked_return])[0],
            num_layers=len(self._rows),
            num_ones=len(self._ones),
            num_words=self.flip("last", 64 * word_count(self.num_last_bits)) // 4,
            first_output_word=self._first_output_word,
            row_words=sum(self.parity_words) + word_count(kept_last_bits),
        )


def _chance_and_cuts(
    instructions: Sequence[Instruction], source: int | Pool, num_cases: int
) -> tuple[float, list[int]]:
    """The chance of an event at a site, and the cuts between its cases: for a pool, site after site."""
    if isinstance(source, int):
        probabilities = _probabilities(instructions, source, num_cases)
        return sum(probabilities), cumulative_cuts(probabilities)
    members = [(_probabilities(instructions, own, num_cases - 1), sites) for own, sites in source]
    most = max(sum(own) for own, _ in members)
    return most, [cut for own, sites in members for cut in cumulative_cuts([*own, most - sum(own)]) * sites]


def _probabilities(instructions: Sequence[Instruction], source: int, num_cases: int) -> tuple[float, ...]:
    if depends_on_state(instructions[source]):
        return event_probabilities(instructions[source])
    if instructions[source].args:
        return case_probabilities(instructions, source, num_cases)
    return (float(instructions[source].name == "RL"),)  # or a herald that never misses


def _x_then_z(paulis: Paulis) -> tuple[float, float, float]:
    """The chance of an X part; then that of a Z part where there is an X, and where there is none."""
    x, y, z = paulis
    return x + y, y and y / (x + y), z and z / max(z, 1 - x - y)
