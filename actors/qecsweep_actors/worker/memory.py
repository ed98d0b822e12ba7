"""How much memory a worker's device has, and how much of it the worker's compiled jobs hold."""

from collections.abc import Callable
from typing import NamedTuple

import psutil

from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.hardware.host_memory import host_memory


class DeviceMemory(NamedTuple):
    total: int
    held: Callable[[], int]  # by this process: state vectors, branch caches, and decoders' path tables alike
    release: Callable[[], None]  # gives back what is no longer held


def memory_of(device: Device) -> DeviceMemory:
    if device == "cpu":
        idle = _resident_bytes()
        return DeviceMemory(host_memory().total, lambda: _resident_bytes() - idle, release=lambda: None)
    import cupy

    pool = cupy.get_default_memory_pool()
    return DeviceMemory(int(cupy.cuda.Device().mem_info[1]), pool.used_bytes, pool.free_all_blocks)


def _resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)
