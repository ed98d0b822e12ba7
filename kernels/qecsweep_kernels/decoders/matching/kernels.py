"""Where the matching kernels are built and run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qecsweep_kernels.hardware.cuda import Defines, build_ahead, load_module


@dataclass(frozen=True, slots=True)
class Kernels:
    xp: Any
    load_module: Callable[[Path, Defines], Any]
    processors: int
    scratch_bytes: int  # the most that one launch may take
    build_ahead: Callable[[Path, Defines], None] = lambda path, defines: None


def gpu_kernels(cupy: Any) -> Kernels:
    device = cupy.cuda.Device()
    processors = device.attributes["MultiProcessorCount"]
    return Kernels(cupy, load_module, processors, device.mem_info[1] // 4, build_ahead)


def weight_defines(has_long_lengths: bool) -> Defines:
    return {"WEIGHT": "long long" if has_long_lengths else "int"}
