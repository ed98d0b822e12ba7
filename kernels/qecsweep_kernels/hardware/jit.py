"""How the twin's functions are compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic, register_jitable

from qecsweep_kernels.hardware.numba_cache import cached

_OPTIONS = {"no_cfunc_wrapper": True, "error_model": "numpy", "_nrt": False}


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    """Numba would optimize each helper alone and make machine code of it, and again in every caller."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # callers get a copy of it as it is now
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _HelperCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), "helper")
        return super().define_pipelines()


_HELPER_OPTIONS = {**_OPTIONS, "pipeline_class": _HelperCompiler}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry point. Nothing here allocates, so reference counting is off."""
    entry: Callable[..., Any] = cached(numba.njit(nogil=True, **_OPTIONS)(function), __file__)
    return entry


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Called from compiled code only, and inlined there."""
    helper: Callable[..., Any] = register_jitable(forceinline=True, **_HELPER_OPTIONS)(function)
    return helper


def stage(function: Callable[..., Any]) -> Callable[..., Any]:
    """Called from compiled code only, and too large to be inlined."""
    helper: Callable[..., Any] = register_jitable(**_HELPER_OPTIONS)(function)
    return helper


def part(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of its caller. It is not compiled alone, which would compile all that it calls once more."""
    piece: Callable[..., Any] = numba.njit(inline="always")(function)
    return piece


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """An operation written in LLVM's own terms."""
    operation: Callable[..., Any] = intrinsic(typer)
    return operation
