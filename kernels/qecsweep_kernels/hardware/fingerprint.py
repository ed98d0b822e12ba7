"""A hash of all that Numba reads when it compiles a function, wherever that is defined.

It follows the names that the function uses. A function or a class adds the text of its file, and a constant
adds only its value. So the files that a kernel merely imports play no part.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# The cache's key has their versions.
_LIBRARIES = sys.stdlib_module_names | {"llvmlite", "numba", "numpy"}


def fingerprint(*roots: object) -> str:
    return hashlib.sha256("\n".join(_described(roots, set())).encode()).hexdigest()


@cache
def file_hash(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _described(value: Any, seen: set[object]) -> Iterator[str]:
    value = inspect.unwrap(value) if callable(value) else value  # from Numba's decorators
    if isinstance(value, tuple | list):
        yield repr((len(value), getattr(value, "_fields", ())))
        for item in value:
            yield from _described(item, seen)
    elif isinstance(value, dict):
        yield from _described([*value.items()], seen)
    elif isinstance(value, set | frozenset):
        yield from sorted(map(repr, value))
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape, value.tobytes()))
    elif isinstance(value, CodeType):
        # The file may have been edited since this was loaded from it.
        yield from _described((value.co_code, value.co_names, value.co_consts), seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, FunctionType | type):
        yield f"{value.__module__}.{value.__qualname__}"
        if not _is_library(value.__module__) and value not in seen:
            seen.add(value)
            yield file_hash(inspect.getfile(value))
            yield from _described(_used_by(value) if isinstance(value, FunctionType) else (), seen)
    else:
        yield repr(value)


def _used_by(function: FunctionType) -> list[object]:
    names = sorted(_names(function.__code__))
    used = [cell.cell_contents for cell in function.__closure__ or ()]
    scopes = [function.__globals__]
    for scope in scopes:  # it grows, as a name may be an attribute of a module
        for value in (scope[name] for name in names if name in scope):
            used.append(value)
            is_scope = isinstance(value, ModuleType) and not _is_library(value.__name__)
            if is_scope and all(vars(value) is not known for known in scopes):
                scopes.append(vars(value))
    return [function.__code__, function.__defaults__, *used]


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(part) for part in code.co_consts if isinstance(part, CodeType)))


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
