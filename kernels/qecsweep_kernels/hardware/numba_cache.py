"""Numba's machine code, kept on disk.

Invariant: a file's name is a hash of all that its code depends on, and a cache that fails costs only time.

Numba's own cache has neither property. It overlooks a change in a callee's file, and it numbers its files, so
two processes that store different signatures at once can leave one's code under the other's entry.
"""

import hashlib
import os
import pickle
import sys
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

import qecsweep_kernels
from qecsweep_kernels.hardware.fingerprint import file_hash, fingerprint

_WAIT_SECONDS = 90  # for another process that compiles the same, and may be stuck
_DIGEST_BYTES = 32
_PACKAGE = Path(qecsweep_kernels.__file__).parent


def cached(dispatcher: Any, *option_files: str) -> Any:
    """Gives a `numba.njit` function the cache. The files are those that say how it is compiled."""
    dispatcher._cache = _Cache(dispatcher, [*map(file_hash, (__file__, *option_files))])
    compile_signature = dispatcher.compile

    def compile_once(signature: Any) -> Any:
        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):  # without the lock, each compiles for itself
                dispatcher._cache.lock_if_missing(signature, stack)
            return compile_signature(signature)

    dispatcher.compile = compile_once
    return dispatcher


def is_cached(dispatcher: Any, signature: Any) -> bool:
    return any(map(os.path.exists, dispatcher._cache._paths(signature)))


def type_names(signature: Any) -> str:
    return repr((signature, [*_fields(signature)]))


def cache_folders() -> list[Path]:
    """The first that can be written is filled."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "qecsweep")]
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return [Path(users, "qecsweep"), _PACKAGE / "__pycache__"]


class _Cache(NullCache):  # type: ignore[misc]
    def __init__(self, dispatcher: Any, options: list[str]) -> None:
        self._function, self._codegen = dispatcher.py_func, dispatcher.targetctx.codegen()
        self._options = options

    @cached_property
    def _sources(self) -> str:
        """At the first call, when all that the function names has been defined."""
        return fingerprint(self._function, self._options)

    def lock_if_missing(self, signature: Any, stack: ExitStack) -> None:
        paths = self._paths(signature)
        if not any(map(os.path.exists, paths)):
            import filelock

            paths[0].parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(paths[0].with_suffix(".lock"), _WAIT_SECONDS))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for path in self._paths(signature):
            with suppress(OSError):
                stored = path.read_bytes()
                digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
                if digest == hashlib.sha256(payload).digest():
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._function.__name__} holds addresses that are valid in this process only")
        payload = dumps(result._reduce())
        for path in self._paths(signature):
            try:
                return _write(path, hashlib.sha256(payload).digest() + payload)
            except OSError as error:
                reason = f"{path.parent}: {error.strerror}"
        warnings.warn(
            f"Compiled kernels cannot be kept in {reason}. Every process builds them anew, until "
            "NUMBA_CACHE_DIR names a folder that can be written.",
            RuntimeWarning,
            stacklevel=1,
        )

    def _paths(self, signature: Any) -> list[Path]:
        versions = (sys.version, np.__version__, numba.__version__, llvmlite.__version__)
        settings = (numba.config.OPT, numba.config.BOUNDSCHECK, self._codegen.magic_tuple())
        function = (self._function.__module__, self._function.__qualname__, type_names(signature))
        key = hashlib.sha256(repr((self._sources, versions, settings, function)).encode()).hexdigest()
        return [folder / f"{self._function.__name__}-{key[:32]}.numba" for folder in cache_folders()]


def _fields(types: Any) -> Iterator[str]:
    """Of the named tuples among these types, whose text gives only the types of their members."""
    for member in types:
        if isinstance(member, numba.types.BaseTuple):
            yield from (*getattr(member, "fields", ()), *_fields(member))


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
