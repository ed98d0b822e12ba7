"""A circuit that one loop makes too long to write out, and shorter copies of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import stim

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.gates import WITH_PROBABILITIES
from qecsweep_kernels.circuit.model import Circuit, Instruction, Repeat, rewritten, written

SAMPLE_PASSES = 12
# Clifford gates, and noise that is independent Pauli faults and heralds.
_STREAMED = {*stim.gate_data(), "HERALDED_ERASE2"}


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

    @cached_property
    def sample(self) -> Circuit:
        """For the checks of its outputs and its model."""
        return self.with_passes(SAMPLE_PASSES + self.count % SAMPLE_PASSES)

    def with_passes(self, count: int) -> Circuit:
        return (*self.before, replace(self.loop, count=count), *self.after)

    def in_segments(self, passes: Sequence[int], is_noisy: Sequence[bool]) -> Circuit:
        """As several loops, some without noise. What is outside them goes with the first and the last."""
        segments: list[Circuit] = [(replace(self.loop, count=count),) for count in passes]
        segments[0], segments[-1] = self.before + segments[0], segments[-1] + self.after
        kept = (
            own if noisy else rewritten(own, _quiet) for own, noisy in zip(segments, is_noisy, strict=True)
        )
        return sum(kept, ())


def _quiet(instruction: Instruction) -> list[Instruction]:
    is_noisy = instruction.name in WITH_PROBABILITIES
    return [replace(instruction, args=(0.0,) * len(instruction.args)) if is_noisy else instruction]
