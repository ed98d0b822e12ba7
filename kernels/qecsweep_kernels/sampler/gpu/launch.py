"""Passing named tuples to kernels as structs, and what launches need to know of the card."""

import struct
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import cupy
import numpy as np

from qecsweep_kernels.hardware.cuda import Defines, build_ahead, load_module

Tables = TypeVar("Tables", bound=tuple[Any, ...])


def kernel(file: str | Path, name: str, defines: Defines, shared_bytes: int = 0) -> Any:
    """A bare name is of a file in this folder."""
    function = load_module(Path(__file__).parent / file, defines).get_function(name)
    if shared_bytes > function.max_dynamic_shared_size_bytes:
        function.max_dynamic_shared_size_bytes = shared_bytes
    return function


def expect_kernel(file: str, defines: Defines) -> None:
    build_ahead(Path(__file__).parent / file, defines)


def uploaded(tables: Tables) -> Tables:
    return type(tables)(
        *(cupy.asarray(np.ascontiguousarray(f)) if isinstance(f, np.ndarray) else f for f in tables)
    )


def by_value(fields: Sequence[Any]) -> Any:
    """A struct of pointers, doubles and integers. Its arrays must outlive the launch."""
    packed = b"".join(
        struct.pack("d", field)
        if isinstance(field, float)
        else struct.pack("Q", field.data.ptr if isinstance(field, cupy.ndarray) else field)
        for field in fields
    )
    return np.frombuffer(packed, np.dtype([("fields", np.uint64, len(fields))]))


def multiprocessors() -> int:
    return int(_attributes(cupy.cuda.Device().id)["MultiProcessorCount"])


def max_shared_bytes() -> int:
    """Per block, less some for the kernels' static arrays."""
    return int(_attributes(cupy.cuda.Device().id)["MaxSharedMemoryPerBlockOptin"]) - 1024


def free_bytes() -> int:
    return int(cupy.cuda.Device().mem_info[0] + cupy.get_default_memory_pool().free_bytes())


@cache
def _attributes(device: int) -> dict[str, int]:
    return dict(cupy.cuda.Device(device).attributes)
