"""How much memory a worker's device has, and how much of it the worker's compiled jobs hold."""

from typing import Protocol

import psutil

from qecsweep_kernels.hardware.devices import Device


class DeviceMemory(Protocol):
    def total(self) -> int: ...

    def held(self) -> int:
        """By this process: state vectors, branch caches, and decoders' path tables alike."""

    def release(self) -> None:
        """Give back what is no longer held."""


class _HostMemory:
    def total(self) -> int:
        return int(psutil.virtual_memory().total)

    def held(self) -> int:
        return int(psutil.Process().memory_info().rss)

    def release(self) -> None:
        pass


class _CardMemory:
    def __init__(self) -> None:
        import cupy

        self._total = int(cupy.cuda.Device().mem_info[1])
        self._pool = cupy.get_default_memory_pool()

    def total(self) -> int:
        return self._total

    def held(self) -> int:
        return int(self._pool.used_bytes())

    def release(self) -> None:
        self._pool.free_all_blocks()


def memory_of(device: Device) -> DeviceMemory:
    return _CardMemory() if device == "gpu" else _HostMemory()
