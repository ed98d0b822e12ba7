"""What a device does for an engine."""

from typing import Any, Protocol

from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.tables.batch import Batch
from qecsweep_kernels.sampler.tables.noise import LoadedNoise, NoiseTables
from qecsweep_kernels.sampler.tables.packed import PackedCircuit
from qecsweep_kernels.sampler.tables.tree import Tree
from qecsweep_kernels.shots.records import DeviceArray


class Backend(Protocol):
    """One packed circuit's tables and working memory on one device."""

    xp: Any  # numpy or cupy
    cache_bytes: int  # the default size of the branch cache
    batch_queued: int  # how many shots should get past the sieve in the next call of `run`

    def __init__(self, packed: PackedCircuit) -> None: ...

    @staticmethod
    def free_bytes() -> int: ...

    def load(self, noise: NoiseTables) -> NoiseTables:
        """The tables on the device."""

    def run(self, noise: LoadedNoise, tree: Tree, batch: Batch) -> None:
        """Add the batch's shots to its tallies and records, which start as zeros."""

    def write_events(self, noise: LoadedNoise, batch: Batch, rows: DeviceArray, events: DeviceArray) -> None:
        """Fill a row of `events` for each of these rows of the batch, whose shots all have that many."""

    def terminal_weights(self) -> DeviceArray:
        """The squared amplitudes, in FP64, before a terminal core's first measurement."""


def backend_type(device: Device) -> type[Backend]:
    if device == "gpu":
        from qecsweep_kernels.sampler.gpu.backend import GpuBackend

        return GpuBackend
    from qecsweep_kernels.sampler.cpu.backend import CpuBackend

    return CpuBackend
