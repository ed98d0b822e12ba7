"""What passes between the driver and a sampling actor. Nothing here needs a running Ray."""

import pickle
import zlib
from dataclasses import dataclass
from datetime import datetime

from qecsweep_kernels.counts import Counts
from qecsweep_kernels.decoding.spec import DecoderSpec
from qecsweep_kernels.devices import Device
from qecsweep_kernels.task import Task

WARM_JOBS = 16  # how many an actor keeps compiled


@dataclass(frozen=True, slots=True)
class Job:
    """All that an actor needs to sample a point, so that it reads no file."""

    task: Task
    decoder: DecoderSpec
    seed: int

    def packed(self) -> bytes:
        from ray import cloudpickle  # also carries a decoder class that a script defines

        return zlib.compress(cloudpickle.dumps(self), level=1)  # type: ignore[no-untyped-call]

    @staticmethod
    def unpacked(data: bytes) -> "Job":
        job: Job = pickle.loads(zlib.decompress(data))
        return job


@dataclass(frozen=True, slots=True)
class Sampled:
    counts: Counts
    seconds: float
    setup_seconds: float  # spent compiling, if the job was not warm
    finished: datetime


@dataclass(frozen=True, slots=True)
class Rejected:
    """The job is bad input, and would fail anywhere."""

    reason: str


@dataclass(frozen=True, slots=True)
class Failed:
    """The actor raised an error, or died."""

    reason: str
    died: bool


@dataclass(frozen=True, slots=True)
class Worker:
    """An actor that has passed its checks."""

    name: str
    seat: str  # the card or core, which outlasts the actor
    device_name: str
    device: Device
