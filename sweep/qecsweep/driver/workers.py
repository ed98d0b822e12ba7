"""Where a run's workers come from: plain processes, or Ray, which is imported only then."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from qecsweep.driver.options import Options
from qecsweep_actors.local.pool import LocalPool
from qecsweep_actors.ray.cluster import Cluster, Request, connect, is_connected
from qecsweep_actors.worker.pool import Pool
from qecsweep_kernels.hardware.devices import resolve_device, visible_gpus
from qecsweep_kernels.hardware.system import check_platform, usable_cores

if TYPE_CHECKING:
    from qecsweep.scheduling.shard import Shard
    from qecsweep_actors.ray.metrics import Metrics


class Workers:
    """Plain processes start at once, and load their code while the driver loads its own."""

    def __init__(self, options: Options) -> None:
        self._request = request = options.request
        self._local: LocalPool[Shard] | None = None
        if options.local or (options.local is None and not _calls_for_ray(request)):
            check_platform()
            gpus = visible_gpus() if resolve_device(request.device) == "gpu" else 0
            self._local = LocalPool(request.workers or gpus or usable_cores(), gpus)

    @contextmanager
    def pool(
        self, sweep: str, say: Callable[[str], None]
    ) -> Iterator[tuple["Pool[Shard]", "Metrics | None"]]:
        if self._local:
            self._local.notify = say
            with closing(self._local):
                yield self._local, None
            return
        with connect(self._request) as cluster:
            from qecsweep_actors.ray.launcher import Launcher
            from qecsweep_actors.ray.metrics import Metrics, metrics_address
            from qecsweep_actors.ray.pool import RayPool

            _announce_dashboard(cluster, say)
            say(f"Metrics: {metrics_address()}")
            actors: RayPool[Shard] = RayPool(Launcher(cluster, self._request, say))
            with closing(actors):
                yield actors, Metrics(sweep)

    def close(self) -> None:
        if self._local:
            self._local.close()


def _calls_for_ray(request: Request) -> bool:
    has_gpu = request.device != "cpu" and visible_gpus() > 0
    return has_gpu or bool(request.address or request.cluster_address) or is_connected()


def _announce_dashboard(cluster: Cluster, say: Callable[[str], None]) -> None:
    token = (
        f"the token in {cluster.token_file}" if cluster.is_private else "the cluster's token, if it has one"
    )
    if cluster.dashboard:
        url = cluster.dashboard if "://" in cluster.dashboard else f"http://{cluster.dashboard}"
        say(f"Dashboard: {url} (log in with {token})")
