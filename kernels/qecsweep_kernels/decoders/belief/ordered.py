"""Ordered statistics, for the shots on which belief propagation does not converge. ordered.cu is the twin.

Gaussian elimination takes the errors from the likeliest on, and solves for the syndrome with the independent
ones. The combination sweep then tries adding each other error, and each pair of the first `order` others.
Only the row operations are stored, as a square matrix: an error's reduced column is a sum of its columns.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.belief.graph import MAX_MARGINAL, TannerGraph
from qecsweep_kernels.hardware import cuda
from qecsweep_kernels.hardware.intrinsics import count_ones
from qecsweep_kernels.hardware.jit import compiled, inner, stage
from qecsweep_kernels.shots.bits import Words, word_count
from qecsweep_kernels.shots.records import DeviceArray

ORDERED_SOURCE = Path(__file__).with_name("ordered.cu")
MAX_ERRORS = 2**20  # a sort key holds a marginal, an error and a mark
_SCRATCH_BYTES = 2**30
_RESERVED_BYTES = 2048


class _OrderedTables(NamedTuple):
    checks: NDArray[np.int32]  # of each error, then the number of a column of zeros
    detectors: NDArray[np.int32]
    flips: Words


def _tables(graph: TannerGraph) -> _OrderedTables:
    checks = graph.padded_checks(graph.num_checks + 1)
    return _OrderedTables(checks, graph.detectors, graph.flips)


class DeviceOrdered:
    def __init__(self, graph: TannerGraph, order: int, xp: Any) -> None:
        card, tables = xp.cuda.Device().attributes, _tables(graph)
        self._xp, self._tables = xp, [xp.asarray(table) for table in tables]
        words = -(-graph.num_checks // 32) | 1  # odd, so that a row's bits are in different banks
        keys = 1 << graph.num_errors.bit_length()
        work = (graph.num_checks + 4) * words + keys + 2 * graph.num_checks + order
        fitting = card["MaxSharedMemoryPerBlockOptin"] // (4 * work + _RESERVED_BYTES)
        self._threads = min(1024, 32 << (words - 1).bit_length())
        self._shared_bytes, self._scratch = (4 * work, 0) if fitting else (0, work)
        self._blocks = card["MultiProcessorCount"] * max(1, min(fitting, 2048 // self._threads))
        self._blocks = min(self._blocks, max(1, _SCRATCH_BYTES // (4 * work)))
        self.defines = {
            "THREADS": self._threads,
            "IN_SHARED": int(fitting > 0),
            "WORKSPACE": work,
            "CHECKS": graph.num_checks,
            "WORDS": words,
            "ERRORS": graph.num_errors,
            "KEYS": keys,
            "DEGREE": tables.checks.shape[1],
            "FLIP_WORDS": graph.flips.shape[1],
            "ORDER": order,
            "MAX_MARGINAL": MAX_MARGINAL,
        }
        self._kernel = cuda.load_module(ORDERED_SOURCE, self.defines).get_function("ordered")
        self._kernel.max_dynamic_shared_size_bytes = self._shared_bytes

    def run(
        self, syndromes: DeviceArray, marginals: DeviceArray, weights: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        """The predictions, and which rows no set of errors explains."""
        xp, count = self._xp, len(syndromes)
        blocks = min(self._blocks, count)
        outputs = xp.zeros((count, self.defines["FLIP_WORDS"]), np.uint64), xp.zeros(count, bool)
        shots = (
            syndromes,
            np.int64(syndromes.strides[0] // 8),
            xp.ascontiguousarray(marginals),
            weights,
            np.int64(weights.strides[0] // 2),
            np.int32(count),
        )
        arguments = *shots, *self._tables, xp.empty(blocks * self._scratch + 1, np.uint32), *outputs
        self._kernel((blocks,), (self._threads,), arguments, shared_mem=self._shared_bytes)
        return outputs


class _Workspace(NamedTuple):
    columns: NDArray[np.int64]  # the row operations, the reduced syndrome, and zeros
    free: NDArray[np.int64]  # a bit for each row that has no pivot
    reduced: NDArray[np.int64]
    pivots: NDArray[np.int64]  # by row
    others: NDArray[np.int64]  # the errors that are no pivots, the likeliest first


class HostOrdered:
    def __init__(self, graph: TannerGraph, order: int) -> None:
        self._tables, self._order = _tables(graph), order
        words = word_count(graph.num_checks)
        shapes = (graph.num_checks + 2, words), words, words, graph.num_checks, graph.num_errors
        self._work = _Workspace(*(np.zeros(shape, np.int64) for shape in shapes))

    def run(self, syndromes: Words, marginals: Any, weights: Any) -> tuple[Words, NDArray[np.bool_]]:
        predictions = np.zeros((len(syndromes), self._tables.flips.shape[1]), np.uint64)
        unsolved = [
            _ordered(
                self._tables,
                self._work,
                self._order,
                syndrome,
                np.argsort(own, kind="stable"),
                row.copy(),
                prediction,
            )
            for syndrome, own, row, prediction in zip(
                syndromes.view(np.int64), marginals, weights, predictions, strict=True
            )
        ]
        return predictions, np.array(unsolved, bool)


@stage
def _reduce(tables: _OrderedTables, work: _Workspace, first: int, second: int) -> None:
    """The sum of two errors' reduced columns. An error of -1 is none."""
    reduced = work.reduced
    reduced[:] = 0
    for error in (first, second):
        for edge in range(tables.checks.shape[1] if error >= 0 else 0):
            _add(reduced, work.columns[tables.checks[error, edge]])


