"""A `Pool` of plain processes on this host. Nothing here imports Ray."""

import math
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any, Generic

from qecsweep_actors.local.process import ChildProcess
from qecsweep_actors.worker.cards import least_used_card, use_card
from qecsweep_actors.worker.job import START_ATTEMPTS, Failed, Jobs, Order, Outcome, Prepared, Worker
from qecsweep_actors.worker.job_runner import JobRunner
from qecsweep_actors.worker.pool import Shard
from qecsweep_kernels.errors import DeviceError
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.hardware.shelf import Shelf
from qecsweep_kernels.hardware.system import usable_cores

_SMALL_RUN_SECONDS = 1.0


@dataclass(eq=False, slots=True)
class _Slot(Generic[Shard]):
    name: str
    card: str | None
    process: ChildProcess | None = None
    worker: Worker | None = None  # None until the process has passed its checks
    unanswered: deque[Shard] = field(default_factory=deque)  # one for each call
    failed_starts: int = 0


class LocalPool(Generic[Shard]):
    seconds_left = 0.0

    def __init__(self, workers: int, gpus: int, shelf: Shelf | None) -> None:
        """With no GPUs, the workers sample on the CPU."""
        self._device: Device = "gpu" if gpus else "cpu"
        self._shelf = shelf
        self._share = 1 / math.ceil(workers / (gpus or 1))
        self.notify: Callable[[str], None] = print
        self._slots: dict[str, _Slot[Shard]] = {}  # those that are not barred
        self._arrived: list[Worker] = []
        self._last_refusal = ""
        for number in range(workers):
            card = least_used_card(gpus, (slot.card for slot in self._slots.values())) if gpus else None
            name = f"{self._device}{card or ''}/{number}"
            self._slots[name] = _Slot(name, card)
        self._first_order, self._at_first = math.inf, max(1, usable_cores() - 1)
        self._fill_slots()

    @property
    def expects_workers(self) -> bool:
        return bool(self._arrived) or any(slot.worker is None for slot in self._slots.values())

    def arrivals(self) -> Iterator[Worker]:
        if not self._slots:
            raise DeviceError(f"No worker can be used. {self._last_refusal}")
        self._fill_slots()
        arrived, self._arrived = self._arrived, []
        yield from (worker for worker in arrived if worker.slot in self._slots)

    def superseded(self) -> set[Worker]:
        return set()

    def is_idle(self, worker: Worker) -> bool:
        return worker.slot not in self._slots or not self._slots[worker.slot].unanswered

    def submit(self, worker: Worker, shard: Shard, title: str, jobs: Jobs, order: Order) -> None:
        slot = self._slots[worker.slot]
        assert slot.process
        self._first_order = min(self._first_order, time.monotonic())
        if order.cold:
            slot.process.call(jobs, method="compile")
            slot.unanswered.append(shard)
        slot.process.call(jobs, order, method="sample")
        slot.unanswered.append(shard)

    def outcomes(self, timeout: float) -> Iterator[tuple[Shard, Outcome]]:
        awaited: dict[Any, _Slot[Shard]] = {
            slot.process.connection: slot
            for slot in self._slots.values()
            if slot.process and (slot.unanswered or not slot.worker)
        }
        for slot in [awaited[connection] for connection in wait(awaited, timeout)]:
            if slot.process and not slot.worker:
                self._admit(slot, slot.process.pid, slot.process.answer())
            while slot.process and slot.unanswered and slot.process.connection.poll():
                yield slot.unanswered.popleft(), slot.process.answer()

    def dismiss(self, worker: Worker) -> None:
        if worker.slot in self._slots:
            self._empty(self._slots[worker.slot])

    def bar(self, slot: str, reason: str) -> None:
        if slot in self._slots:
            self._empty(self._slots.pop(slot))
            self._last_refusal = f"Refused the worker {slot}: {reason.rstrip('.')}."
            self.notify(self._last_refusal)

    def close(self) -> None:
        """`arrivals` would start them anew."""
        self._arrived = []
        for slot in self._slots.values():
            self._empty(slot)

    def _fill_slots(self) -> None:
        """A small run is soonest done if the driver keeps a core to itself."""
        is_small = time.monotonic() < self._first_order + _SMALL_RUN_SECONDS
        for slot in list(self._slots.values())[: self._at_first if is_small else None]:
            if slot.process is None:
                runner = JobRunner(self._device, self._share, self._shelf)
                slot.process = ChildProcess(runner, use_card(slot.card))
                slot.process.call(method="prepare")

    def _admit(self, slot: _Slot[Shard], pid: int, answer: Any) -> None:
        if isinstance(answer, Prepared):
            name = f"{socket.gethostname()}/local/{self._device}{slot.card or ''}/{pid}"
            slot.worker = Worker(name, slot.name, answer.device_name, self._device, answer.memory)
            slot.failed_starts = 0
            self._arrived.append(slot.worker)
            return
        self._empty(slot)
        slot.failed_starts += 1
        if not isinstance(answer, Failed) or slot.failed_starts == START_ATTEMPTS:
            self.bar(slot.name, answer.reason)

    def _empty(self, slot: _Slot[Shard]) -> None:
        if slot.process:
            slot.process.close()
        slot.process = slot.worker = None
        slot.unanswered.clear()
