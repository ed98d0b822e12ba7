"""The files that a run reads, kept so that its folder can hold them.

Invariant: while a stored run is replayed, nothing but its stored files is read, and no code of theirs unless
the user trusts it.
"""

import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from qecsweep_kernels.errors import InputError


@dataclass(frozen=True, slots=True)
class Replay:
    """Stored files, laid out under `root` at the absolute paths that they had."""

    root: Path
    paths: frozenset[str]
    home: str  # what ~ stood for
    trusts_code: bool


@dataclass(slots=True)
class Reading:
    replay: Replay | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # compressed, by absolute path

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)


_ACTIVE = ContextVar[Reading | None]("reading", default=None)


def expanded(name: str) -> str:
    """With ~ written out. In a replay, an absolute path leads to the stored copy."""
    if not (replay := _replay()):
        return os.path.expanduser(name)  # noqa: PTH111 - Path's raises for a file named "~x.stim"
    name = replay.home + name[1:] if name == "~" or name.startswith("~/") else name
    return f"{replay.root}{name}" if name.startswith("/") else name


def original(path: Path) -> Path:
    """Where the file lay for the run that first read it."""
    replay, whole = _replay(), Path(os.path.abspath(path))  # noqa: PTH100 - links must stay as they are named
    return "/" / whole.relative_to(replay.root) if replay and whole.is_relative_to(replay.root) else whole


def check_readable(path: Path) -> None:
    if (scheme := re.match(r"(\w\w+):/", str(path))) and not Path(scheme[0]).exists():
        # The rest of an address is not shown, as it may hold keys.
        raise InputError(f"Cannot read {scheme[1]}://...: this takes a local file. Copy it here first.")
    if not (replay := _replay()):
        return
    is_inside = path.absolute().resolve().is_relative_to(replay.root)
    if not is_inside or str(original(path)) not in replay.paths:
        raise InputError(f"The results folder holds no copy of {original(path)}. Run its config instead.")
    if path.suffix == ".py" and not replay.trusts_code:
        raise InputError(
            f"The stored config runs the Python file {path.name}, which can do anything on this machine. "
            "Read it in the folder's inputs/, and if you trust it, add --trust-code."
        )


def keep(path: Path, contents: Callable[[], bytes]) -> None:
    """As it was when it was first read."""
    if (reading := _ACTIVE.get()) and (name := str(original(path))) not in reading.files:
        reading.files[name] = zlib.compress(contents(), level=1)


def _replay() -> Replay | None:
    return reading.replay if (reading := _ACTIVE.get()) else None
