"""Importing Ray and connecting to it, with as little effect on this process as its public API allows."""

import logging
import os
import signal
import sys
import threading
import warnings
from importlib import import_module
from typing import Any


def import_ray(**settings: str) -> Any:
    """Ray reads these once, as it is imported, so no module that imports it may be loaded earlier."""
    if "ray" not in sys.modules:
        # Under `uv run`, Ray would upload the working folder, results included.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        os.environ.update(settings)
    return import_module("ray")


def init_ray(address: str, **options: Any) -> Any:
    """`ray.init`, which leaves SIGTERM to the handler that had it."""
    import ray

    warnings.filterwarnings("ignore", "Tip: In future versions of Ray", FutureWarning)
    handler = signal.getsignal(signal.SIGTERM)
    try:
        try:
            return ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        finally:
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, signal.SIG_DFL if handler is None else handler)
    except SystemExit as caught:
        if caught.code == signal.SIGTERM:
            signal.raise_signal(signal.SIGTERM)
        raise
