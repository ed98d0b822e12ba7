"""Keeps as many sampling actors as the cluster can hold, and vets each before it gets a shard.

An actor that is turned away stays alive and idle. Ray would otherwise put the next one on the same card.
"""

import itertools
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from qecsweep_actors.ray.capacity import Capacity, actors_wanted, current_capacity
from qecsweep_actors.ray.cluster import Cluster, Request
from qecsweep_actors.ray.embedded import TO_RESUME
from qecsweep_actors.ray.sampling_actor import SamplingActor
from qecsweep_actors.worker.cards import least_used_card
from qecsweep_actors.worker.job import START_ATTEMPTS, Rejected, Worker, reason_of
from qecsweep_kernels.build import build_id
from qecsweep_kernels.errors import DeviceError
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.hardware.shelf import Shelf

CAPACITY_SECONDS = 1.0
PREPARE_SECONDS = 300.0
_PATIENCE_SECONDS = 20.0


def ray_reason(error: RayError) -> str:
    if isinstance(error, RayTaskError):
        return reason_of(error.cause)
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[-1].strip()}"


@dataclass(eq=False, slots=True)
class _Actor:
    handle: Any
    device: Device
    card: str | None  # None if Ray chooses
    since: float = field(default_factory=time.monotonic)
    slot: str = ""  # empty until Ray has placed it
    node: str = ""
    name: str = ""


