"""The lengths of all shortest paths, and the observables that each flips.

The tables' nodes are the graph's, then the two sides of the boundary for each gap, then the whole boundary.
Lengths are twice the weights, so that half of one is whole.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qecsweep_kernels.decoders.matching.decoder import MatchingProblem
from qecsweep_kernels.decoders.matching.kernels import Kernels, weight_defines
from qecsweep_kernels.hardware.cuda import Defines
from qecsweep_kernels.shots.bits import pack
from qecsweep_kernels.shots.records import DeviceArray

PATHS_SOURCE = Path(__file__).with_name("paths.cu")
MAX_OBSERVABLES = 64
_THREADS = 32  # there are few sources, so spread them over the multiprocessors


@dataclass(frozen=True, slots=True)
class CellTypes:
    """The narrowest types that the tables can have."""

    long_lengths: bool
    many_observables: bool

    @property
    def length(self) -> np.dtype[Any]:
        return np.dtype(np.int64 if self.long_lengths else np.int32)

    @property
    def flips(self) -> np.dtype[Any]:
        return np.dtype(np.uint64 if self.many_observables else np.uint8)

    @property
    def defines(self) -> Defines:
        return {
            **weight_defines(self.long_lengths),
            "FAR": 2**60 if self.long_lengths else 2**30,
            "FLIPS": "unsigned long long" if self.many_observables else "unsigned char",
        }


def cell_types(problem: MatchingProblem) -> CellTypes:
    return CellTypes(problem.has_long_lengths, problem.graph.flips.shape[1] > 8)


def path_tables(problem: MatchingProblem, kernels: Kernels) -> tuple[DeviceArray, DeviceArray]:
    graph, xp, types = problem.graph, kernels.xp, cell_types(problem)
    nodes = graph.num_nodes
    size = nodes + 2 * len(problem.sides) + 1
    tails, heads, edges = _arcs(problem, size)
    arcs = np.searchsorted(heads, np.arange(size + 1)), tails, 2 * graph.weights[edges]
    arc_flips = pack(graph.flips).sum(axis=1)[edges].astype(types.flips)
    lengths, flips = xp.empty((size, size), types.length), xp.empty((size, size), types.flips)
    kernels.load_module(PATHS_SOURCE, types.defines).get_function("shortest_paths")(
        (-(-size // _THREADS),),
        (_THREADS,),
        (
            *(xp.asarray(a.astype(np.int32)) for a in arcs),
            xp.asarray(arc_flips),
            np.int32(size),
            lengths,
            flips,
        ),
    )
    lengths[:nodes, nodes:] = lengths[nodes:, :nodes].T
    for forcing in range(nodes, size - 1, 2):
        across = lengths[forcing : forcing + 2, :nodes].sum(axis=0, dtype=np.int64).min()
        lengths[forcing + 1, forcing] = across
    return lengths, flips


def _arcs(problem: MatchingProblem, size: int) -> tuple[np.ndarray, ...]:
    """Tails, heads and edges, by head. No arc leaves the boundary, so no path passes through it."""
    nodes, (ones, others) = problem.graph.num_nodes, problem.graph.node_ends.T
    inner, outer = np.flatnonzero(others < nodes), np.flatnonzero(others == nodes)
    boundaries = [nodes + 2 * index + ~side[outer] for index, side in enumerate(problem.sides)]
    boundaries.append(np.full(len(outer), size - 1))
    tails = np.concatenate([ones[inner], others[inner], *[ones[outer]] * len(boundaries)])
    heads = np.concatenate([others[inner], ones[inner], *boundaries])
    edges = np.concatenate([inner, inner, *[outer] * len(boundaries)])
    order = np.lexsort((tails, heads))
    return tails[order], heads[order], edges[order]
