"""Grouping rotations into passes over the state.

A pass takes rotations whose X masks span at most four dimensions. Each coset of that span is a tile of 16
amplitudes that those rotations never leave, so a thread loads it once, rotates it in registers and stores it.
Memory bounds the speed, so a pass costs about as much as one rotation. Within a tile, a rotation's X mask is
a 4-bit index, and its Z mask a sign for each amplitude: the kernel has unrolled code for each such index.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.sampler.tables.steps import END, FIRST, KIND, MEASURE, ROTATE, WIDTH, X, Z

TILE_QUBITS = 4
PASS_KIND, PASS_WIDTH = 0, 1

Step = Sequence[int]


class PassTables(NamedTuple):
    """Rows as the structs Pass and Turn in amplitudes.cuh."""

    passes: NDArray[np.uint32]
    turns: NDArray[np.uint32]
    num_passes: int


def group_passes(steps: NDArray[np.int32]) -> PassTables:
    one_tile = steps[:, WIDTH].max(initial=0) <= TILE_QUBITS
    passes: list[list[int]] = []
    turns: list[tuple[int, ...]] = []
    width = 0
    for run, basis in _runs(steps.tolist(), [1 << qubit for qubit in range(TILE_QUBITS)] if one_tile else []):
        last = run[-1]
        if last[KIND] != ROTATE:
            passes.append([last[KIND], last[WIDTH], last[X], last[Z]] + [0] * 12)
            width = last[WIDTH] - (last[KIND] == MEASURE)
            continue
        padded_width = max(TILE_QUBITS, last[WIDTH])
        # The tile is filled up with high qubits, which leaves neighbours to neighbouring threads.
        for qubit in reversed(range(padded_width)):
            if len(basis) < TILE_QUBITS and 1 << qubit not in _span(basis):
                basis.append(1 << qubit)
        offsets = _span(basis)
        # A tile's number becomes the index of its base by a 0 inserted at each pivot.
        pivots = {offset.bit_length() - 1: offset for offset in offsets[1:]}
        header = [ROTATE, padded_width, 0, 0, width, len(turns), len(turns) + len(run)]
        passes.append([*header, sum(1 << pivot for pivot in pivots), *basis, *_twists(pivots)])
        turns += [_turn(step, offsets) for step in run]
        width = last[WIDTH]
    return PassTables(np.array(passes, np.uint32).reshape(-1, 16), np.array(turns, np.uint32), len(passes))


def _runs(steps: list[Step], first_basis: list[int]) -> Iterator[tuple[list[Step], list[int]]]:
    """Rotations that fit one tile, with a basis of their X masks; any other step comes alone."""
    run: list[Step] = []
    basis = list(first_basis)
    for step in steps:
        is_new = step[KIND] != ROTATE or step[X] not in _span(basis)
        if run and (step[KIND] != ROTATE or (is_new and len(basis) == TILE_QUBITS)):
            yield run, basis
            run, basis = [], list(first_basis)
        if step[KIND] != ROTATE:
            yield [step], []
            continue
        run.append(step)
        basis += [step[X]] * (step[X] not in _span(basis))
    if run:
        yield run, basis


def _span(basis: list[int]) -> list[int]:
    members = [0]
    for vector in basis:
        members += [member ^ vector for member in members]
    return members


def _twists(pivots: dict[int, int]) -> list[int]:
    """Any member of a coset can be its base. These pick it so that eight neighbours hit different banks."""
    low = [offset for pivot, offset in sorted(pivots.items()) if pivot < 3]
    return [0] * (3 - len(low)) + low + [0]


def _turn(step: Step, offsets: list[int]) -> tuple[int, ...]:
    """The signs are those within a tile. The kernel adds the one that the tile's base gives to all."""
    form = 2 * offsets.index(step[X]) + (step[X] & step[Z]).bit_count() % 2
    negated = sum((offset & step[Z]).bit_count() % 2 << i for i, offset in enumerate(offsets))
    return form | negated << 16, step[Z], step[FIRST], step[END]
