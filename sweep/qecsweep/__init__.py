"""Exact multi-GPU noise sweeps for quantum error correction circuits.

Each name is imported at its first use, so that `import qecsweep` is quick and loads neither Ray nor CuPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qecsweep_kernels.build import __version__
from qecsweep_kernels.errors import CircuitError, DeviceError, InputError

if TYPE_CHECKING:
    from qecsweep.analysis.compare import compare
    from qecsweep.analysis.fit import fit
    from qecsweep.analysis.plot import plot
    from qecsweep.api import load, run
    from qecsweep.decoder import Decoder
    from qecsweep.driver.sweep_error import SweepError
    from qecsweep.for_sinter import sinter_decoders
    from qecsweep.sampler import Sampler

__all__ = [
    "CircuitError",
    "Decoder",
    "DeviceError",
    "InputError",
    "Sampler",
    "SweepError",
    "__version__",
    "compare",
    "fit",
    "load",
    "plot",
    "run",
    "sinter_decoders",
]

_MODULES = {
    "Decoder": "decoder",
    "Sampler": "sampler",
    "SweepError": "driver.sweep_error",
    "compare": "analysis.compare",
    "fit": "analysis.fit",
    "load": "api",
    "plot": "analysis.plot",
    "run": "api",
    "sinter_decoders": "for_sinter",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
