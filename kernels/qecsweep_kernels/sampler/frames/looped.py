"""Leakage, loss and relaxation in a loop that is too long to write out.

A short copy gives three *runs* of layers: the head, a block of passes, and the tail. The block runs again and
again, each time under a key of its own. Each run hands the next which qubits are out and, for frames, those
and the records that may still be read.

Invariant: all that decides which layers a pass gets is the same before the block and after it. So the shots
are those of the circuit written out.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import ClassVar

import numpy as np

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.long_loop import MOST_PASSES_BACK, LongLoop, quiet
from qecsweep_kernels.circuit.model import Circuit, Instruction, rewritten
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.errors import CircuitError
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.backend import backend_type
from qecsweep_kernels.sampler.compiler.sharing import collector_paused, compile_shared
from qecsweep_kernels.sampler.frames.axes import NotCssError
from qecsweep_kernels.sampler.frames.css import CssFrames
from qecsweep_kernels.sampler.frames.engines import InjectedSampler, LeakyProgram, layer_runner
from qecsweep_kernels.sampler.frames.history import StateModel, add_history
from qecsweep_kernels.sampler.frames.injection import Injection
from qecsweep_kernels.sampler.frames.layers import Layers
from qecsweep_kernels.sampler.frames.layout import GROUP_SHOTS, Carried
from qecsweep_kernels.sampler.frames.mixtures import without_excess
from qecsweep_kernels.sampler.frames.timeline import Action, Timeline
from qecsweep_kernels.sampler.program import Program
from qecsweep_kernels.sampler.tables.streams import philox_key
from qecsweep_kernels.shots.bits import pack
from qecsweep_kernels.shots.records import DeviceArray

Passes = tuple[int, int, int]  # of the copy's head, block and tail
Outputs = tuple[DeviceArray, DeviceArray]  # the copy's detectors and observables, packed

HEAD, BLOCK, TAIL = range(3)
_MARK = Instruction("I", tag="\n")  # no parsed instruction has this tag


class UnsettledError(CircuitError):
    """The passes after the block would need other layers than the block."""


class Looped(ABC):
    """`herald_detectors` are those of `Layers`, for the copy."""

    spills: ClassVar[bool]  # whether a run flips detectors of the passes after it

    def __init__(self, loop: LongLoop, passes: Passes, blocks: int, herald_detectors: Sequence[int]) -> None:
        assert min(passes) >= MOST_PASSES_BACK
        self._loop, self._passes, self._blocks = loop, passes, blocks
        self._circuit = without_excess(loop.with_marks(sum(passes), (passes[0], sum(passes[:2])), _MARK))
        self._layers = Layers(self._circuit, herald_detectors)

    @collector_paused()
    def _add_layers(self, state: StateModel, settled: Callable[[], object], keeps_last_bits: bool) -> None:
        """`settled` is called at each mark, and gives all of the state that decides the next layers."""
        layers, cuts, found = self._layers, [0], []

        def at_mark(action: Action, timeline: Timeline) -> None:
            if action.instruction == _MARK:
                cuts.append(layers.cut())
                found.append((settled(), {*timeline.leaked}, {*timeline.lost}))

        add_history(self._circuit, layers, state, at_mark)
        if found[0] != found[1]:
            raise UnsettledError(
                f"which qubits may be out, or in which bases, still changes after {self._passes[0]} passes "
                "of this loop, so a stream cannot repeat one of them. Use fewer rounds.",
                self._loop.loop.line,
            )
        tables = self._tables = layers.tables(self._circuit, layers.num_last_bits * keeps_last_bits)
        runs = [
            tables._replace(layers=tables.layers[start:end], num_layers=end - start)
            for start, end in pairwise([*cuts, tables.num_layers])
        ]
        self._runners = cache(lambda device: [layer_runner(run, device) for run in runs])

    def _carried_words(self, passes: int) -> np.ndarray:
        """After so many passes of the copy."""
        return np.arange(self._tables.first_output_word)

    @abstractmethod
    def _outputs(
        self, run: int, parts: list[DeviceArray], key: int, first_shot: int, device: Device
    ) -> Outputs:
        """From the parts of the layers' rows."""

    def runs(
        self, key: int, first_group: int, groups: int, device: Device
    ) -> Iterator[tuple[int, DeviceArray, DeviceArray]]:
        """For the head, each block and the tail: which of them it is, and what it adds to the `Outputs`."""
        xp, runners, (head, block, _) = backend_type(device).xp, self._runners(device), self._passes
        before, after = (xp.asarray(self._carried_words(n).astype(np.int32)) for n in (head, head + block))
        state, discarded = xp.zeros((groups, len(before)), np.uint64), xp.empty(groups, np.uint64)
        rows = xp.empty((GROUP_SHOTS * groups, self._tables.row_words), np.uint64)
        ends = [*np.cumsum([0, *self._layers.parity_words]).tolist(), rows.shape[1]]
        parts = [rows[:, start:end] for start, end in pairwise(ends)]
        carried = [Carried(state, *words) for words in ((before, before), (before, after), (after, after))]
        for index in range(self._blocks + 2):
            run, own_key = min(index, BLOCK) + (index > self._blocks), philox_key(key, b"", index)
            runners[run](own_key, first_group, rows, discarded, carried[run])
            yield run, *self._outputs(run, parts, own_key, GROUP_SHOTS * first_group, device)


