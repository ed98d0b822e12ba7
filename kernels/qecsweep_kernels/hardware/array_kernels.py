"""CuPy builds a kernel at the first use of each operation, one after the other. These are built side by side.

They are those that scoring any decoder's batch needs. One that is missing here costs only time.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from operator import setitem
from typing import Any

import numpy as np

from qecsweep_kernels.hardware.counting import count_true

_SHOTS = 8
# Each takes the library, and then flags, indices and rows of words, with an entry for each shot.
_USES: tuple[Callable[[Any, Any, Any, Any], object], ...] = (
    lambda xp, flags, indices, rows: xp.flatnonzero(flags),
    lambda xp, flags, indices, rows: indices[flags],
    lambda xp, flags, indices, rows: (indices[indices], rows[indices]),
    lambda xp, flags, indices, rows: (setitem(indices.copy(), indices, indices), indices < 0),
    lambda xp, flags, indices, rows: (setitem(rows.copy(), indices, rows), ~flags),
    lambda xp, flags, indices, rows: (indices == -2, flags.view(np.uint8) == 0, flags | flags),
    lambda xp, flags, indices, rows: (rows[:, :1] ^ rows[:, :1].copy(), rows[:, 0] & np.uint64(1) != 0),
    lambda xp, flags, indices, rows: count_true(flags),
)


def build_array_kernels(library: str) -> list[Future[object]]:
    """On threads. Whatever fails there does so again when it is used."""

    def build(use: Callable[..., object]) -> object:
        xp = import_module(library)
        arrays = np.ones(_SHOTS, bool), np.zeros(_SHOTS, np.int64), np.zeros((_SHOTS, 2), np.uint64)
        return use(xp, *map(xp.asarray, arrays))

    builders = ThreadPoolExecutor(len(_USES))
    builds = [builders.submit(build, use) for use in _USES]
    builders.shutdown(wait=False)
    return builds
