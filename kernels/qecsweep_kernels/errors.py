"""Errors that a user can act on, and parts of their messages. Anything else that escapes is our bug."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_MOST_LISTED = 64


class InputError(ValueError):
    """Bad input. The message gives the place, the value and the way out."""


class CircuitError(InputError):
    """A circuit that cannot be sampled. `line` is 1-based, and None if no one line is at fault."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason if line is None else f"line {line}: {reason}")
        self.reason = reason
        self.line = line

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, self.line)


class TooWideError(CircuitError):
    """A circuit whose state does not fit the memory that is free. It may fit later, or on a larger card."""


class DeviceError(RuntimeError):
    """The device that was asked for is absent or unusable. The message gives the fix."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the place before the message of any InputError, which keeps its type and its line."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of the known words, or else all of them if they are few."""
    by_lower_case = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[close[0]]!r}?"
    if len(by_lower_case) > _MOST_LISTED:
        return ""
    return f"Choose from: {', '.join(by_lower_case.values())}." if by_lower_case else "There are none."
