"""Choosing between the GPU and the CPU. A GPU that is present but unusable is always reported."""

import ctypes
import os
import platform
import tempfile
import warnings
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from qecsweep_kernels.errors import DeviceError, InputError

Device = Literal["cpu", "gpu"]

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_OLDEST_FOR_CUDA_13 = (7, 5)
_TRIAL_FILE_BYTES = 2**20


def resolve_device(wanted: str) -> Device:
    if wanted not in ("auto", "gpu", "cpu"):
        raise InputError(f"device is {wanted!r}, but must be 'auto', 'gpu' or 'cpu'.")
    if wanted == "cpu":
        return "cpu"
    count, obstacle = _probe()
    if count:
        return "gpu"
    if wanted == "gpu":
        raise DeviceError(
            obstacle or "No CUDA GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the CPU."
        )
    if obstacle:
        warnings.warn(f"{obstacle} Sampling on the CPU, which is far slower.", RuntimeWarning, stacklevel=2)
    return "cpu"


def visible_gpus() -> int:
    """How many usable GPUs this process sees. It creates no CUDA context."""
    return _probe()[0]


def device_name(device: Device) -> str:
    if device == "cpu":
        return f"CPU ({platform.machine()})"
    import cupy

    return str(cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode())


@cache
def _probe() -> tuple[int, str]:
    """The number of usable GPUs, and what is in the way of one that is present."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        present = Path("/dev/nvidiactl").exists()
        return 0, "A GPU is present, but libcuda.so.1 cannot be loaded. Install the NVIDIA driver." * present
    status = driver.cuInit(0)
    if status == _NO_DEVICE:
        return 0, ""
    if status:
        return 0, f"The NVIDIA driver fails to start (CUDA error {status}). See what nvidia-smi says."
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    major = version.value // 1000
    if major < 12:
        return (
            0,
            f"A GPU is present, but its driver has CUDA {major}. Upgrade the driver to CUDA 12 or later.",
        )
    is_old_card = any(capability < _OLDEST_FOR_CUDA_13 for capability in _capabilities(driver))
    install = f"pip install '.[cuda{12 if is_old_card else min(major, 13)}]'"
    if find_spec("cupy") is None:
        return 0, f"A GPU is present, but CuPy is not installed. In qecsweep's folder, run: {install}."
    fix = f"In qecsweep's folder and a new virtual environment, run: {install}."
    _bypass_unwritable_cupy_cache()
    try:
        import cupy

        if cupy.cuda.nvrtc.getVersion()[0] >= 13 and is_old_card:
            return 0, f"A GPU is present, but CUDA 13 needs compute capability 7.5 or later. {fix}"
        return int(cupy.cuda.runtime.getDeviceCount()), ""
    except Exception as error:  # CuPy has no one type for a missing library or a driver that is too old
        return 0, f"A GPU is present, but CuPy cannot use it ({error}). {fix}"


def _capabilities(driver: ctypes.CDLL) -> list[tuple[int, ...]]:
    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        getattr(driver, function)(ctypes.byref(answer), *arguments)
        return answer.value

    cards = [ask("cuDeviceGet", ordinal) for ordinal in range(ask("cuDeviceGetCount"))]
    return [tuple(ask("cuDeviceGetAttribute", key, card) for key in _CAPABILITY_ATTRIBUTES) for card in cards]


def _bypass_unwritable_cupy_cache() -> None:
    """CuPy would fail as it is imported, or at its first kernel."""
    folder = os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache")  # noqa: PTH111
    try:
        os.makedirs(folder, exist_ok=True)  # noqa: PTH103
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_TRIAL_FILE_BYTES))
    except OSError as error:
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=os.sep)  # it must exist, and is not used
        warnings.warn(
            f"Compiled kernels cannot be kept in {folder}: {error.strerror}. Every process builds them "
            "anew, until CUPY_CACHE_DIR names a folder that can be written.",
            RuntimeWarning,
            stacklevel=1,
        )
