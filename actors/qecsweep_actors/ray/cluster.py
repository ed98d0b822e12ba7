"""Which Ray a run uses: the caller's own, one at an address, or a private one.

Ray is imported only once the choice is made, which decides the settings that it must be imported with.
"""

import logging
import math
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from qecsweep_actors.ray.embedded import PrivateRay
from qecsweep_actors.ray.joining import import_ray, init_ray
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.hardware.system import usable_cores

DeviceChoice = Literal["auto", "gpu", "cpu"]

_OUTSIDE = {"ray": "Ray Client", "http": "Ray's dashboard", "https": "Ray's dashboard"}
_NOT_FROM_OUTSIDE = (
    "but the driver must run on one of the cluster's nodes. There, give --address auto. From outside, "
    "use `ray job submit --address http://HEAD:8265 --working-dir . -- qecsweep run CONFIG --out OUT`."
)


@dataclass(frozen=True, slots=True)
class Request:
    address: str | None = None
    device: DeviceChoice = "auto"
    workers: int | None = None  # None for one on each GPU or core
    decoder_workers: int | None = None  # for each GPU

    @property
    def cluster_address(self) -> str | None:
        address = self.address or os.environ.get("RAY_ADDRESS")
        return None if address in ("", "local") else address


@dataclass(frozen=True, slots=True)
class Cluster:
    dashboard: str | None
    token_file: Path | None = None  # only a private Ray has one of ours
    gpu_share: float = 1.0  # of a card, for each actor
    stays_connected: bool = False

    @property
    def is_private(self) -> bool:
        return self.token_file is not None


def is_connected() -> bool:
    """Whether the caller has called `ray.init`."""
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def needs_private_ray(request: Request) -> bool:
    return request.cluster_address is None and not is_connected()


def start_private(request: Request, gpus: int) -> PrivateRay:
    return PrivateRay(usable_cores() if gpus else max(usable_cores(), request.workers or 0), gpus)


def join_private(request: Request, private: PrivateRay) -> Cluster:
    sharing = math.ceil((request.workers or private.gpus) / private.gpus) if private.gpus else 1
    return Cluster(*private.join(), gpu_share=10_000 // sharing / 10_000)


@contextmanager
def connect(request: Request) -> Iterator[Cluster]:
    """To the caller's Ray, or else to the one at the request's address."""
    if is_connected():
        yield Cluster(_share(request.address), stays_connected=True)
        return
    assert request.cluster_address is not None
    ray = import_ray()
    try:
        yield Cluster(_join(request.cluster_address))
    finally:
        ray.shutdown()


def _share(address: str | None) -> str | None:
    """The dashboard of the caller's Ray."""
    import ray
    from ray.util.client import num_connected_contexts

    if num_connected_contexts():  # type: ignore[no-untyped-call]
        raise InputError(f"This process is connected through Ray Client (ray://), {_NOT_FROM_OUTSIDE}")
    current = ray.get_runtime_context().gcs_address
    if address not in (None, "auto", current):
        raise InputError(
            f"This process is already connected to Ray at {current}, so it cannot use {address}. "
            "Leave the address out, or call ray.shutdown() first."
        )
    logger = logging.getLogger("ray")
    level = logger.level
    dashboard = init_ray("local", ignore_reinit_error=True).dashboard_url
    logger.setLevel(level)
    return str(dashboard) if dashboard else None


def _join(address: str) -> str | None:
    from ray.exceptions import RayError

    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address  # as Ray has it
    endpoint = None if address == "auto" else _endpoint(address)
    try:
        if endpoint:  # Ray itself keeps trying a dead address for minutes
            socket.create_connection(endpoint, timeout=20).close()
        dashboard = init_ray(address).dashboard_url
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise ConnectionError(
            f"Cannot join the Ray cluster at {address}: {str(error).strip().rstrip('.')}. A run must start "
            "on one of the cluster's nodes. Without --address and RAY_ADDRESS, qecsweep needs no cluster."
        ) from error
    return str(dashboard) if dashboard else None


def _endpoint(address: str) -> tuple[str, int]:
    scheme, has_scheme, _ = address.partition("://")
    if has_scheme and scheme in _OUTSIDE:
        raise InputError(f"{address} is the address of {_OUTSIDE[scheme]}, {_NOT_FROM_OUTSIDE}")
    host, _, port = address.rpartition(":")
    if not host or has_scheme or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"The Ray address {address!r} is neither HOST:PORT nor auto.")
    return host.strip("[]"), int(port)
