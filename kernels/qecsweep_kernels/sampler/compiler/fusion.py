"""Joining rotations about one axis that only commuting operations part."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from qecsweep_kernels.sampler.compiler.cliffords import PauliCircuit
from qecsweep_kernels.sampler.compiler.core import Rotate, Step
from qecsweep_kernels.sampler.compiler.masks import bits
from qecsweep_kernels.sampler.compiler.operations import Rotation
from qecsweep_kernels.sampler.compiler.pauli import Pauli
from qecsweep_kernels.sampler.compiler.schedule import Dependencies
from qecsweep_kernels.sampler.compiler.sensitivity import Effects
from qecsweep_kernels.sampler.compiler.signature import Signature
from qecsweep_kernels.sampler.compiler.signature_table import SignatureTable, sign_classes

_LOOKBACK = 128  # steps


def fuse_steps(steps: Iterable[Step]) -> tuple[Step, ...]:
    """Each term keeps its own sign, so a fused angle is summed per shot."""
    fused: list[Step] = []
    for step in steps:
        if isinstance(step, Rotate) and (match := _same_axis(fused, step)):
            index, earlier = match
            fused[index] = replace(earlier, terms=earlier.terms + step.terms)
        else:
            fused.append(step)
    return tuple(fused)


def _same_axis(steps: Sequence[Step], rotate: Rotate) -> tuple[int, Rotate] | None:
    axis = Pauli(rotate.x, rotate.z)
    for index in reversed(range(max(0, len(steps) - _LOOKBACK), len(steps))):
        earlier = steps[index]
        if not isinstance(earlier, Rotate) or axis.anticommutes(Pauli(earlier.x, earlier.z)):
            break
        if (earlier.x, earlier.z) == (rotate.x, rotate.z):
            return index, earlier
    return None


def rotations_that_sum_to_cliffords(paulis: PauliCircuit, effects: Effects) -> dict[int, Rotation]:
    """Replacements by position, for runs whose signs no fault, coin or outcome can separate."""
    replacements: dict[int, Rotation] = {}
    for run in _inseparable_runs(paulis, effects):
        signs = [(-1) ** (paulis.pauli_ops[j].axis.negated ^ effects.constant.signs >> j & 1) for j, _ in run]
        angle = math.fsum(sign * rotation.half_turns for sign, (_, rotation) in zip(signs, run, strict=True))
        joined = replace(run[-1][1], half_turns=signs[-1] * angle)
        if joined.quarter_turns is not None:
            replacements |= {paulis.pauli_ops[j].position: replace(r, half_turns=0.0) for j, r in run}
            replacements[paulis.pauli_ops[run[-1][0]].position] = joined
    return replacements


def _inseparable_runs(paulis: PauliCircuit, effects: Effects) -> Iterator[list[tuple[int, Rotation]]]:
    """Rotations about one axis, whose signs always flip together, with nothing that anticommutes between."""
    dependencies = Dependencies(paulis, effects.negations)
    if not dependencies.rotations:
        return
    outcomes = (effects.negations[j] for j in bits(dependencies.measurements))
    masks = {signs for signs, _ in chain(effects.noise.faults, outcomes, effects.coins.values())}
    table = SignatureTable.of([Signature(signs) for signs in masks], (1 << len(paulis.pauli_ops)) - 1)
    classes = sign_classes(table.signs, len(paulis.pauli_ops))
    runs: defaultdict[tuple[int, int, int], list[tuple[int, Rotation]]] = defaultdict(list)
    for j, pauli_op in enumerate(paulis.pauli_ops):
        if isinstance(pauli_op.operation, Rotation):
            run = runs[pauli_op.axis.x, pauli_op.axis.z, classes[j]]
            if run and dependencies.axes[j] & ((1 << j) - (1 << run[-1][0])):
                yield run.copy()
                run.clear()
            run.append((j, pauli_op.operation))
    yield from runs.values()
