"""Builds the matching kernels with the host's C++ compiler, behind the interface of a CuPy module."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from qecsweep_kernels.matching.device import TIERS, Tier

SHIM = Path(__file__).with_suffix(".h")
SERIAL_TIERS = (TIERS[0], Tier(TIERS[-1].capacity, 1, 1))  # emulated warps are a thousand times slower


class HostModule:
    def __init__(self, path, defines):
        self._path = path
        self._defines = tuple(defines.items())

    def get_function(self, name):
        return functools.partial(_launch, _build(self._path, self._defines, name))


@functools.cache
def _build(path, defines, kernel):
    source = f'#include "{SHIM}"\n#include "{path}"\nEXPORT_LAUNCHER({kernel})\n'
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "kernel.so"
        options = ["-std=c++17", "-O2", "-shared", "-fPIC", *(f"-D{key}={value}" for key, value in defines)]
        checks = ["-fsanitize=signed-integer-overflow,bounds", "-fsanitize-undefined-trap-on-error"]
        command = ["c++", *options, *checks, "-x", "c++", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
        return ctypes.CDLL(str(library))


def _launch(library, grid, block, arguments):
    values = [np.array(np.uintp(a.ctypes.data) if isinstance(a, np.ndarray) else a) for a in arguments]
    pointers = np.array([value.ctypes.data for value in values], np.uintp)
    sizes = np.array([value.nbytes for value in values], np.uintp)
    library.launch_kernel(grid[0], block[0], pointers.ctypes, sizes.ctypes, len(values))
