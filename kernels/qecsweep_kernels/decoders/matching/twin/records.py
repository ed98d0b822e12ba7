"""What is kept for one shot. An edge is a tuple of its inside, its outside and its path."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qecsweep_kernels.decoders.matching.regions.scratch import LANES, PER_DEFECT, column_capacity
from qecsweep_kernels.hardware.jit import inner

Edge = tuple[int, int, int]
Table = NDArray[Any]

NEVER = 2**56  # which leaves room for a lane beside a time
NONE, BOUNDARY, FORCING = -1, -2, -3  # as indices they count from the end, where those vertices are
INNER, FREE, OUTER = -1, 0, 1
EMPTY = 0


def _record(fields: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in fields.split()], align=True)


# Of a vertex or a blossom. `rate` is the role of a vertex's region, and `role` that of an outermost blossom.
_BLOSSOM = _record(
    "base floor top rate node mate_inside mate_outside mate_path dual parent role next child "
    "entry_inside entry_outside entry_path link_inside link_outside link_path"
)
_CLAIM = _record("distance search source path")
_ENTRY = _record("time node")
_SIGHTING = _record("visit event wake takes")
_STATE = _record(
    "time deadline length_sum due number first_number turn upcoming num_members num_forks num_defects "
    "num_found first_blossom end_id spare_id overflowed"
)


class Scratch(NamedTuple):
    state: Table  # one record
    blossoms: Table
    claims: Table
    members: Table
    forks: Table
    entries: Table  # of the queue, by lane
    sizes: Table
    soonest: Table  # of each column: its time times LANES, plus its lane
    sightings: Table  # by slot
    discounts: Table
    found: Table  # the causes, and then the edges of the last matching


def scratch_for(nodes: int, edges: int, capacity: int) -> Scratch:
    """Every node may be a defect. Paths, the queue and the causes have room by `capacity`."""
    return Scratch(
        state=np.zeros(1, _STATE),
        blossoms=np.zeros(PER_DEFECT["IDS_PER_DEFECT"] * (nodes + 1) - FORCING, _BLOSSOM),
        claims=np.zeros(nodes, _CLAIM),
        members=np.zeros(nodes + 1, np.int32),
        forks=np.zeros((PER_DEFECT["FORKS_PER_DEFECT"] * capacity, 2), np.int32),
        entries=np.zeros((LANES, column_capacity(capacity)), _ENTRY),
        sizes=np.zeros(LANES, np.int64),
        soonest=np.zeros(LANES, np.int64),
        sightings=np.zeros(LANES, _SIGHTING),
        discounts=np.zeros(edges, np.int32),
        found=np.zeros(PER_DEFECT["CAUSES_PER_DEFECT"] * capacity, np.int32),
    )


@inner
def reverse(edge: Edge) -> Edge:
    return edge[1], edge[0], edge[2]


@inner
def mate_of(blossom: Any) -> Edge:
    return blossom.mate_inside, blossom.mate_outside, blossom.mate_path


@inner
def set_mate(blossom: Any, edge: Edge) -> None:
    blossom.mate_inside, blossom.mate_outside, blossom.mate_path = edge


@inner
def entry_of(blossom: Any) -> Edge:
    """Of an inner blossom: towards the root."""
    return blossom.entry_inside, blossom.entry_outside, blossom.entry_path


@inner
def make_inner(blossom: Any, entry: Edge) -> None:
    blossom.role = INNER
    blossom.entry_inside, blossom.entry_outside, blossom.entry_path = entry


@inner
def link_of(child: Any) -> Edge:
    """To the next child round its parent's cycle."""
    return child.link_inside, child.link_outside, child.link_path
