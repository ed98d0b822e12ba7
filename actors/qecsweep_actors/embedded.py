"""A private Ray for one run.

Invariant: it listens and connects on loopback only, asks for a token, and leaves no file or process.
Ray has no public switches for most of this, so its version is pinned and a test traces its system calls.
"""

import logging
import os
import secrets
import signal
import site
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import DEFAULT, patch

import psutil
import ray
from ray._private import ray_constants, services
from ray._private.authentication_test_utils import reset_auth_token_state
from ray._private.node import Node
from ray._private.utils import get_num_cpus
from ray.experimental import internal_kv

_MAX_TEMP_PATH = 20  # Ray's socket paths, which lie below, may have 107 bytes
_OBJECT_STORE_BYTES = 2**27
_OBJECT_STORE_BYTES_PER_GPU = 2**29  # syndromes on their way to decoder workers


def usable_cores() -> int:
    """Ray's own count follows the cgroup, but not the affinity that Slurm and taskset set."""
    cores = get_num_cpus(override_docker_cpu_warning=True)
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return max(1, int(cores))


def init_ray(address: str, **options: Any) -> Any:
    """`ray.init`, without taking over SIGTERM or, under `uv run`, uploading the working folder."""
    with (
        patch("ray._private.utils.set_sigterm_handler"),
        patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        return ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)


@contextmanager
def embedded_ray(cpus: int, gpus: int) -> Iterator[tuple[str | None, Path]]:
    """Yields the address of the dashboard and the file that holds its token."""
    with private_settings() as home:
        try:
            yield _start(home, cpus, gpus), home / "token"
        finally:
            _shut_down(home)


@contextmanager
def private_settings() -> Iterator[Path]:
    """Yields a folder that is to be Ray's home while it starts, and to hold its temporary files."""
    short = tempfile.gettempdir() if len(os.fsencode(tempfile.gettempdir())) <= _MAX_TEMP_PATH else "/tmp"
    with ExitStack() as stack:
        private = tempfile.TemporaryDirectory(prefix="qecsweep-", dir=short, ignore_cleanup_errors=True)
        home = Path(stack.enter_context(private))
        # Without this file in its home, Ray asks cloud metadata addresses where it runs.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (home / "token").touch(mode=0o600)
        (home / "token").write_text(secrets.token_hex(32))
        environment = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: use loopback addresses
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(home / "token"),
        }
        stack.callback(reset_auth_token_state)
        stack.enter_context(patch.dict(os.environ, environment))
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        os.environ.pop("RAY_AUTH_TOKEN", None)
        reset_auth_token_state()
        yield home


def _start(home: Path, cpus: int, gpus: int) -> str | None:
    real_home = str(Path.home())  # workers keep their kernel caches there
    # Ray would wait seconds for the dashboard's address before it starts anything else.
    unawaited = patch.object(internal_kv, "_internal_kv_get", lambda *_, **__: b"starting")
    with (
        patch.dict(os.environ, HOME=str(home), PYTHONUSERBASE=site.getuserbase()),
        patch.object(services, "start_api_server", unawaited(services.start_api_server)),
        patch.object(services, "start_gcs_server", _sigterm_blocked()(services.start_gcs_server)),
        # Nothing scales here, and no log is forwarded. Each of the two would cost half a second to start.
        patch.multiple(Node, start_monitor=DEFAULT, start_log_monitor=DEFAULT),
    ):
        init_ray(
            "local",
            num_cpus=cpus,
            num_gpus=gpus,
            object_store_memory=_OBJECT_STORE_BYTES + gpus * _OBJECT_STORE_BYTES_PER_GPU,
            runtime_env={"env_vars": {"HOME": real_home}},
            _temp_dir=str(home),
            # A process for each core, none of which our actors could use, as they lack that HOME.
            _system_config={"enable_worker_prestart": False, "prestart_worker_first_driver": False},
        )
    return _dashboard_address()


def _dashboard_address() -> str | None:
    """None if the dashboard fails to start, which is no reason to end a run."""
    node: Any = ray._private.worker._global_node
    deadline = time.monotonic() + ray_constants.RAY_DASHBOARD_STARTUP_TIMEOUT_S
    while node.all_processes.get("dashboard") and not node.dead_processes() and time.monotonic() < deadline:
        key, namespace = ray_constants.DASHBOARD_ADDRESS, ray_constants.KV_NAMESPACE_DASHBOARD
        if address := internal_kv._internal_kv_get(key, namespace=namespace):
            return str(address.decode())
        time.sleep(0.05)
    return None


@contextmanager
def _sigterm_blocked() -> Iterator[None]:
    """Ray's head inherits this, and so survives a signal to the whole group. Without it, leaving stalls."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _shut_down(home: Path) -> None:
    """Nothing in this Ray is worth a gentle end, after which its agents would linger for a minute."""
    ours: set[psutil.Process] = set()
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(str(home) in argument for argument in child.cmdline()):
                ours.update([child, *child.children(recursive=True)])
    kill_all = Node.kill_all_processes
    with patch.object(
        Node, "kill_all_processes", lambda node, **_: kill_all(node, check_alive=False, allow_graceful=False)
    ):
        ray.shutdown()
    for process in ours:
        with suppress(psutil.Error):
            process.kill()
