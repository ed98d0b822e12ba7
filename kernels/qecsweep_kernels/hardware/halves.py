"""A large function in two halves, which two processes compile at once.

The first half calls the second through a pointer, whose name is a hash of the arguments' types. That is
set before the first half can be called. The other process only fills the cache, so nothing depends on it.
"""

import ctypes
import gc
import hashlib
import inspect
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from qecsweep_kernels.hardware.jit import primitive
from qecsweep_kernels.hardware.numba_cache import is_cached, type_names
from qecsweep_kernels.hardware.system import usable_cores

_POINTERS: dict[str, ctypes.c_void_p] = {}
_COMPILE = f"import {__name__} as halves; halves.compile_from_input()"


class _Shared(types.Type):  # type: ignore[misc]
    def __init__(self, members: Any) -> None:
        self.members = members
        super().__init__(f"shared_{hashlib.sha256(type_names(tuple(members)).encode()).hexdigest()[:32]}")


@register_model(_Shared)
class _SharedModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Shared) -> None:
        super().__init__(manager, kind, manager.lookup(kind.members).get_value_type().as_pointer())


def first_half(second: Any, *names: str) -> Callable[[Any], Any]:
    """Both are `compiled`. `second` takes these arguments, `shared`, and an int64, and gives a uint64."""

    def joined(first: Any) -> Any:
        compile_first, add_overload = first._compiler.compile, first.add_overload
        compile_or_load = first.compile

        def of_second(signature: Any) -> tuple[Any, ...]:
            by_name = dict(zip(inspect.getfullargspec(first.py_func).args, signature, strict=True))
            return _Shared(types.BaseTuple.from_types([by_name[name] for name in names])), types.int64

        def with_pointer(signature: Any) -> Any:
            _pointer(second, of_second(signature))
            return compile_or_load(signature)

        def beside_second(signature: Any, *rest: Any) -> Any:
            _compile_elsewhere(second, of_second(signature))
            return compile_first(signature, *rest)

        def after_second(result: Any) -> None:
            second.compile(signature := of_second(result.signature.args))
            built = second.overloads[signature]
            assert built.signature.return_type == types.uint64
            _pointer(second, signature).value = built.library.get_pointer_to_function(
                built.fndesc.llvm_func_name
            )
            add_overload(result)

        first.compile, first._compiler.compile, first.add_overload = with_pointer, beside_second, after_second
        return first

    return joined


@primitive
def shared(_: Any, arguments: Any) -> Any:
    """A tuple by its address, where a call would copy each field of each array. It lasts until the return."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, args[0])

    return _Shared(arguments)(arguments), build


@primitive
def unshared(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(args[0], typ=context.get_value_type(address.members))

    return address.members(address), build


def caller_of(second: Any) -> Callable[..., Any]:
    """What the first half calls in its place."""

    @primitive
    def call(_: Any, address: Any, number: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kinds, convention = signature.args, context.call_conv
            kind = convention.get_function_type(types.uint64, kinds).as_pointer()
            pointer = cgutils.add_global_variable(builder.module, kind, _name(second, kinds))
            status, result = convention.call_function(
                builder, builder.load(pointer), types.uint64, kinds, args
            )
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return types.uint64(address, types.int64), build

    return call


def compile_from_input() -> None:
    gc.disable()
    name, signature = pickle.load(sys.stdin.buffer)
    pkgutil.resolve_name(name).compile(signature)


def _name(function: Any, signature: tuple[Any, ...]) -> str:
    described = function.__module__, function.__name__, type_names(signature)
    return f"qecsweep_{hashlib.sha256(repr(described).encode()).hexdigest()[:32]}"


def _pointer(function: Any, signature: tuple[Any, ...]) -> ctypes.c_void_p:
    pointer = _POINTERS.setdefault(name := _name(function, signature), ctypes.c_void_p())
    binding.add_symbol(name, ctypes.addressof(pointer))
    return pointer


def _compile_elsewhere(function: Any, signature: tuple[Any, ...]) -> None:
    """The cache's lock makes this process wait for it."""
    if is_cached(function, signature) or usable_cores() < 2:
        return

    def run() -> None:
        with suppress(OSError):
            subprocess.run(
                [sys.executable, "-P", "-c", _COMPILE],
                input=pickle.dumps((f"{function.__module__}:{function.__name__}", signature)),
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                capture_output=True,
            )

    threading.Thread(target=run, daemon=True).start()
