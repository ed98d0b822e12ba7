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


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry point. Nothing here allocates, so reference counting is off."""
    function.__qualname__ += f"_{_VERSION}"
    entry: Callable[..., Any] = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function)
    return entry


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Called from compiled code only, and inlined there."""
    helper: Callable[..., Any] = register_jitable(
        forceinline=True, no_cfunc_wrapper=True, error_model="numpy", _nrt=False
    )(function)
    return helper


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """An operation written in LLVM's own terms."""
    operation: Callable[..., Any] = intrinsic(typer)
    return operation
