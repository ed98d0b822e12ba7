"""A shot's detectors as one row of *cells*, in the order of time.

What comes before the loop, each pass, and what comes after it are whole cells: their own detectors, then the
heralds of their records if readouts have any, then zeros. So a window moves along the row without a shift.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.leakage import count_heralds
from qecsweep_kernels.circuit.long_loop import LongLoop
from qecsweep_kernels.circuit.model import Instruction
from qecsweep_kernels.decoders.models.conditionals import expanded
from qecsweep_kernels.decoders.models.table import Indices
from qecsweep_kernels.shots.records import DeviceArray


@dataclass(frozen=True)
class Tape:
    loop: LongLoop

    @cached_property
    def _sizes(self) -> Indices:
        """[before, a pass, after][detectors, heralds]"""
        loop = self.loop
        parts = map(contents_of, (loop.before, loop.loop.body, loop.after))
        has_heralds = count_heralds(loop.sample, 1)
        return np.array([(part.num_detectors, part.num_measurements * has_heralds) for part in parts])

    @cached_property
    def cell_bits(self) -> int:
        return next((bits for bits in (8, 16, 32) if self._sizes[1].sum() <= bits), 64)

    @property
    def cell(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.cell_bits // 8}")

    @cached_property
    def cells(self) -> list[int]:
        """Before the loop, in a pass, and after the loop."""
        return [-(-bits // self.cell_bits) for bits in self._sizes.sum(axis=1).tolist()]

    @property
    def pass_bits(self) -> int:
        return self.cells[1] * self.cell_bits

    def start(self, passes: int) -> int:
        """The cell that follows so many passes."""
        return self.cells[0] + passes * self.cells[1]

    def length(self, passes: int) -> int:
        return self.start(passes) + self.cells[2]

    def pass_of(self, bits: Indices, passes: int) -> Indices:
        """In a copy of so many passes. It is -1 before the loop, and their number after it."""
        return ((bits - self.cells[0] * self.cell_bits) // self.pass_bits).clip(-1, passes)

    def places(self, passes: int) -> tuple[Indices, Indices]:
        """The bit of each detector of such a copy, and of each record's herald."""
        starts = self.cell_bits * np.r_[0, self.cells[0] + self.cells[1] * np.arange(passes + 1)]
        detectors, heralds = self._sizes.repeat([1, passes, 1], axis=0).T
        return expanded(starts, detectors)[1], expanded(starts + detectors, heralds)[1]

    @cached_property
    def padded(self) -> LongLoop:
        """With empty detectors, so that the index of each detector is its bit."""
        loop = self.loop
        before, body, after = (
            part + (Instruction("DETECTOR"),) * (cells * self.cell_bits - int(own))
            for part, cells, own in zip(
                (loop.before, loop.loop.body, loop.after), self.cells, self._sizes[:, 0], strict=True
            )
        )
        return LongLoop(before, replace(loop.loop, body=body), after)

    def cells_of(self, words: DeviceArray, xp: Any) -> DeviceArray:
        """Of packed rows."""
        return words if self.cell_bits == 64 else xp.ascontiguousarray(words).view(self.cell)


def spaced(cells: DeviceArray, count: int, step: int, width: int, xp: Any) -> DeviceArray:
    """A view, [shot][range][cell], of so many ranges of each row, which start `step` cells apart."""
    assert (count - 1) * step + width <= cells.shape[1]
    row, cell = cells.strides
    return xp.lib.stride_tricks.as_strided(cells, (len(cells), count, width), (row, step * cell, cell))