@inner
def _add(target: Any, source: Any) -> None:
    for word in range(len(target)):
        target[word] ^= source[word]


@stage
def _pivot(work: _Workspace, error: int) -> bool:
    for word in range(len(work.free)):
        bits = work.reduced[word] & work.free[word]
        if bits:
            bit = bits & -bits
            work.pivots[64 * word + count_ones(bit - 1)] = error
            work.free[word] ^= bit
            work.reduced[word] ^= bit
            for column in range(len(work.columns)):
                if work.columns[column, word] & bit:
                    _add(work.columns[column], work.reduced)
            return True
    return False


@stage
def _change_in_weight(tables: _OrderedTables, weights: Any, work: _Workspace, first: int, second: int) -> int:
    _reduce(tables, work, first, second)
    change = np.int64(weights[first]) + (weights[second] if second >= 0 else 0)
    for word in range(len(work.reduced)):
        bits, solution = work.reduced[word], work.columns[-2, word]
        while bits:
            weight = weights[work.pivots[64 * word + count_ones((bits & -bits) - 1)]]
            change += -weight if solution & bits & -bits else weight
            bits &= bits - 1
    return int(change)


@compiled
def _ordered(
    tables: _OrderedTables,
    work: _Workspace,
    order: int,
    syndrome: Any,
    ranked: Any,
    weights: Any,
    prediction: Words,
) -> bool:
    columns, others, solution = work.columns, work.others, work.columns[-2]
    columns[:] = 0
    work.free[:] = -1
    for check, detector in enumerate(tables.detectors):
        columns[check, check >> 6] = 1 << (check & 63)
        lit = syndrome[detector >> 6] >> (detector & 63) & 1
        solution[check >> 6] |= lit << (check & 63)
    count, none = 0, np.int64(-1)
    for error in ranked:
        _reduce(tables, work, error, none)
        if not _pivot(work, error):
            others[count], count = error, count + 1
    for word in range(len(solution)):
        if solution[word] & work.free[word]:
            return True

    least, best = 0, (none, none)
    for index in range(count + order * order if order else 0):
        first, second = (index, none) if index < count else divmod(index - count, order)
        if index < count or first < second < count:
            added = others[first], (none if second < 0 else others[second])
            change = _change_in_weight(tables, weights, work, added[0], added[1])
            if change < least:
                least, best = change, added
    _reduce(tables, work, best[0], best[1])
    _add(solution, work.reduced)
    for error in best:
        if error >= 0:
            _add(prediction, tables.flips[error])
    for row in range(len(work.pivots)):
        if solution[row >> 6] >> (row & 63) & 1:
            _add(prediction, tables.flips[work.pivots[row]])
    return False
