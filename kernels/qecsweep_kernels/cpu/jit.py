"""How the twin's functions are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import intrinsic, register_jitable

# Numba's disk cache notices a change in a function's own file only. With this in each name, a change in a
# callee or a table's layout cannot leave stale machine code in use.
_SOURCES = sorted(
    path for stage in ("cpu", "tables") for path in Path(__file__).parents[1].glob(f"{stage}/*.py")
)
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]
_OPTIONS = {"no_cfunc_wrapper": True, "error_model": "numpy", "_nrt": False}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry point. Nothing here allocates, so reference counting is off."""
    function.__qualname__ += f"_{_VERSION}"
    entry: Callable[..., Any] = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    return entry


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Called from compiled code only, and inlined there."""
    helper: Callable[..., Any] = register_jitable(forceinline=True, **_OPTIONS)(function)
    return helper


def stage(function: Callable[..., Any]) -> Callable[..., Any]:
    """Called from compiled code only, and too large to be inlined."""
    helper: Callable[..., Any] = register_jitable(**_OPTIONS)(function)
    return helper


def part(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of its caller. It is not compiled alone, which would compile all that it calls once more."""
    piece: Callable[..., Any] = numba.njit(inline="always")(function)
    return piece


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """An operation written in LLVM's own terms."""
    operation: Callable[..., Any] = intrinsic(typer)
    return operation
