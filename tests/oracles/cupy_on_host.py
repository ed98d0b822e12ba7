"""NumPy and the host's compiler in CuPy's place, so that the GPU back end runs whole without a GPU."""

import sys
from concurrent.futures import wait
from contextlib import contextmanager, nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np

from oracles.cuda_on_host import MOST_SHARED_BYTES, HostKernel
from qecsweep_kernels.hardware import cuda

_BOUND_TO_CUPY = "qecsweep_kernels.sampler.gpu."


class _Array(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)

    def get(self):
        return np.array(self)


class _Stream(nullcontext):
    """All work here is done when its call returns."""

    def __init__(self, non_blocking=False):
        super().__init__()
        self.record = self.wait_event = lambda *_: None


def _garbage(shape, dtype):
    array = np.empty(shape, dtype)
    array.view(np.uint8).fill(0xA5)
    return array


def _wrapped(function):
    return lambda *args, **kwargs: function(*args, **kwargs).view(_Array)


def _module(code, options):
    return SimpleNamespace(compile=lambda: None, get_function=lambda name: HostKernel(code, name, "-O0"))


def _cupy(shared_bytes, processors):
    attributes = {"MultiProcessorCount": processors, "MaxSharedMemoryPerBlockOptin": shared_bytes}
    device = SimpleNamespace(id=0, use=lambda: None, attributes=attributes, mem_info=(64 << 20, 64 << 20))
    cupy = ModuleType("cupy")
    vars(cupy).update(
        __getattr__=lambda name: getattr(np, name),
        ndarray=_Array,
        RawModule=_module,
        cuda=SimpleNamespace(Device=lambda *_: device, Stream=_Stream, get_current_stream=_Stream),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
        empty=_wrapped(_garbage),
        **{name: _wrapped(getattr(np, name)) for name in ("zeros", "ones", "asarray", "ascontiguousarray")},
    )
    return cupy


@contextmanager
def cupy_on_host(shared_bytes=MOST_SHARED_BYTES, processors=1):
    """Within it, the device "gpu" is this stand-in. The modules that have imported it are forgotten after."""

    def forget():
        wait(cuda._BUILDS.values())
        cuda._BUILDS.clear()
        cuda._load.cache_clear()
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith(_BOUND_TO_CUPY)}

    real = forget() | {name: sys.modules[name] for name in ["cupy"] if name in sys.modules}
    sys.modules["cupy"] = _cupy(shared_bytes, processors)
    try:
        yield
    finally:
        forget()
        del sys.modules["cupy"]
        sys.modules.update(real)
