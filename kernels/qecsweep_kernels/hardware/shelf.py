"""Analyses of circuits, which the processes of one run on one host hand to each other through a folder.

Invariant: a key is a hash of all that its value depends on, and a shelf that fails or is full costs only
time. The folder ends with its run, so no value outlives the code that made it.
"""

import hashlib
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_WORTH_STORING_SECONDS = 0.002


def key_of(*parts: object) -> str:
    """Of values whose `repr` says all about them."""
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()


class Shelf:
    def __init__(self, folder: Path, room: int) -> None:
        """Each process that gets a copy may write `room` bytes."""
        self._folder, self.room = folder, room
        self._locks: int | None = None

    def __reduce__(self) -> tuple[type, tuple[Path, int]]:
        return Shelf, (self._folder, self.room)

    def load(self, key: str) -> Any:
        """Raises OSError if it is not there."""
        with (self._folder / key).open("rb") as file:
            return pickle.load(file)

    def fetch(self, key: str, make: Callable[[], Value]) -> Value:
        """Waits for a process that is making the same."""
        with self._locked(key):
            with suppress(OSError):
                stored: Value = self.load(key)
                return stored
            started = time.perf_counter()
            value = make()
            if self.room > 0 and time.perf_counter() - started > _WORTH_STORING_SECONDS:
                self.store(key, value)
            return value

    def close(self) -> None:
        if self._locks is not None:
            os.close(self._locks)
        self._locks, self.room = None, 0

    def store(self, key: str, value: object) -> None:
        data, draft = pickle.dumps(value, protocol=5), self._folder / f"{key}.{threading.get_native_id()}"
        self.room -= len(data)
        try:
            if self.room >= 0:
                draft.write_bytes(data)
                draft.replace(self._folder / key)
        except OSError:
            self.room = 0
            with suppress(OSError):
                draft.unlink()

    @contextmanager
    def _locked(self, key: str) -> Iterator[None]:
        """A key's lock is one byte of one file, so that a large grid needs no file for each point."""
        import fcntl

        place = int(key[:15], 16)
        with suppress(OSError):
            if self._locks is None:
                self._locks = os.open(self._folder / "locks", os.O_RDWR | os.O_CREAT)
            fcntl.lockf(self._locks, fcntl.LOCK_EX, 1, place)
        try:
            yield
        finally:
            with suppress(OSError):
                if self._locks is not None:
                    fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, place)


_shelf: Shelf | None = None


def use_shelf(shelf: Shelf | None) -> None:
    """For this process, from now on."""
    global _shelf
    _shelf = shelf


def current_shelf() -> Shelf | None:
    return _shelf


class Memo(Generic[Value]):
    """The values that this process has used last, in front of the shelf."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._values: dict[str, Value] = {}  # least recently used first

    def fetch(self, key: str, make: Callable[[], Value]) -> Value:
        if (value := self._values.get(key)) is None:
            value = shelf.fetch(key, make) if (shelf := _shelf) else make()
        with self._lock:
            self._values[key] = value = self._values.pop(key, value)
            if len(self._values) > self._size:
                del self._values[next(iter(self._values))]
        return value

    def clear(self) -> None:
        self._values.clear()
