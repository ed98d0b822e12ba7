"""Calls to a server, which end in bounded time and at a signal.

pyarrow's calls do neither: Python handles no signal while one runs, and a silent server holds it for minutes.
So each runs on a thread of its own, which is left behind if it is given up.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from types import FrameType
from typing import TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 60.0
HURRIED_SECONDS = 3.0  # after a signal, which leaves a sound server the time to store the last shards
_SLOWEST_BYTES_PER_SECOND = 1e5


class Waiter:
    def __init__(self) -> None:
        self._given_up: list[Future[object]] = []

    def is_busy(self) -> bool:
        """Whether a call that was given up is still running."""
        return not all(call.done() for call in self._given_up)

    def __call__(self, function: Callable[[], T], num_bytes: int = 0) -> T:
        call: Future[T] = Future()
        started = time.monotonic()
        patience = PATIENCE_SECONDS + num_bytes / _SLOWEST_BYTES_PER_SECOND
        hurry = threading.Event()
        try:
            with set_on_signal(hurry):  # first, or a signal as the call begins would go unseen
                threading.Thread(target=_run, args=[function, call], daemon=True).start()
                while not wait([call], HURRIED_SECONDS / 10).done:
                    waited = time.monotonic() - started
                    if waited > (HURRIED_SECONDS if hurry.is_set() or self.is_busy() else patience):
                        raise TimeoutError(f"no answer in {waited:.0f} s")
        except BaseException:
            self._given_up.append(call)  # type: ignore[arg-type]
            raise
        return call.result()


def on_a_thread(function: Callable[[], T]) -> Future[T]:
    """One that does not hold up the process's exit."""
    call: Future[T] = Future()
    threading.Thread(target=_run, args=[function, call], daemon=True).start()
    return call


def _run(function: Callable[[], T], call: Future[T]) -> None:
    try:
        call.set_result(function())
    except Exception as error:
        call.set_exception(error)


@contextmanager
def set_on_signal(event: threading.Event) -> Iterator[None]:
    """A run's own handlers only take note of a signal, for the end of the step that is now stuck."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}

    def relay(number: int, frame: FrameType | None) -> None:
        event.set()
        handlers[signal.Signals(number)](number, frame)

    try:
        for number in handlers:
            signal.signal(number, relay)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
