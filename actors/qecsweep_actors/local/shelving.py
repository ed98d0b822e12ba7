"""The folder of a run's shelf, which is removed however the driver ends."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from qecsweep_kernels.hardware.host_memory import host_memory
from qecsweep_kernels.hardware.shelf import Shelf, use_shelf

_SHARE = 1 / 8  # of the free disk, and of the free memory, which may be where temporary files lie
_REMOVE_AFTER_INPUT = 'trap "" INT TERM; read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }'


@contextmanager
def run_shelf(processes: int) -> Iterator[Shelf | None]:
    """This process uses it within the block. None if there is no place for it."""
    with ExitStack() as stack:
        shelf = None
        with suppress(OSError):
            folder = tempfile.mkdtemp(prefix="qecsweep-shelf-")
            command = ["sh", "-c", _REMOVE_AFTER_INPUT, folder]
            remover = subprocess.Popen(
                command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
            )
            stack.callback(remover.communicate, b"\n")  # a process that a generator forked may hold the pipe
            room = _SHARE * min(shutil.disk_usage(folder).free, host_memory().free) / processes
            shelf = stack.enter_context(closing(Shelf(Path(folder), int(room))))
        use_shelf(shelf)
        stack.callback(use_shelf, None)
        yield shelf
