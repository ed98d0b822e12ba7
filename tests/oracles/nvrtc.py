"""Compiling CUDA sources where there is no GPU, for the oldest and the newest card that can be used."""

import ctypes
import sys
from functools import cache
from pathlib import Path

import pytest

from qecsweep_kernels.hardware.cuda import OPTIONS, cuda_source

CUPYS_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")
OLDEST_CARD = 60


def compile_without_gpu(path, defines):
    """The machine code of a .cu file for the newest card. Fails with the compiler's log."""
    source = cuda_source(path, defines)
    return [_compiled(nvrtc, card, source, path.name) for nvrtc, card in _targets()][-1]


@cache
def _targets():
    """The oldest compiler that is installed with its oldest card, and the newest with its newest."""
    found = {
        file.name: file for folder in sys.path for file in Path(folder).glob("nvidia/*/lib/libnvrtc.so.*")
    }
    if not found:
        pytest.skip("needs NVRTC, from the extra nvrtc or with CuPy")
    oldest, newest = _loaded(found[min(found)]), _loaded(found[max(found)])
    return (oldest, max(min(_cards(oldest)), OLDEST_CARD)), (newest, max(_cards(newest)))


def _loaded(library):
    for builtins in library.parent.glob("libnvrtc-builtins.so.*"):  # which it would not find by itself
        ctypes.CDLL(builtins)
    return ctypes.CDLL(library)


def _cards(nvrtc):
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count := ctypes.c_int()))
    nvrtc.nvrtcGetSupportedArchs(cards := (ctypes.c_int * count.value)())
    return list(cards)


def _compiled(nvrtc, card, source, name):
    def output(kind):
        getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size := ctypes.c_size_t()))
        getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer := ctypes.create_string_buffer(size.value))
        return buffer.raw

    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), name.encode(), 0, None, None)
    options = [option.encode() for option in (*OPTIONS, *CUPYS_OPTIONS, f"-arch=sm_{card}")]
    try:
        failed = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
        assert not failed, f"for sm_{card}: {output('ProgramLog').decode()}"
        return output("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
