"""From a shot's index back to its faults, and from those to the lines of the circuit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from qecsweep_kernels.circuit.gates import GATES
from qecsweep_kernels.circuit.model import Instruction, written
from qecsweep_kernels.circuit.targets import groups
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.estimators.stratified.enumeration import set_of_index
from qecsweep_kernels.estimators.stratified.fault_sets import acting
from qecsweep_kernels.estimators.stratified.faults import Faults, Origin, counted_faults, origins
from qecsweep_kernels.estimators.stratified.sampler import StrataSampler
from qecsweep_kernels.sampler.compiler.signature_table import Indices
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.shots.records import Shots, unpacked


@dataclass(frozen=True, slots=True)
class FaultLocation:
    line: int
    text: str
    share: float


class Replay:
    """The shots that were drawn from one program."""

    def __init__(self, program: Program, seed: int) -> None:
        self._sampler = StrataSampler([program], seed, "cpu", None)
        self.faults = self._sampler.faults[0]

    def events(self, stratum: int, indices: Sequence[int], is_enumerated: bool) -> Indices:
        """A row for each shot. None of them may be a discard, as those have not all their faults drawn."""
        if is_enumerated:
            rows = [set_of_index(index, stratum, len(self.faults.shares)) for index in indices]
        else:
            rows = []
            # A kernel takes a shot as a 31-bit offset from a first one.
            for block, same in groupby(indices, lambda index: index >> 31):
                offsets = np.array([index - (block << 31) for index in same], np.uint32)
                rows += self._sampler.events(stratum, block << 31, offsets).tolist()
        return np.array(rows, np.int32).reshape(len(indices), stratum)

    def kept_events(self, stratum: int, shots: int) -> Indices:
        """A row for each of the stratum's first shots that passes the post-selection of detectors."""
        return np.asarray(self._sampler.events(stratum, 0, self._sampler.kept_rows(stratum, shots)))

    def outputs(self, stratum: int, index: int) -> Shots:
        return unpacked(self._sampler.records(stratum, 1, index), self._sampler.program.contents)


class Provenance:
    """Faults with the same effect are one event, which is shared among them by their rates."""

    def __init__(self, program: Program) -> None:
        self.faults = counted_faults(program)
        self._instructions = list(written(program.task.circuit))
        self._origins = list(origins(program))

    def shares_by_instruction(self, events: Indices, sampled: Faults) -> NDArray[np.float64]:
        """Per instruction, its share of these failing shots. A shot is divided equally among its faults."""
        ratios = self.faults.ratios_to(sampled)[events].prod(axis=1)
        acted = acting(self.faults.rates.events, events)
        each = (acted > 0) * (ratios / np.maximum((acted > 0).sum(axis=1), 1))[:, None] / (ratios.sum() or 1)
        by_event = np.bincount(acted.ravel(), each.ravel(), len(self.faults.shares))
        return np.asarray(by_event @ self._shares)

    def of_instruction(self, index: int, share: float) -> FaultLocation:
        instruction = self._instructions[index]
        return FaultLocation(instruction.line, _text(instruction), share)

    def of_shot(self, events: Indices) -> list[list[FaultLocation]]:
        """For each fault that acts, where it may have struck, likeliest first."""
        return [self._of_event(event) for event in acting(self.faults.rates.events, events[None])[0] if event]

    def _of_event(self, event: int) -> list[FaultLocation]:
        total = self.faults.rates.events.rates[event]
        found = [
            self._of_case(origin, site, case, origin.rates[case] / total)
            for origin in self._origins
            for site, case in np.argwhere(origin.events == event).tolist()
            if origin.rates[case]
        ]
        return sorted(found, key=lambda location: -location.share)

    def _of_case(self, origin: Origin, site: int, case: int, share: float) -> FaultLocation:
        instruction = self._instructions[self._instruction_index(origin, case)]
        gate = GATES[instruction.name]
        sites = list(groups(instruction.targets, gate.arity))
        text = _text(replace(instruction, args=(), targets=sites[site % len(sites)]))
        if len(origin.rates) > 1 and instruction.name not in ("E", "ELSE_CORRELATED_ERROR"):
            text += f", case {''.join(list(product('IXYZ', repeat=gate.arity))[case + (not gate.heralded)])}"
        if len(origin.events) > len(sites):
            text += f", repetition {site // len(sites) + 1}"
        return FaultLocation(instruction.line, text, share)

    def _instruction_index(self, origin: Origin, case: int) -> int:
        """Each case of a chain has an instruction of its own."""
        first = origin.channel.source
        return first + case * (self._instructions[first].name == "E")

    @cached_property
    def _shares(self) -> csr_array:
        """[event, instruction]."""
        totals = self.faults.rates.events.rates
        parts = [(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64))]
        for origin in self._origins:
            for case, rate in enumerate(origin.rates):
                events = origin.events[totals[origin.events[:, case]] > 0, case]
                instruction = np.full(len(events), self._instruction_index(origin, case))
                parts.append((rate / totals[events], events, instruction))
        shares, events, instructions = map(np.concatenate, zip(*parts, strict=True))
        return csr_array((shares, (events, instructions)), (len(totals), len(self._instructions)))


def _text(instruction: Instruction) -> str:
    return format_circuit((instruction,)).strip()
