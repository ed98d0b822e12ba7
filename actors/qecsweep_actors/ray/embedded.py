"""A private Ray for one run.

Invariant: it listens and connects on loopback only, asks for a token, and leaves no file or process.

Ray reads its settings from the environment as it is imported, so it is started by a fresh interpreter, the
keeper, and this process joins it as it would any cluster. A test traces the system calls of both.
"""

import json
import os
import secrets
import select
import site
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from qecsweep_actors.ray import keeper
from qecsweep_actors.ray.joining import import_ray, init_ray
from qecsweep_kernels.errors import DeviceError

START_SECONDS = 180.0
TO_RESUME = " Run again to resume."

_POLL_MILLISECONDS = 50
_MAX_TEMP_PATH = 20  # Ray's socket paths, which lie below, may have 107 bytes
_OBJECT_STORE_BYTES = 2**27
_OBJECT_STORE_BYTES_PER_GPU = 2**29  # syndromes on their way to decoder workers
_USUAL_DASHBOARD_PORT = 8265
_REAL_HOME = "QECSWEEP_REAL_HOME"
_LOOPBACK = "[::ffff:127.0.0.1]"  # Ray would swap a plain 127.0.0.1 for the outward address


class PrivateRay:
    """It starts at once, and takes seconds, in which this process can do other things before it joins."""

    def __init__(self, cpus: int, gpus: int) -> None:
        self.gpus, self._abandoned = gpus, threading.Event()
        with ExitStack() as stack:
            try:
                self._home = stack.enter_context(private_home())
                self._dashboard_port = stack.enter_context(_reserved_port())
                self._process = stack.enter_context(_keeper(self._home, cpus, gpus, self._dashboard_port))
            except OSError as error:
                raise _no_start(str(error)) from error
            self._stack = stack.pop_all()

    def import_ray(self) -> Any:
        # Its handler would print a stack trace at SIGTERM.
        return import_ray(RAY_AUTH_MODE="token", RAY_DISABLE_FAILURE_SIGNAL_HANDLER="1")

    def join(self) -> tuple[str, Path]:
        """Gives the address of the dashboard, which may take seconds more to answer, and its token's file."""
        ray, address = self.import_ray(), f"{_LOOPBACK}:{_await_port(self._process, self._abandoned)}"
        self._stack.callback(ray.shutdown)
        try:
            init_ray(address)
        except ray.exceptions.AuthenticationError as error:
            raise DeviceError(
                "A private Ray asks for a token, but this process loaded Ray without one, or with another. "
                "Set RAY_AUTH_MODE=token before `import ray`, or call ray.init() first to use your own Ray."
            ) from error
        except (OSError, RuntimeError, ray.exceptions.RayError) as error:
            raise _no_start(str(error)) from error
        return f"127.0.0.1:{self._dashboard_port}", self._home / "token"

    def abandon(self) -> None:
        """Makes a `join` on another thread give up, if it is still waiting."""
        self._abandoned.set()

    def close(self) -> None:
        self._stack.close()


@contextmanager
def private_home() -> Iterator[Path]:
    """A folder for Ray's home and its temporary files."""
    short = tempfile.gettempdir() if len(os.fsencode(tempfile.gettempdir())) <= _MAX_TEMP_PATH else "/tmp"
    with tempfile.TemporaryDirectory(prefix="qecsweep-", dir=short, ignore_cleanup_errors=True) as folder:
        home = Path(folder)
        # Without this file in its home, Ray asks cloud metadata addresses where it runs.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        yield home


def private_settings(home: Path) -> dict[str, str]:
    """The environment of a Ray that keeps to this host."""
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_TMPDIR": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: use loopback addresses
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(home / "token"),
    }


def use_real_home() -> None:
    """For an actor of a private Ray, whose kernel caches and decoders' files lie there.

    A runtime environment could set it too, but would start each actor through a second interpreter.
    """
    if home := os.environ.pop(_REAL_HOME, None):
        os.environ["HOME"] = home


def _token() -> str:
    """Ray keeps the first token that a process loads, so this is the one that Ray would find.

    A new one stays in the environment, for any Ray that this process starts later.
    """
    if not os.environ.get("RAY_AUTH_TOKEN"):
        file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or os.path.expanduser("~/.ray/auth_token"))  # noqa: PTH111
        if os.access(file, os.R_OK) and (token := file.read_text().strip()):
            return token
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    return os.environ["RAY_AUTH_TOKEN"]


@contextmanager
def _reserved_port() -> Iterator[int]:
    """The dashboard can listen on it, while another run finds it taken."""
    with socket.socket() as reservation:
        try:
            reservation.bind(("127.0.0.1", _USUAL_DASHBOARD_PORT))
        except OSError:
            reservation.bind(("127.0.0.1", 0))
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        yield reservation.getsockname()[1]


@contextmanager
def _keeper(home: Path, cpus: int, gpus: int, dashboard_port: int) -> Iterator[subprocess.Popen[bytes]]:
    (home / "token").touch(mode=0o600)
    (home / "token").write_text(_token())
    options = {
        "num_cpus": cpus,
        "num_gpus": gpus,
        "object_store_memory": _OBJECT_STORE_BYTES + gpus * _OBJECT_STORE_BYTES_PER_GPU,
        "dashboard_port": dashboard_port,
    }
    environment = {
        **{name: value for name, value in os.environ.items() if name != "RAY_AUTH_TOKEN"},
        **private_settings(home),
        _REAL_HOME: os.path.expanduser("~"),  # noqa: PTH111
        "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "0",  # nothing waits for it, and it starts all the same
        # A process for each core, of which a run on a GPU seldom needs more than one.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
    }
    with subprocess.Popen(
        [sys.executable, "-P", keeper.__file__, home, json.dumps(options)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            keeper.kill_session(process.pid)


def _await_port(process: subprocess.Popen[bytes], abandoned: threading.Event) -> str:
    assert process.stdout
    poll = select.poll()
    poll.register(process.stdout, select.POLLIN)
    deadline = time.monotonic() + START_SECONDS
    while not poll.poll(_POLL_MILLISECONDS):
        if abandoned.is_set() or time.monotonic() > deadline:
            raise _no_start(f"It gave no answer in {START_SECONDS:.0f} s")
    outcome = json.loads(process.stdout.readline() or '{"error": "Its process died"}')
    if "error" in outcome:
        raise _no_start(outcome["error"])
    return str(outcome["address"]).rpartition(":")[2]


def _no_start(reason: str) -> DeviceError:
    first_line = reason.strip().partition("\n")[0].rstrip(".: ")
    return DeviceError(
        f"Ray did not start. {first_line}. The host may be too busy, or short of memory or of temporary "
        f"space (TMPDIR).{TO_RESUME}"
    )