class Launcher:
    def __init__(
        self,
        cluster: Cluster,
        request: Request,
        notify: Callable[[str], None],
        shelf: Shelf | None = None,
        holds: bool = False,
    ) -> None:
        """If it `holds`, actors load their code, and then leave their devices alone until `release`."""
        self._cluster, self._request, self._notify = cluster, request, notify
        self._shelf, self._holds = shelf, holds
        self.stands_by = False  # some are held, and no more are on their way
        self.device: Device = "gpu" if request.device == "gpu" else "cpu"
        self.expects_workers = True
        self._actor_class: Any = ray.remote(SamplingActor)
        run = uuid.uuid4().hex[:6]
        self._names = (f"qecsweep-{run}-{number}" for number in itertools.count(1))
        self._starting: dict[Any, _Actor] = {}  # by the call that it is to answer
        self._held: list[_Actor] = []
        self._serving: dict[str, _Actor] = {}
        self._parked: list[_Actor] = []
        self._barred: dict[str, str] = {}  # the reason, by slot
        self._failed_starts: Counter[str] = Counter()  # in a row, by slot
        self._last_refusal = ""
        self._has_served = False
        self._usable_slots = 0
        self._next_adjustment = 0.0
        self._said: set[str] = set()

    def poll(self, backlog: bool) -> list[tuple[Worker, Any]]:
        """The workers that have become ready, with their handles. `backlog` asks for more than fit."""
        if time.monotonic() >= self._next_adjustment:
            self._adjust(current_capacity(), backlog)
            self._next_adjustment = time.monotonic() + CAPACITY_SECONDS
        while self._held and not self._holds:
            self._prepare(self._held.pop())
        calls = list(self._starting)
        self.stands_by = bool(self._held) and not calls
        # Set before they are handed on, and counting those that Ray is yet to start on a free slot.
        self.expects_workers = bool(calls or self._held) and len(self._serving) < self._usable_slots
        answered = ray.wait(calls, num_returns=len(calls), timeout=0)[0] if calls else []
        ready = [worker for call in answered if (worker := self._advance(call))]
        return [(worker, self._serving[worker.name].handle) for worker in ready]

    def release(self) -> None:
        self._holds = False

    def dismiss(self, name: str) -> None:
        self.expects_workers, self._next_adjustment = True, 0.0
        ray.kill(self._serving.pop(name).handle)

    def bar(self, slot: str, reason: str) -> None:
        self._barred[slot] = reason

    def close(self) -> None:
        """Actors end with the connection to Ray, unless that is the caller's and stays open."""
        for actor in self._actors() if self._cluster.stays_connected else ():
            ray.kill(actor.handle)

    def _actors(self) -> list[_Actor]:
        return [*self._starting.values(), *self._held, *self._serving.values(), *self._parked]

    def _adjust(self, capacity: Capacity, backlog: bool) -> None:
        if self._cluster.is_private and not capacity.nodes:
            raise DeviceError(f"Ray has died, perhaps for lack of memory.{TO_RESUME}")
        if capacity.gpus and self._request.device == "auto":
            self.device = "gpu"
        self._drop_stale(capacity)
        slots = int(capacity.slots(self.device) / self._cluster.gpu_share)
        usable = slots - sum(actor.device == self.device for actor in self._parked)
        self._usable_slots = usable
        wanted = actors_wanted(self._request, self._cluster, usable, backlog)
        self._give_up_if_hopeless(usable, wanted)
        missing = wanted - len(self._serving) - len(self._starting) - len(self._held)
        for _ in range(missing):
            self._launch(capacity)
        unplaced = [call for call, actor in self._starting.items() if not actor.slot]
        for call in unplaced[::-1][: max(0, -missing)]:
            ray.kill(self._starting.pop(call).handle)
        self._explain_wait(self._request.workers or max(usable, 1), usable)

    def _drop_stale(self, capacity: Capacity) -> None:
        self._parked = [actor for actor in self._parked if actor.node in capacity.nodes]
        for call, actor in list(self._starting.items()):
            if actor.device != self.device:
                ray.kill(self._starting.pop(call).handle)
            elif actor.slot and time.monotonic() - actor.since > PREPARE_SECONDS:
                self._start_failed(self._starting.pop(call), f"no answer in {PREPARE_SECONDS:.0f} s")

    def _give_up_if_hopeless(self, usable: int, wanted: int) -> None:
        """A shared cluster that has served once may get good nodes again."""
        if self._serving or self._held or (self._has_served and not self._cluster.is_private):
            return
        if (self._parked and usable <= 0) or self._failed_starts[""] >= START_ATTEMPTS * max(wanted, 1):
            raise DeviceError(f"No worker can be used. {self._last_refusal}")

    def _explain_wait(self, needed: int, usable: int) -> None:
        kind = self.device.upper()
        waited = [time.monotonic() - actor.since for actor in self._starting.values() if not actor.slot]
        placed = len(self._serving) + len(self._held) + len(self._starting) - len(waited)
        if needed > usable:
            self._say(
                f"Waiting for {needed - max(usable, 0)} more {kind}(s) to join the cluster, "
                f"which has {max(usable, 0)} usable of the {needed} needed."
            )
        elif placed < needed and max(waited, default=0) > _PATIENCE_SECONDS:
            self._say(f"Waiting for {needed - placed} {kind}(s) that the cluster has not yet set free.")
        elif placed >= needed:
            self._said = {text for text in self._said if not text.startswith("Waiting")}

    def _launch(self, capacity: Capacity) -> None:
        # A GPU actor reserves no CPU: it would wait for one in silence, and decoder workers need them.
        on_gpu, share, card = self.device == "gpu", self._cluster.gpu_share, None
        if on_gpu and share < 1:  # Ray fills one card before the next, which can leave the last idle
            card = least_used_card(capacity.gpus, (actor.card for actor in self._actors()))
        handle = self._actor_class.options(
            name=next(self._names),
            num_cpus=0 if on_gpu else 1,
            num_gpus=share if on_gpu else 0,
        ).remote(self.device, self._request.decoder_workers, share, card, self._shelf)
        self._starting[handle.describe.remote()] = _Actor(handle, self.device, card)

    def _advance(self, call: Any) -> Worker | None:
        actor = self._starting.pop(call)
        try:
            answer = ray.get(call)
        except RayError as error:
            self._start_failed(actor, ray_reason(error))
            return None
        if not actor.slot:
            self._place(actor, answer)
        elif isinstance(answer, Rejected):
            self._park(actor, answer.reason)
        else:
            self._serving[actor.name] = actor
            self._has_served = True
            del self._failed_starts[actor.slot], self._failed_starts[""]
            return Worker(actor.name, actor.slot, answer.device_name, actor.device, answer.memory)
        return None

    def _place(self, actor: _Actor, facts: dict[str, str]) -> None:
        taken = {other.slot for other in self._actors()}
        slots = (f"{facts['node']}/{actor.device}{facts['gpu']}/{n}" for n in itertools.count())
        actor.slot = next(slot for slot in slots if slot not in taken)
        actor.node = facts["node"]
        actor.name = f"{facts['host']}/{facts['node'][:6]}/{actor.device}{facts['gpu']}/{facts['pid']}"
        if facts["version"] != build_id():
            self._park(
                actor,
                f"it has qecsweep {facts['version']}, but the driver has {build_id()}. "
                "Install the same code on all nodes",
            )
        elif actor.slot in self._barred:
            self._park(actor, self._barred[actor.slot])
        elif self._holds:
            self._held.append(actor)
        else:
            self._prepare(actor)

    def _prepare(self, actor: _Actor) -> None:
        actor.since = time.monotonic()
        self._starting[actor.handle.prepare.remote()] = actor

    def _park(self, actor: _Actor, reason: str) -> None:
        self._parked.append(actor)
        self._last_refusal = f"Refused the worker {actor.name}: {reason.rstrip('.')}."
        self._say(self._last_refusal)

    def _start_failed(self, actor: _Actor, reason: str) -> None:
        ray.kill(actor.handle)
        self._failed_starts[actor.slot] += 1
        if actor.slot and self._failed_starts[actor.slot] >= START_ATTEMPTS:
            self.bar(actor.slot, reason)
        self._last_refusal = f"A worker failed to start: {reason}"
        self._say(self._last_refusal)

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._notify(text)
