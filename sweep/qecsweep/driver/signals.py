"""SIGINT and SIGTERM end a run at once while Ray starts, and afterwards between two steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


class Interruption:
    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._deferred = False

    def __call__(self, signal_number: int, _frame: object) -> None:
        self.signal_number = signal_number
        if not self._deferred:
            self._deferred = True  # a second signal must not cut the clean-up short
            self.leave()

    def defer(self) -> None:
        """From now on the caller polls `signal_number`."""
        self._deferred = True
        self.listen()  # again, as Ray has put in a handler that prints a stack trace

    def listen(self) -> dict[signal.Signals, Any]:
        """Returns the handlers that this replaces. Only the main thread can have any."""
        if threading.current_thread() is not threading.main_thread():
            return {}
        return {number: signal.signal(number, self) for number in (signal.SIGINT, signal.SIGTERM)}

    def leave(self) -> NoReturn:
        if self.signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + signal.SIGTERM)


@contextmanager
def handled_signals() -> Iterator[Interruption]:
    """A signal that was deferred takes its usual effect when the block has ended."""
    interruption = Interruption()
    previous = interruption.listen()
    try:
        yield interruption
    except Exception:
        # A signal to the whole process group also ends Ray, and what fails then is not the cause.
        if interruption.signal_number is None:
            raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if interruption.signal_number is not None:
        interruption.leave()
