"""Frames for a loop that is too long to write out.

A short copy gives three runs of layers: the head, a block of passes, and the tail. The block runs again and
again, each time under a key of its own. Each run hands the next its frames, which qubits are out, and the
records that may still be read.

Invariant: all that decides which layers a pass gets is the same before the block and after it. So the shots
are those of the circuit written out.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.long_loop import MOST_PASSES_BACK, LongLoop
from qecsweep_kernels.circuit.model import Circuit, Instruction
from qecsweep_kernels.errors import CircuitError
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.backend import backend_type
from qecsweep_kernels.sampler.compiler.sharing import collector_paused
from qecsweep_kernels.sampler.frames.css import CssFrames
from qecsweep_kernels.sampler.frames.engines import layer_runner
from qecsweep_kernels.sampler.frames.history import add_history
from qecsweep_kernels.sampler.frames.layers import Layers
from qecsweep_kernels.sampler.frames.layout import GROUP_SHOTS, Carried
from qecsweep_kernels.sampler.frames.mixtures import without_excess
from qecsweep_kernels.sampler.frames.timeline import Action, Timeline
from qecsweep_kernels.sampler.tables.streams import philox_key
from qecsweep_kernels.shots.records import DeviceArray

_MARK = Instruction("I", tag="\n")  # no parsed instruction has this tag


class UnsettledError(CircuitError):
    """The passes after the block would need other layers than the block."""


class _MarkedFrames(CssFrames):
    """Notes, at each mark, the number of layers and all that decides the next ones."""

    def __init__(self, circuit: Circuit, layers: Layers) -> None:
        super().__init__(circuit, layers)
        self.cuts: list[int] = []
        self.states: list[object] = []

    def run(self, action: Action, timeline: Timeline) -> None:
        if action.instruction != _MARK:
            super().run(action, timeline)
            return
        self.cuts.append(self._layers.cut())
        self.states.append(
            ({**self._axes.bases}, self._colouring.roles(), {*timeline.leaked}, {*timeline.lost})
        )


class LoopedFrames:
    @collector_paused()
    def __init__(self, loop: LongLoop, passes: tuple[int, int, int], herald_detectors: Sequence[int]) -> None:
        """`passes` are those of the copy's head, block and tail."""
        head, block, _ = passes
        assert min(head, block) >= MOST_PASSES_BACK
        circuit = without_excess(loop.with_marks(sum(passes), (head, head + block), _MARK))
        layers = Layers(circuit, herald_detectors)
        add_history(circuit, layers, frames := _MarkedFrames(circuit, layers))
        if frames.states[0] != frames.states[1]:
            raise UnsettledError(
                f"which qubits may be out, or in which bases, still changes after {head} passes of this "
                "loop, so a stream cannot repeat one of them. Use fewer rounds.",
                loop.loop.line,
            )
        tables = layers.tables(circuit, 0)
        runs = [
            tables._replace(layers=tables.layers[start:end], num_layers=end - start)
            for start, end in pairwise([0, *frames.cuts, tables.num_layers])
        ]
        self._runners = cache(lambda device: [layer_runner(run, device) for run in runs])
        self._row_words, self._detector_words = tables.row_words, layers.parity_words[0]

        first_record, earlier = layers.flip("last", 0) // 4, contents_of(loop.before).num_measurements
        lasting = np.r_[: tables.first_output_word, first_record : first_record + earlier]
        recent = np.arange(-MOST_PASSES_BACK * loop.records_per_pass, 0) + first_record + earlier
        self._carried = [
            np.r_[lasting, recent + done * loop.records_per_pass].astype(np.int32)
            for done in (head, head + block)
        ]

    def runs(
        self, key: int, first_group: int, groups: int, blocks: int, device: Device
    ) -> Iterator[tuple[DeviceArray, DeviceArray]]:
        """The copy's raw detectors and observables, as the head, each block and the tail add to them.

        Each run writes over the one before.
        """
        xp, (head, block, tail) = backend_type(device).xp, self._runners(device)
        before, after = map(xp.asarray, self._carried)
        state = xp.zeros((groups, len(before)), np.uint64)
        rows, discarded = (
            xp.empty((GROUP_SHOTS * groups, self._row_words), np.uint64),
            xp.empty(groups, np.uint64),
        )
        for index in range(blocks + 2):
            run = head if index == 0 else block if index <= blocks else tail
            carried = Carried(state, before if run is not tail else after, before if run is head else after)
            run(philox_key(key, b"", index), first_group, rows, discarded, carried)
            yield rows[:, : self._detector_words], rows[:, self._detector_words :]
