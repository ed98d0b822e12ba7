"""What passes between the driver and a worker. Nothing here needs Ray."""

import math
import pickle
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Final, Literal, Protocol, Self

import cloudpickle

from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.shots.counts import Counts, Disagreements, Together

if TYPE_CHECKING:
    from qecsweep_kernels.circuit.task import Task
    from qecsweep_kernels.decoders.spec import DecoderSpec
    from qecsweep_kernels.estimators.scoring.sources import PointSource

WARM_JOBS = 16  # the most that a worker keeps compiled, unless one order has more
SMALL_BYTES = 1500  # of a circuit that takes less time to analyse than to get from another process
START_ATTEMPTS = 3  # of a worker, in one slot
LOWEST_STRATA: Final = "lowest"  # those that can be enumerated

Stratum = int | str | None  # which of a job's streams of shots, if its method has several
Jobs = Mapping[str, bytes]  # those of one order, packed, by their ids


@dataclass(frozen=True, slots=True)
class Job:
    """All that a worker needs to sample a point. Of a circuit or a model, it reads no file."""

    source: "PointSource"
    decoder: "DecoderSpec"
    seed: int
    work: str  # `module:Class` of its method's `Work`, which takes the job, the device and a decoder pool
    also_served: tuple["Task", ...] = ()  # further points, for which the source's shots are weighed

    def packed(self) -> bytes:
        """cloudpickle also carries a decoder class that a script defines."""
        data = self.source, self.seed, self.work, self.also_served  # which plain pickle packs twice as fast
        decoder = (cloudpickle if self.decoder.decodes else pickle).dumps(self.decoder)
        return zlib.compress(pickle.dumps((data, decoder)), level=1)

    @staticmethod
    def unpacked(data: bytes) -> "Job":
        (source, seed, work, also_served), decoder = pickle.loads(zlib.decompress(data))
        return Job(source, pickle.loads(decoder), seed, work, also_served)


@dataclass(frozen=True, slots=True)
class Order:
    """A range of shots. It goes out with one job, or with several that share them or are `apart`."""

    shot_offset: int
    shots: int
    stratum: Stratum = None
    seconds: float = math.inf  # after which the shots that are left go back to the driver
    cold: bool = False  # the worker must compile a job first
    whole: bool = False  # it is not cut into chunks, and the work itself heeds `seconds`
    apart: bool = False  # its jobs are unrelated and small. Each samples the range, and has the time limit.


class Work(Protocol):
    """A job, compiled for one device."""

    group: int  # so many shots run together, from a multiple of it on, and fewer take as long

    def run(self, order: Order) -> tuple[Counts, tuple[Any, ...]]:
        """The counts of all its shots, and whatever else its method measures.

        It gets a shard in chunks that fit the time limit, so only a single long shot need heed `seconds`.
        """

    def run_together(self, others: Sequence[Self], order: Order) -> list[Together]:
        """Samples once. Gives each work's part. Only direct sampling has it."""


@dataclass(frozen=True, slots=True)
class Compiled:
    seconds: float
    # By job, those of its decoder's model, each with its kind.
    warnings: Mapping[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Sampled:
    """What one job got of an order."""

    counts: Counts  # of the order's first shots
    seconds: float  # its own scoring and an equal share of the sampling, so all jobs' add up to the worker's
    finished: datetime
    details: tuple[Any, ...] = ()  # what else the work measured, chunk by chunk
    seconds_saved: float = 0.0  # the other jobs' shares of the sampling
    disagreements: Mapping[int, Disagreements] = field(default_factory=dict)  # by the other job's place
    group: int = 1  # its work's


@dataclass(frozen=True, slots=True)
class Rejected:
    """The job is bad input, and would fail on any worker but perhaps a larger one."""

    reason: str
    may_lack_memory: bool = False


@dataclass(frozen=True, slots=True)
class Failed:
    reason: str
    kind: Literal["error", "death", "hang"]
    may_lack_memory: bool = False


Outcome = Compiled | list[Sampled] | Rejected | Failed


@dataclass(frozen=True, slots=True)
class Prepared:
    """A device that is fit to sample."""

    device_name: str
    memory: int


@dataclass(frozen=True, slots=True)
class Worker:
    """A process that has passed its checks."""

    name: str
    slot: str  # the card or core, which outlasts the process
    device_name: str
    device: Device
    memory: int = 0  # its share of the device's, in bytes


def reason_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
