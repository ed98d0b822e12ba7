"""Circuits that differ only in their probabilities compile once, which serves a whole grid of p."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from qecsweep_kernels.circuit.gates import GATES
from qecsweep_kernels.circuit.model import Circuit, Instruction, rewritten, written
from qecsweep_kernels.sampler.compiler.stages import CompiledCircuit, compile_circuit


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
    return _compiled(*grid_key(circuit), measurements)


def grid_key(circuit: Circuit) -> tuple[Circuit, tuple[int, ...]]:
    """For a cache. It has the lines because equal circuits may stand on other ones, and errors name them."""
    return without_probabilities(circuit), tuple(instruction.line for instruction in written(circuit))


def without_probabilities(circuit: Circuit) -> Circuit:
    return rewritten(circuit, _blanked)


def _blanked(instruction: Instruction) -> list[Instruction]:
    if GATES[instruction.name].args_are_probabilities:
        return [replace(instruction, args=(0.0,) * len(instruction.args))]
    return [instruction]


@lru_cache(maxsize=8)
@collector_paused()
def _compiled(circuit: Circuit, lines: tuple[int, ...], measurements: bool) -> CompiledCircuit:
    return compile_circuit(circuit, measurements)
