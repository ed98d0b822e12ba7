"""Files on their way into a results folder, which wait there while its server is down.

Invariant: they land in order, each only while the lease holds. A file has its name and its contents before
the first attempt, so an attempt that raised and still landed does no harm.
"""

import math
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait

from qecsweep.store import server_calls
from qecsweep.store.failures import ServerError
from qecsweep.store.folder import BucketFolder, Folder
from qecsweep.store.lock import Lease

OUTAGE_SECONDS = 600.0  # the most sampling that is put at risk
_PAUSE_SECONDS = 1.0


class Outbox:
    def __init__(self, folder: Folder, lease: Lease) -> None:
        self._folder, self._lease = folder, lease
        self._writes: deque[Callable[[], None]] = deque()
        self._sending: Future[None] | None = None
        self.hurry = threading.Event()  # once it is set, nothing is tried twice
        self.has_retried = False

    @property
    def is_sending(self) -> bool:
        return self._sending is not None and not self._sending.done()

    def put(self, write: Callable[[], None]) -> None:
        self._writes.append(write)

    def send(self) -> None:
        """Returns once all have landed."""
        with server_calls.set_on_signal(self.hurry):
            self._await_thread()
            self._send()

    def send_on_a_thread(self) -> None:
        """Raises what ended the last sending, which must be over."""
        self._await_thread()
        self._sending = server_calls.on_a_thread(self._send)

    def _await_thread(self) -> None:
        if self._sending:
            patience = server_calls.HURRIED_SECONDS if isinstance(self._folder, BucketFolder) else math.inf
            deadline = time.monotonic() + patience
            while not wait([self._sending], server_calls.HURRIED_SECONDS / 10).done:
                if self.hurry.is_set() and time.monotonic() > deadline:
                    raise self._folder.unreachable("it has not taken the last shards")
            self._sending.result()

    def _send(self) -> None:
        self._persist(self._lease.confirm)
        while self._writes:
            self._persist(self._writes[0])
            self._writes.popleft()

    def _persist(self, step: Callable[[], None]) -> None:
        deadline, failure = time.monotonic() + OUTAGE_SECONDS, None
        while True:
            try:
                if failure and self._folder.is_busy():  # that attempt could land on top of a later file
                    raise failure
                if failure:
                    self._lease.confirm()
                return step()
            except ServerError as error:
                if time.monotonic() > deadline or self.hurry.wait(_PAUSE_SECONDS):
                    raise
                if failure is None:
                    warnings.warn(
                        f"Cannot use {self._folder}: {error.reason}. New shards wait in memory, and it is "
                        f"tried again for {OUTAGE_SECONDS / 60:g} minutes.",
                        stacklevel=1,
                    )
                self.has_retried, failure = True, error
