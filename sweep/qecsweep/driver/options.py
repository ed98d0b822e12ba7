"""How a run is carried out. Apart from `part`, nothing here decides a count."""

from dataclasses import dataclass
from typing import get_args

from qecsweep.inputs.values import number, whole_number
from qecsweep.scheduling.part import WHOLE, SweepPart
from qecsweep_actors.ray.cluster import DeviceChoice, Request
from qecsweep_kernels.errors import InputError, located

_MAX_WORKERS = 10_000


@dataclass(frozen=True, slots=True)
class Options:
    request: Request
    local: bool | None  # None leaves the choice between Ray and plain processes to the machine
    part: SweepPart
    shard_shots: int | None
    timeout: float | None


def checked_options(
    *,
    address: str | None = None,
    local: bool | None = None,
    device: DeviceChoice = "auto",
    workers: int | None = None,
    decoder_workers: int | None = None,
    part: str | None = None,
    shard_shots: int | str | None = None,
    timeout: float | None = None,
) -> Options:
    if device not in get_args(DeviceChoice):
        raise InputError(f"device: {device!r} is not one of auto, gpu and cpu.")
    if local and address:
        raise InputError("--local uses no cluster, but --address names one. Give one of the two.")
    if local and decoder_workers:
        raise InputError(
            "Decoder workers need Ray. With --local, raise --workers: each decodes its own shots."
        )
    request = Request(
        address,
        device,
        _count("workers", workers, 1, _MAX_WORKERS),
        _count("decoder workers", decoder_workers, 0, _MAX_WORKERS),
    )
    with located("timeout"):
        if timeout is not None and (timeout := number(timeout)) <= 0:
            raise InputError(f"{timeout:g} is not a number of seconds above 0.")
    with located("part"):
        own = WHOLE if part is None else SweepPart.parse(part)
    return Options(request, local, own, _count("shard shots", shard_shots, 1, 2**62), timeout)


def _count(name: str, value: object, least: int, most: int) -> int | None:
    with located(name):
        return None if value is None else whole_number(value, least, most)
