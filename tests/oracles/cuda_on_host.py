"""Builds CUDA kernels with the host's C++ compiler, behind the interface of a CuPy module."""

import ctypes
import functools
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from qecsweep_kernels.hardware.cuda import cuda_source

SHIM = Path(__file__).with_suffix(".h")
MOST_SHARED_BYTES = 227 << 10
_DYNAMIC_SHARED = re.compile(r"extern __shared__ (?:(?:__align__|alignas)\(\w+\) )?(.+?) (\w+)\[\];")
_OPTIONS = (
    "-std=c++17 -shared -fPIC -fvisibility=hidden -fno-strict-aliasing -ffp-contract=off -U_FORTIFY_SOURCE -w"
)
_CHECKS = "-fsanitize=signed-integer-overflow,bounds -fsanitize-undefined-trap-on-error"
_FAILURES = (
    None,
    "the arguments do not have the sizes of the kernel's parameters",
    "threads wait at barriers that the others never reach",
    "the kernel wrote past its dynamic shared memory",
)


class HostModule:
    """Stands in for `load_module`. Arrays are NumPy's."""

    def __init__(self, path, defines, optimization="-O2"):
        self._source, self._optimization = cuda_source(path, defines), optimization

    def get_function(self, name):
        return HostKernel(self._source, name, self._optimization)


class HostKernel:
    def __init__(self, source, name, optimization="-O2"):
        self.max_dynamic_shared_size_bytes = 48 << 10
        self._name, self._libraries = name, _build(source, name, optimization)

    @property
    def kernel(self):
        return self

    def __call__(self, grid, block, arguments, shared_mem=0, enable_cooperative_groups=False):
        assert enable_cooperative_groups or len(self._libraries) == 1, "its blocks wait for each other"
        shape = np.array([(*sizes, 1, 1)[:3] for sizes in (grid, block)], np.uint32)
        assert shape.all(), "CUDA refuses an empty launch"
        assert shape[1].prod() <= 1024
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= MOST_SHARED_BYTES
        values = [np.array(np.uintp(a.ctypes.data) if _is_buffer(a) else a) for a in arguments]
        pointers = np.array([value.ctypes.data for value in values], np.uintp)
        sizes = np.array([value.nbytes for value in values], np.uintp)
        unlocked = np.zeros(16, np.uint64)

        def run(first):
            own = np.vstack([shape, [first, len(self._libraries), 0]]).astype(np.uint32)
            return self._libraries[first].launch_kernel(
                own.ctypes, int(shared_mem), pointers.ctypes, sizes.ctypes, len(values), unlocked.ctypes
            )

        with ThreadPoolExecutor(len(self._libraries)) as threads:
            status = max(threads.map(run, range(len(self._libraries))))
        assert not status, f"{self._name}: {_FAILURES[status]}"


def _is_buffer(argument):
    """A structured array of one element is a struct, passed by value."""
    return isinstance(argument, np.ndarray) and not (argument.dtype.names and argument.size == 1)


@functools.cache
def _build(source, kernel, optimization):
    if not shutil.which("c++"):
        pytest.skip("no C++ compiler")
    source = _DYNAMIC_SHARED.sub(r"\1* const \2 = reinterpret_cast<\1*>(host::dynamic_shared);", source)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "kernel.so"
        command = ["c++", *_OPTIONS.split(), *_CHECKS.split(), optimization, "-x", "c++", "-", "-o", library]
        text = f'#include "{SHIM}"\n{source}\nEXPORT_LAUNCHER({kernel})\n'
        subprocess.run(command, input=text, text=True, check=True)
        team = "wait_for_other_blocks" in source and re.search(r"#define TEAM (\d+)", source)
        copies = [shutil.copy(library, f"{library}.{rank}") for rank in range(int(team[1]) if team else 1)]
        return [ctypes.CDLL(copy) for copy in copies]
