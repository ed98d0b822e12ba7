"""Circuits that differ only in their probabilities compile once, which serves a whole grid of p."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from qecsweep_kernels.circuit.gates import WITH_PROBABILITIES
from qecsweep_kernels.circuit.model import Circuit, Instruction, Repeat, rewritten, written
from qecsweep_kernels.circuit.once import once_per_circuit
from qecsweep_kernels.hardware.shelf import Memo, key_of
from qecsweep_kernels.sampler.compiler.stages import CompiledCircuit, compile_circuit

_COMPILED = Memo[CompiledCircuit](8)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects and no cycles. Looking for those would take a third of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compile_shared(circuit: Circuit, measurements: bool) -> CompiledCircuit:
    key = key_of("compiled", shape_of(circuit), [item.line for item in written(circuit)], measurements)
    with collector_paused():
        return _COMPILED.fetch(key, lambda: compile_circuit(without_probabilities(circuit), measurements))


@once_per_circuit
def shape_of(circuit: Circuit) -> str:
    """A hash of all but the probabilities. It is for one run, and not to be stored."""
    return key_of(_shape(circuit))


def _shape(circuit: Circuit) -> list[tuple[object, ...]]:
    return [
        (item.count, _shape(item.body))
        if isinstance(item, Repeat)
        else (
            item.name,
            item.tag,
            len(item.args) if item.name in WITH_PROBABILITIES else item.args,
            " ".join(map(str, item.targets)),
        )
        for item in circuit
    ]


def grid_key(circuit: Circuit) -> tuple[Circuit, tuple[int, ...]]:
    """For a cache. It has the lines because equal circuits may stand on other ones, and errors name them."""
    return without_probabilities(circuit), tuple(instruction.line for instruction in written(circuit))


def without_probabilities(circuit: Circuit) -> Circuit:
    return rewritten(circuit, _blanked)


def _blanked(given: Instruction) -> list[Instruction]:
    if given.name in WITH_PROBABILITIES:
        return [Instruction(given.name, (0.0,) * len(given.args), given.targets, given.tag, given.line)]
    return [given]