class LoopedFrames(Looped):
    spills = False

    def __init__(self, loop: LongLoop, passes: Passes, blocks: int, herald_detectors: Sequence[int]) -> None:
        super().__init__(loop, passes, blocks, herald_detectors)
        frames = CssFrames(self._circuit, self._layers)
        self._add_layers(frames, frames.bases_and_roles, keeps_last_bits=False)

        # Each block multiplies an output that is certain by the same sign, so two blocks change none.
        further, (head, block, _) = passes[1] * (1 - blocks % 2), passes
        bare, count = loop.bare.with_passes(sum(passes) + further), self._layers.contents.num_detectors
        bits = np.array(Program(Task(bare), compile_shared(bare, False)).reference, bool)
        cuts = loop.first_detector + loop.detectors_per_pass * np.array([head, head + block])
        bits = np.delete(bits, np.s_[cuts[1] : cuts[1] + further * loop.detectors_per_pass])
        owners = np.searchsorted(cuts, np.arange(count), "right")
        references = [
            (pack(bits[:count] & (owners == run)), pack(bits[count:] & (run == TAIL))) for run in range(3)
        ]
        self._references = cache(
            lambda device: [[*map(backend_type(device).xp.asarray, own)] for own in references]
        )

    def _carried_words(self, passes: int) -> np.ndarray:
        first, each = self._layers.flip("last", 0) // 4, self._loop.records_per_pass
        in_loop = first + contents_of(self._loop.before).num_measurements
        recent = in_loop + np.arange((passes - MOST_PASSES_BACK) * each, passes * each)
        return np.concatenate([super()._carried_words(passes), np.arange(first, in_loop), recent])

    def _outputs(
        self, run: int, parts: list[DeviceArray], key: int, first_shot: int, device: Device
    ) -> Outputs:
        detectors, observables = self._references(device)[run]
        return parts[0] ^ detectors, parts[1] ^ observables


class LoopedInjection(Looped):
    spills = True

    def __init__(
        self,
        loop: LongLoop,
        passes: Passes,
        blocks: int,
        herald_detectors: Sequence[int],
        obstacle: NotCssError,
    ) -> None:
        super().__init__(loop, passes, blocks, herald_detectors)
        injection, cuts = Injection(self._layers, obstacle), [0]
        self._add_layers(injection, lambda: cuts.append(len(injection.instructions)), keeps_last_bits=True)
        parts = [
            tuple(injection.instructions[a:b]) for a, b in pairwise([*cuts, len(injection.instructions)])
        ]

        def program(run: int) -> LeakyProgram:
            """Only that run has its Pauli noise."""
            plain: Circuit = sum((p if p is parts[run] else rewritten(p, quiet) for p in parts), ())
            return LeakyProgram.of(Task(self._circuit), False, self._layers, plain, injection.sources)

        programs = [*map(program, range(3))]
        self._samplers = cache(lambda device: [InjectedSampler(each, device, None) for each in programs])

    def _outputs(
        self, run: int, parts: list[DeviceArray], key: int, first_shot: int, device: Device
    ) -> Outputs:
        records = self._samplers(device)[run].records(key, first_shot, parts[0], parts[2])
        return records.detectors, records.observables
