"""The memory in which warps match their shots. It is linear in the graph and in the room for defects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qecsweep_kernels.shots.records import DeviceArray

# How many of each a warp may have, for each defect that it has room for.
PER_ROOM = {"IDS_PER_ROOM": 2, "FORKS_PER_ROOM": 12, "CAUSES_PER_ROOM": 4}
LANES = 32
_DUES_PER_ROOM = 8
_LINKS_BYTES = 48


@dataclass(frozen=True, slots=True)
class Scratch:
    nodes: int
    discounted_edges: int
    weight_bytes: int
    room: int

    @property
    def due_room(self) -> int:
        """Of a lane."""
        return _DUES_PER_ROOM * self.room // LANES

    @property
    def warp_bytes(self) -> int:
        return sum(self._zeroed_bytes + self._other_bytes)

    def arrays(self, warps: int, xp: Any) -> list[DeviceArray]:
        """In the order of the kernel's parameters."""
        zeroed = [xp.zeros(warps * size, np.uint8) for size in self._zeroed_bytes]
        return zeroed + [xp.empty(warps * size, np.uint8) for size in self._other_bytes]

    @property
    def _zeroed_bytes(self) -> list[int]:
        return [4 * self.weight_bytes * self.nodes, 4 * self.discounted_edges]

    @property
    def _other_bytes(self) -> list[int]:
        ids, forks, causes = (count * self.room for count in PER_ROOM.values())
        vertices, dues = 8 * self.weight_bytes * ids, 2 * self.weight_bytes * self.due_room * LANES
        return [vertices, _LINKS_BYTES * ids, 4 * self.room, 8 * forks, dues, 4 * causes]
