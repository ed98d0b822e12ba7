"""Where a run's workers come from: plain processes, Ray, or first one and then the other."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, TypeVar

from qecsweep.driver.options import Options
from qecsweep.driver.relay import RelayPool
from qecsweep_actors.local.analysts import MOST_ANALYSTS, Analysts
from qecsweep_actors.local.pool import LocalPool
from qecsweep_actors.local.process import ChildProcess
from qecsweep_actors.local.shelving import run_shelf
from qecsweep_actors.ray.cluster import Cluster, connect, join_private, needs_private_ray, start_private
from qecsweep_actors.ray.embedded import TO_RESUME, PrivateRay
from qecsweep_actors.ray.metrics import Metrics, metrics_address
from qecsweep_actors.worker.job import reason_of
from qecsweep_actors.worker.pool import Pool
from qecsweep_kernels.errors import DeviceError
from qecsweep_kernels.hardware.devices import gpus_present, gpus_to_use, visible_gpus
from qecsweep_kernels.hardware.host_memory import host_memory
from qecsweep_kernels.hardware.shelf import Shelf
from qecsweep_kernels.hardware.system import check_platform, usable_cores

if TYPE_CHECKING:
    from qecsweep.scheduling.shard import Shard
    from qecsweep_actors.ray.pool import RayPool

Launched = tuple[Cluster, "RayPool[Shard]"]
Result = TypeVar("Result")

_POINTS_PER_ANALYST = 4
_BYTES_PER_ANALYST = 2**31  # of free memory, most of which is left to the workers


class Workers:
    """Those of this host start at once, and load their code while the driver loads its own."""

    def __init__(self, options: Options) -> None:
        self._options, self._request = options, options.request
        self._stack, self._plain, self._ray = ExitStack(), ExitStack(), ExitStack()
        self._local: LocalPool[Shard] | None = None
        self._private: PrivateRay | None = None
        self._launched: Future[Launched] | None = None
        self._closing: Future[None] | None = None
        self._probe: ChildProcess | None = None
        self._shelf: Shelf | None = None
        self._gpus = self._idle_cores = 0
        self._unsaid: list[str] = []
        self._say: Callable[[str], None] = self._unsaid.append
        self.analysts: Analysts | None = None

    @property
    def has_idle_cores(self) -> bool:
        return self._idle_cores > 0

    def start(self) -> None:
        """A shared cluster is asked for nothing until there is work."""
        if not (self._options.local or needs_private_ray(self._request)):
            return
        check_platform()
        device = self._request.device
        self._gpus = 0 if device == "cpu" else gpus_present() or gpus_to_use(device)
        self._idle_cores = usable_cores() - self._count - 1
        self._shelf = self._stack.enter_context(run_shelf(1 + self._count + MOST_ANALYSTS))
        self._stack.enter_context(self._plain)
        self._stack.enter_context(self._ray)
        self._start_here()
        if self._gpus:  # whether CuPy can use them takes a while to find out, and it seldom cannot
            self._probe = self._stack.enter_context(closing(ChildProcess(visible_gpus, is_quiet=True)))
            self._probe.call()
        count = min(self._idle_cores, host_memory().free // _BYTES_PER_ANALYST, MOST_ANALYSTS)
        if self._shelf and count > 0:
            self.analysts = self._stack.enter_context(closing(Analysts(count, self._shelf)))

    def employ_analysts(self, points: int) -> None:
        if self.analysts:
            self.analysts.employ(count := points // _POINTS_PER_ANALYST)
            self.analysts = self.analysts if count else None

    def settle(self) -> None:
        """Decides on the device, and joins a private Ray on a thread. The driver's imports should be done."""
        if probe := self._probe:
            seen, self._probe = probe.answer(), None
            probe.close()
            if not gpus_to_use(self._request.device, are_usable=isinstance(seen, int) and seen > 0):
                self._ray.close()
                self._plain.close()
                self._local, self._private, self._gpus = None, None, 0
                self._start_here()
        if (private := self._private) and not self._launched:
            self._launched = self._join(private, self._launch)

    @contextmanager
    def pool(self, sweep: str, say: Callable[[str], None]) -> Iterator[tuple["Pool[Shard]", Metrics]]:
        metrics = Metrics(sweep)

        def announced(cluster: Cluster, actors: "RayPool[Shard]") -> "RayPool[Shard]":
            _announce_dashboard(cluster, say)
            self._say = say
            for line in (f"Metrics: {metrics_address()}", *self._unsaid):
                say(line)
            metrics.connect()
            return actors

        def start_actors() -> "Future[RayPool[Shard]]":
            return self._join(self._start_private(), lambda *joined: announced(*self._launch(*joined)))

        def give_up_actors(error: Exception) -> None:
            self._ray.close()
            reason = (
                str(error).removesuffix(TO_RESUME) if isinstance(error, DeviceError) else reason_of(error)
            )
            say(f"The run goes on without Ray, and so without a dashboard or decoder workers. {reason}")

        with self._stack:
            if self._local:
                self._local.notify = say
                pool = RelayPool(self._local, start_actors, give_up_actors) if self._relays else self._local
                yield pool, metrics
            elif self._launched:
                yield announced(*self._launched.result()), metrics
            else:
                cluster = self._stack.enter_context(connect(self._request))
                yield announced(*self._launch(cluster, self._stack)), metrics

    def close_soon(self) -> None:
        """On a thread, as a card or Ray takes a while to let go. `close` waits for it."""
        closer = ThreadPoolExecutor(1)
        self._closing = closer.submit(self._stack.pop_all().close)
        closer.shutdown(wait=False)

    def close(self) -> None:
        self._stack.close()
        if self._closing:
            self._closing.result()

    @property
    def _count(self) -> int:
        return self._request.workers or self._gpus or usable_cores()

    @property
    def _is_open_choice(self) -> bool:
        return self._options.local is None and not self._request.address

    @property
    def _relays(self) -> bool:
        """A shard with no time limit could take very long with no decoder workers."""
        needs_actors = self._request.decoder_workers or self._options.shard_shots
        return self._is_open_choice and self._gpus > 0 and not needs_actors

    def _start_here(self) -> None:
        if self._options.local or self._relays or (self._is_open_choice and not self._gpus):
            self._local = self._plain.enter_context(closing(LocalPool(self._count, self._gpus, self._shelf)))
        else:
            self._private = self._start_private()
            self._private.import_ray()

    def _start_private(self) -> PrivateRay:
        return self._ray.enter_context(closing(start_private(self._request, self._gpus)))

    def _join(self, private: PrivateRay, then: Callable[[Cluster, ExitStack], Result]) -> Future[Result]:
        actors = self._ray.enter_context(ExitStack())
        joiner = self._ray.enter_context(ThreadPoolExecutor(1))
        self._ray.callback(private.abandon)
        return joiner.submit(lambda: then(join_private(self._request, private), actors))

    def _launch(self, cluster: Cluster, stack: ExitStack) -> Launched:
        from qecsweep_actors.ray.launcher import Launcher
        from qecsweep_actors.ray.pool import RayPool

        launcher = Launcher(cluster, self._request, lambda text: self._say(text), self._shelf, self._relays)
        return cluster, stack.enter_context(closing(RayPool["Shard"](launcher)))


def _announce_dashboard(cluster: Cluster, say: Callable[[str], None]) -> None:
    token = (
        f"the token in {cluster.token_file}" if cluster.is_private else "the cluster's token, if it has one"
    )
    if cluster.dashboard:
        url = cluster.dashboard if "://" in cluster.dashboard else f"http://{cluster.dashboard}"
        say(f"Dashboard: {url} (log in with {token})")
