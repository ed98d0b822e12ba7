"""A real multi-node Ray cluster on loopback, whose GPUs are make-believe and whose actors fail on order."""

import os
import secrets
import socket
import sys
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import ray
from ray._private import ray_constants
from ray._private.authentication_test_utils import reset_auth_token_state
from ray.cluster_utils import Cluster

from qecsweep_actors.ray.embedded import private_home, private_settings
from qecsweep_actors.ray.joining import init_ray
from qecsweep_actors.ray.sampling_actor import SamplingActor


@contextmanager
def loopback_cluster(**head):
    environment = {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # a cluster would report that its reports are off
    }
    with ExitStack() as stack:
        home = stack.enter_context(private_home())
        (home / "token").write_text(secrets.token_hex(32))
        # These nodes are started by this process, which has read its settings and its token already.
        stack.callback(reset_auth_token_state)
        stack.enter_context(patch.dict(os.environ, {**private_settings(home), **environment}))
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        os.environ.pop("RAY_AUTH_TOKEN", None)
        reset_auth_token_state()
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            init_ray(cluster.address)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
            _end_strays(home)


def _end_strays(home):
    """Nodes that the autoscaler removes leave log monitors, whose arguments name this cluster's home."""
    for process in psutil.process_iter(["cmdline"]):
        if any(f"={home}/" in argument for argument in process.info["cmdline"] or ()):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    pause = 0.05
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
        pause = min(1.2 * pause, 0.5)  # a costly condition must not starve what it waits for
    return found


def http_get(url, token=None):
    """The status and the text."""
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


class Orders:
    """Files through which a test and its actors talk."""

    def __init__(self, folder):
        self._folder = folder
        folder.mkdir()

    def give(self, order):
        (self._folder / order).touch()

    def stands(self, order):
        return (self._folder / order).exists()

    def take(self, order):
        """True for one caller only."""
        with suppress(FileNotFoundError):
            (self._folder / order).unlink()
            return True
        return False


def faulty_actor(orders):
    class FaultyActor(SamplingActor):
        def __init__(self, device, *settings):
            super().__init__("cpu", *settings)
            self.node = ray.get_runtime_context().get_node_id()
            self.first_gpu = ray.get_gpu_ids()[:1] in ([0], ["0"])
            if orders.stands("outdated"):
                from qecsweep_actors.ray import sampling_actor

                sampling_actor.build_id = lambda: "0.2.0+other"

        def prepare(self):
            from qecsweep_actors.worker import job_runner, known_count
            from qecsweep_kernels.sampler.engine import open_engine

            def engine_on_cpu(program, seed, device):
                faulty = device == "gpu" and self.first_gpu and orders.stands("miscount")
                return open_engine(program, seed + faulty, "cpu")

            with (
                patch.object(self, "_device", "gpu"),
                patch.object(known_count, "open_engine", engine_on_cpu),
                patch.multiple(
                    job_runner, resolve_device=str, device_name=str, memory_of=lambda _: self._memory
                ),
            ):
                return super().prepare()

        def sample(self, jobs, order):
            if orders.stands(f"sampled on {self.node}") and orders.take("die"):
                os.kill(os.getpid(), 9)
            if orders.take("hang"):
                time.sleep(3600)
            if (
                orders.take("raise")
                or any(map(orders.stands, jobs))
                or (self.first_gpu and orders.stands("broken"))
            ):
                raise MemoryError("Out of memory allocating 8 bytes")
            if orders.stands("dawdle"):
                time.sleep(0.3)
            sampled = super().sample(jobs, order)
            orders.give(f"sampled on {self.node}")
            return sampled

    return FaultyActor
