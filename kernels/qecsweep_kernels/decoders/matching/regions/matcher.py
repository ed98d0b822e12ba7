"""Launching the kernel that grows regions on the graph.

Invariant: a row's answer depends on the graph and that row alone. A row that overflows its scratch starts
again with more, so the capacity changes only the speed.
"""

from pathlib import Path

import numpy as np

from qecsweep_kernels.decoders.matching.decoder import Matched, MatchingProblem, least_gaps
from qecsweep_kernels.decoders.matching.kernels import Kernels, weight_defines
from qecsweep_kernels.decoders.matching.regions.arcs import row_width
from qecsweep_kernels.decoders.matching.regions.scratch import (
    LANES,
    PER_DEFECT,
    ZEROED,
    check_capacity,
    column_capacity,
    first_capacity,
    scratch_bytes,
)
from qecsweep_kernels.decoders.matching.regions.tables import region_tables
from qecsweep_kernels.shots.records import DeviceArray

MATCH_SOURCE = Path(__file__).with_name("match.cu")
SHARED_CAPACITY = 48  # for sparse shots, whose vertices then stay in shared memory
_BLOCKS_PER_PROCESSOR = 32  # of one warp
_SPARSE_BLOCKS_PER_PROCESSOR = 28  # which leaves some of the shared memory as a cache
_SHARED_ENTRIES = 4  # of each lane's column of the queue
_SHARED_GAP_ENTRIES = 13  # as its front spans the code; of long lengths, so many would leave no cache
_OVERFLOWED = -2
_TURNS = 64  # of a warp in a launch, at which it takes further shots


class RegionMatcher:
    def __init__(self, problem: MatchingProblem, kernels: Kernels) -> None:
        graph, xp = problem.graph, kernels.xp
        self._problem, self._kernels = problem, kernels
        self._capacity = first_capacity(graph.num_nodes)
        self._is_sparse = 2 * graph.mean_defects < SHARED_CAPACITY and not problem.sides
        tables, by_side = region_tables(problem)
        self._by_side = [(xp.asarray(rows.arcs), rows.first_boundary, rows.last_boundary) for rows in by_side]
        self._detector_arguments = (
            xp.asarray(tables.masks),
            np.int32(tables.masks.shape[1]),
            xp.asarray(tables.node_of),
        )
        self._edge_arguments = (
            np.int32(tables.first_limit),
            np.int64(tables.gap_limit),
            xp.asarray(tables.edge_flips),
            *map(np.int32, tables.edge_flips.shape),
            xp.asarray(tables.first_of_cause),
            xp.asarray(tables.of_causes),
        )
        has_wide_queue = problem.sides and not problem.has_long_lengths
        self.defines = {
            **weight_defines(problem.has_long_lengths),
            **PER_DEFECT,
            "BLOCKS_PER_PROCESSOR": _BLOCKS_PER_PROCESSOR,
            "SHARED_ENTRIES": _SHARED_GAP_ENTRIES if has_wide_queue else _SHARED_ENTRIES,
            "SHARED_CAPACITY": 0,
            "WIDTH": row_width(graph),
            "PASSES": len(graph.passes),
            "HERALDS": int(graph.heralds.any()),
            "REWEIGHTS": int(len(graph.reweights.causes) > 0),
            "GAPS": int(bool(problem.sides)),
        }

    def solve(self, rows: DeviceArray) -> Matched:
        by_side = [
            self._solve(rows, side, self._capacity, self._is_sparse) for side in range(len(self._by_side))
        ]
        return least_gaps(by_side, self._kernels.xp)

    def _solve(self, rows: DeviceArray, side: int, capacity: int, is_sparse: bool) -> Matched:
        matched = self._problem.blank(len(rows), self._kernels.xp)
        if not len(rows):
            return matched
        self._launch(rows, side, capacity, is_sparse, matched)
        overflowed = self._kernels.xp.flatnonzero(matched.weights == _OVERFLOWED)
        if len(overflowed):
            # Later batches start with what this one turned out to need.
            if is_sparse:
                self._is_sparse = 4 * len(overflowed) < len(rows)
            elif capacity == self._capacity:
                self._capacity *= 2
            matched.put(
                overflowed,
                self._solve(rows[overflowed], side, capacity if is_sparse else 4 * capacity, False),
            )
        return matched

    def _launch(self, rows: DeviceArray, side: int, capacity: int, is_sparse: bool, matched: Matched) -> None:
        kernels, problem, xp = self._kernels, self._problem, self._kernels.xp
        arcs, first_boundary, last_boundary = self._by_side[side]
        check_capacity(capacity, arcs.shape[1])
        discounted_edges = len(problem.graph.ends) + 1 if len(problem.graph.reweights.causes) else 0
        sizes = scratch_bytes(
            last_boundary + 1, discounted_edges, 8 if problem.has_long_lengths else 4, capacity
        )
        affordable = max(kernels.scratch_bytes // sum(sizes.values()), 1)
        blocks = _SPARSE_BLOCKS_PER_PROCESSOR if is_sparse else _BLOCKS_PER_PROCESSOR
        warps = min(len(rows), kernels.processors * blocks, affordable)
        arguments = (
            *(rows, np.int64(rows.strides[0] // 8), np.int32(len(rows)), *self._detector_arguments),
            *(arcs, np.int32(first_boundary), np.int32(last_boundary), *self._edge_arguments),
            *map(np.int32, (capacity, column_capacity(capacity), max(len(rows) // (warps * _TURNS), 1))),
            xp.zeros(1, np.int32),  # how many shots the warps have taken
            *(
                (xp.zeros if name in ZEROED else xp.empty)(warps * size, np.uint8)
                for name, size in sizes.items()
            ),
            *matched,
        )
        defines = {
            **self.defines,
            "SHARED_CAPACITY": min(SHARED_CAPACITY, capacity) * is_sparse,
            "BLOCKS_PER_PROCESSOR": blocks,
        }
        kernels.load_module(MATCH_SOURCE, defines).get_function("match")((warps,), (LANES,), arguments)
