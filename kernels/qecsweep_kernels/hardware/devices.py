"""Choosing between the GPU and the CPU. A GPU that is present but unusable is always reported."""

import ctypes
import os
import platform
import re
import subprocess
import tempfile
import threading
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


def gpus_present() -> int:
    """Those that child processes can have, by the driver's word alone, which is quick to get.

    A process may see only one of the MIG slices that it is given, but each child can be given another.
    """
    driver, _ = _driver()
    if driver is None:
        return 0
    names = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    return len(names) if all(name.startswith("MIG-") for name in names) else len(_cards(driver))


def gpus_to_use(wanted: str, are_usable: bool = False) -> int:
    """As `gpus_present`, but none unless they are wanted and usable, which another process may have shown."""
    if not are_usable and resolve_device(wanted) == "cpu":
        return 0
    count, (driver, _) = gpus_present(), _driver()
    if driver and "CUDA_VISIBLE_DEVICES" not in os.environ and len(slices := _mig_slices(driver)) > count:
        warnings.warn(
            f"This host has {len(slices)} MIG slices, but CUDA shows {count}. To use them all, set "
            f"CUDA_VISIBLE_DEVICES={','.join(slices)}",
            RuntimeWarning,
            stacklevel=2,
        )
    return count


def wake_gpu() -> None:
    """Makes the first card's context on a thread, while this one imports. Any fault shows again later."""

    def wake() -> None:
        if driver := _driver()[0]:
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), _ask(driver, "cuDeviceGet", 0))

    threading.Thread(target=wake).start()


def device_name(device: Device) -> str:
    if device == "cpu":
        return f"CPU ({platform.machine()})"
    import cupy

    return str(cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode())


def _driver() -> tuple[ctypes.CDLL | None, str]:
    """None if it has no GPU, with what is in the way of one that is present."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        present = Path("/dev/nvidiactl").exists()
        return (
            None,
            "A GPU is present, but libcuda.so.1 cannot be loaded. Install the NVIDIA driver." * present,
        )
    status = driver.cuInit(0)
    if status == _NO_DEVICE:
        return None, ""
    if status:
        return None, f"The NVIDIA driver fails to start (CUDA error {status}). See what nvidia-smi says."
    return driver, ""


@cache
def _probe() -> tuple[int, str]:
    """The number of usable GPUs, and what is in the way of one that is present."""
    driver, obstacle = _driver()
    if driver is None:
        return 0, obstacle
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


def _ask(driver: ctypes.CDLL, function: str, *arguments: int) -> int:
    answer = ctypes.c_int()
    getattr(driver, function)(ctypes.byref(answer), *arguments)
    return answer.value


def _cards(driver: ctypes.CDLL) -> list[int]:
    return [_ask(driver, "cuDeviceGet", ordinal) for ordinal in range(_ask(driver, "cuDeviceGetCount"))]


def _capabilities(driver: ctypes.CDLL) -> list[tuple[int, ...]]:
    return [
        tuple(_ask(driver, "cuDeviceGetAttribute", key, card) for key in _CAPABILITY_ATTRIBUTES)
        for card in _cards(driver)
    ]


def _mig_slices(driver: ctypes.CDLL) -> list[str]:
    """nvidia-smi is slow, so it is asked only where the first card is a slice."""
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), _ask(driver, "cuDeviceGet", 0))
    if b"MIG" not in name.value:
        return []
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    return re.findall(r"\(UUID: (MIG-[^)]+)\)", listing)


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
