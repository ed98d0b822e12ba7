"""A circuit that one loop makes too long to write out, and shorter copies of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import stim

from qecsweep_kernels.circuit.contents import contents_of, records_appended
from qecsweep_kernels.circuit.gates import BY_LEVEL, DAMPING, FEEDBACK, GATES, WITH_PROBABILITIES, Kind
from qecsweep_kernels.circuit.leakage import LEAKAGE_NAMES, RULE, without_leakage
from qecsweep_kernels.circuit.model import Circuit, Instruction, Record, Repeat, Target, rewritten, written
from qecsweep_kernels.circuit.relaxation import twirl_of
from qecsweep_kernels.errors import CircuitError

SAMPLE_PASSES = 12
MOST_PASSES_BACK = 4  # that a rec[-k] may reach into, so that it means the same in every copy
# Clifford gates, Pauli faults and heralds, and the noise that frames can run.
_STREAMED = {*stim.gate_data(), "HERALDED_ERASE2", *LEAKAGE_NAMES, RULE, *DAMPING, *BY_LEVEL}


@dataclass(frozen=True)
class LongLoop:
    before: Circuit
    loop: Repeat
    after: Circuit

    @staticmethod
    def of(circuit: Circuit) -> "LongLoop | None":
        """Its loop with the most passes. None unless a stream could sample it."""
        loops = [(item.count, index) for index, item in enumerate(circuit) if isinstance(item, Repeat)]
        if not loops or not all(instruction.name in _STREAMED for instruction in written(circuit)):
            return None
        loop = circuit[index := max(loops)[1]]
        assert isinstance(loop, Repeat)
        found = LongLoop(circuit[:index], loop, circuit[index + 1 :])
        return found if loop.count > SAMPLE_PASSES and found.detectors_per_pass else None

    @property
    def count(self) -> int:
        return self.loop.count

    @cached_property
    def first_detector(self) -> int:
        return contents_of(self.before).num_detectors

    @cached_property
    def detectors_per_pass(self) -> int:
        return contents_of(self.loop.body).num_detectors

    @property
    def sample_passes(self) -> int:
        return SAMPLE_PASSES + self.count % SAMPLE_PASSES

    @cached_property
    def sample(self) -> Circuit:
        """For the checks of its outputs and its model."""
        return self.with_passes(self.sample_passes)

    def check_lookbacks(self) -> None:
        """Only an instruction after the loop, and in no other, may read far back: to before the loop."""
        near, whole = MOST_PASSES_BACK * self.records_per_pass, self.count * self.records_per_pass
        for part in (self.loop.body, self.after):
            for item, records in _with_records(part):
                may_skip = part is self.after and isinstance(item, Instruction)
                for instruction, back in _lookbacks((item,), records):
                    if back > near and not (may_skip and back > whole):
                        raise CircuitError(
                            f"so long a circuit is a stream, which keeps the records of {MOST_PASSES_BACK} "
                            f"passes of its loop, and this {instruction.name} reads an older one. Gather an "
                            "observable's records as they come, or use fewer rounds.",
                            instruction.line,
                        )

    @cached_property
    def records_per_pass(self) -> int:
        return contents_of(self.loop.body).num_measurements

    @property
    def has_feedback(self) -> bool:
        return any(each.name in FEEDBACK for each, _ in _lookbacks(self.loop.body, 0))

    @cached_property
    def is_read_across(self) -> bool:
        """Whether a record from before the loop is read after it."""
        return self._after(self.count - 1) != self.after

    def _after(self, count: int) -> Circuit:
        """For a loop of so many passes, across which it reads the same records."""
        whole, fewer = self.count * self.records_per_pass, (self.count - count) * self.records_per_pass

        def moved(target: Target, records: int) -> Target:
            if isinstance(target, Record) and target.lookback > records + whole:
                return Record(target.lookback - fewer)
            return target

        return tuple(
            replace(item, targets=tuple(moved(target, records) for target in item.targets))
            if isinstance(item, Instruction)
            else item
            for item, records in _with_records(self.after)
        )

    def with_passes(self, count: int) -> Circuit:
        return (*self.before, replace(self.loop, count=count), *self._after(count))

    def with_marks(self, count: int, places: Sequence[int], mark: Instruction) -> Circuit:
        """So many passes, with the mark after each of these ascending numbers of them."""
        *marked, last = (replace(self.loop, count=b - a) for a, b in pairwise([0, *places, count]))
        return (*self.before, *(item for loop in marked for item in (loop, mark)), last, *self._after(count))

    @cached_property
    def bare(self) -> "LongLoop":
        """With no noise and no TICK."""
        before, body, after = (rewritten(part, _bare) for part in (self.before, self.loop.body, self.after))
        return LongLoop(before, replace(self.loop, body=body), after)

    def in_segments(self, passes: Sequence[int], is_noisy: Sequence[bool]) -> Circuit:
        """As several loops, some without noise. What is outside them goes with the first and the last."""
        segments: list[Circuit] = [(replace(self.loop, count=count),) for count in passes]
        segments[0], segments[-1] = self.before + segments[0], segments[-1] + self._after(sum(passes))
        kept = (
            own if noisy else rewritten(own, quiet) for own, noisy in zip(segments, is_noisy, strict=True)
        )
        return sum(kept, ())


def _with_records(circuit: Circuit) -> Iterator[tuple[Instruction | Repeat, int]]:
    """Each with the number of records before it."""
    records = 0
    for item in circuit:
        yield item, records
        if isinstance(item, Repeat):
            records += item.count * contents_of(item.body).num_measurements
        else:
            records += records_appended(item)


def _lookbacks(circuit: Circuit, earlier: int) -> Iterator[tuple[Instruction, int]]:
    """How far each reaches past so many earlier records, on the first pass of any loop."""
    for item, records in _with_records(circuit):
        if isinstance(item, Repeat):
            yield from _lookbacks(item.body, earlier + records)
        else:
            yield from ((item, t.lookback - earlier - records) for t in item.targets if isinstance(t, Record))


def _bare(instruction: Instruction) -> list[Instruction]:
    plain = without_leakage(instruction)
    is_idle = plain.name in ("TICK", "I") or (
        GATES[plain.name].kind is Kind.NOISE and not records_appended(plain)
    )
    return [] if is_idle else quiet(plain)


def quiet(instruction: Instruction) -> list[Instruction]:
    instruction = twirl_of(instruction)
    is_noisy = instruction.name in WITH_PROBABILITIES
    return [replace(instruction, args=(0.0,) * len(instruction.args)) if is_noisy else instruction]
