"""Errors that a user can act on. Anything else that escapes is our bug."""

from typing import Any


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


class DeviceError(RuntimeError):
    """The device that was asked for is absent or unusable. The message gives the fix."""
