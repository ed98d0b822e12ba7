"""Counting flags on either device.

CuPy's `count_nonzero` and `any` build a kernel for each of several sizes of array, at seconds apiece.
"""

from pathlib import Path
from typing import Any

import numpy as np

from qecsweep_kernels.hardware.cuda import load_module

COUNT_SOURCE = Path(__file__).with_name("counting.cu")
_THREADS, _MOST_BLOCKS = 256, 256


def count_true(flags: Any) -> int:
    """Of a NumPy or CuPy array of bools."""
    assert flags.dtype == bool
    if isinstance(flags, np.ndarray):
        return int(np.count_nonzero(flags))
    import cupy

    return count_by_kernel(load_module(COUNT_SOURCE, {}), cupy, flags)


def count_by_kernel(module: Any, xp: Any, flags: Any) -> int:
    if not flags.size:
        return 0
    total, blocks = xp.zeros(1, np.uint64), min(-(-flags.size // _THREADS), _MOST_BLOCKS)
    arguments = xp.ascontiguousarray(flags), np.int64(flags.size), total
    module.get_function("count_true")((blocks,), (_THREADS,), arguments)
    return int(total.item())
