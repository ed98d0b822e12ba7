"""Where a run's workers come from: plain processes, or Ray, which is imported only then."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from qecsweep.driver.options import Options
from qecsweep_actors.local.analysts import MOST_ANALYSTS, Analysts
from qecsweep_actors.local.pool import LocalPool
from qecsweep_actors.local.shelving import run_shelf
from qecsweep_actors.ray.cluster import Cluster, connect, join_private, needs_private_ray, start_private
from qecsweep_actors.ray.embedded import PrivateRay
from qecsweep_actors.worker.pool import Pool
from qecsweep_kernels.hardware.devices import gpus_present, gpus_to_use
from qecsweep_kernels.hardware.host_memory import host_memory
from qecsweep_kernels.hardware.shelf import Shelf
from qecsweep_kernels.hardware.system import check_platform, usable_cores

if TYPE_CHECKING:
    from qecsweep.scheduling.shard import Shard
    from qecsweep_actors.ray.metrics import Metrics

_POINTS_PER_ANALYST = 4
_BYTES_PER_ANALYST = 2**31  # of free memory, most of which is left to the workers


class Workers:
    """Those of this host start at once, and load their code while the driver loads its own."""

    def __init__(self, options: Options) -> None:
        self._request, self._wants_local = options.request, options.local
        self._stack = ExitStack()
        self._local: LocalPool[Shard] | None = None
        self._private: PrivateRay | None = None
        self._launched: Future[tuple[Cluster, Pool[Shard]]] | None = None
        self._shelf: Shelf | None = None
        self._idle_cores = 0
        self._unsaid: list[str] = []
        self._say: Callable[[str], None] = self._unsaid.append
        self.analysts: Analysts | None = None

    @property
    def has_idle_cores(self) -> bool:
        return self._idle_cores > 0

    def start(self) -> None:
        """A shared cluster is asked for nothing until there is work."""
        if self._wants_local or needs_private_ray(self._request):
            # Whether CuPy can use them takes a while to find out, and it seldom cannot.
            self._start_here(present := 0 if self._request.device == "cpu" else gpus_present())
            if (usable := gpus_to_use(self._request.device)) != present:
                self.close()
                self._start_here(usable)

    def start_analysts(self, points: int) -> None:
        affordable = host_memory().free // _BYTES_PER_ANALYST
        count = min(self._idle_cores, points // _POINTS_PER_ANALYST, affordable, MOST_ANALYSTS)
        if self._shelf and count > 0:
            self.analysts = self._stack.enter_context(closing(Analysts(count, self._shelf)))

    def start_actors(self) -> None:
        """Those of a private Ray, on a thread that imports, so the driver's own imports should be done."""
        if private := self._private:
            actors = self._stack.enter_context(ExitStack())
            joiner = self._stack.enter_context(ThreadPoolExecutor(1))
            self._stack.callback(private.abandon)
            self._launched = joiner.submit(lambda: self._launch(join_private(self._request, private), actors))

    @contextmanager
    def pool(
        self, sweep: str, say: Callable[[str], None]
    ) -> Iterator[tuple["Pool[Shard]", "Metrics | None"]]:
        with closing(self):
            if self._local:
                self._local.notify = say
                yield self._local, None
                return
            if self._launched:
                cluster, actors = self._launched.result()
            else:
                cluster, actors = self._launch(self._stack.enter_context(connect(self._request)), self._stack)
            from qecsweep_actors.ray.metrics import Metrics, metrics_address

            _announce_dashboard(cluster, say)
            self._say = say
            for line in (f"Metrics: {metrics_address()}", *self._unsaid):
                say(line)
            yield actors, Metrics(sweep)

    def close(self) -> None:
        self._local = self._private = None
        self._stack.close()

    def _start_here(self, gpus: int) -> None:
        check_platform()
        workers = self._request.workers or gpus or usable_cores()
        self._idle_cores = usable_cores() - workers - 1
        self._shelf = self._stack.enter_context(run_shelf(1 + workers + MOST_ANALYSTS))
        if self._wants_local or (self._wants_local is None and not gpus and not self._request.address):
            self._local = self._stack.enter_context(closing(LocalPool(workers, gpus, self._shelf)))
        else:
            self._private = self._stack.enter_context(closing(start_private(self._request, gpus)))

    def _launch(self, cluster: Cluster, stack: ExitStack) -> tuple[Cluster, "Pool[Shard]"]:
        from qecsweep_actors.ray.launcher import Launcher
        from qecsweep_actors.ray.pool import RayPool

        launcher = Launcher(cluster, self._request, lambda text: self._say(text), self._shelf)
        return cluster, stack.enter_context(closing(RayPool["Shard"](launcher)))


def _announce_dashboard(cluster: Cluster, say: Callable[[str], None]) -> None:
    token = (
        f"the token in {cluster.token_file}" if cluster.is_private else "the cluster's token, if it has one"
    )
    if cluster.dashboard:
        url = cluster.dashboard if "://" in cluster.dashboard else f"http://{cluster.dashboard}"
        say(f"Dashboard: {url} (log in with {token})")
