"""An object in a child process, where it can exit, crash or hang alone: a worker, a decoder or a peer.

It is a fresh interpreter. A fork would copy the driver's threads' locks, and `multiprocessing` would run a
script that has no main guard again.
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Pipe
from typing import Any

import cloudpickle

from qecsweep_actors.worker.job import Failed
from qecsweep_kernels.errors import InputError

_STDERR = 2
_SHOWN_CHARACTERS = 400


class ChildProcess:
    def __init__(self, served: object, variables: Mapping[str, str] = {}, is_quiet: bool = False) -> None:
        """`variables` join its environment. What a quiet one prints is shown only if it dies."""
        self.connection, theirs = Pipe()
        # A file, as a pipe would stay open in any process that a decoder leaves behind.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `close`
        search_path = os.pathsep.join(map(str, sys.path))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "qecsweep_actors.local.child", str(theirs.fileno())],
                env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": search_path, **variables},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log if is_quiet else _STDERR,  # what a decoder prints must stay out of the table
                stderr=self._log if is_quiet else None,
                start_new_session=True,  # Ctrl-C is for the parent
            )
        self.pid = self._process.pid
        self._sender = ThreadPoolExecutor(1)  # a large call must not hold the parent up while the child hangs
        self._sender.submit(self.connection.send_bytes, cloudpickle.dumps(served))

    def call(self, *arguments: object, method: str = "__call__") -> None:
        self._sender.submit(self.connection.send_bytes, cloudpickle.dumps((method, arguments)))

    def answer(self, seconds: float | None = None) -> Any:
        """To the oldest call that has none yet: its result, or `Failed`. Raises its InputError."""
        if not self.connection.poll(seconds):
            if self._process.poll() is None:
                raise TimeoutError(f"no answer in {seconds:g} s")
            return self._death()  # a process that it left behind holds the socket open
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            return self._death()
        if isinstance(answer, InputError):
            raise answer
        return answer

    def kill(self) -> None:
        """Another thread may be waiting for an answer. `close` must follow."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        if not self.connection.closed:
            self.kill()
            self._process.wait()
            self._sender.shutdown(cancel_futures=True)
            self.connection.close()
            self._log.close()

    def _death(self) -> Failed:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode or 0
        how = f"called exit({status})"
        if status < 0:
            how = f"ended with signal {-status} ({signal.strsignal(-status)})"
        self._log.seek(0)
        output = self._log.read().decode(errors="replace").strip()[-_SHOWN_CHARACTERS:]
        return Failed(f"its process {how}" + f", after printing {output!r}" * bool(output), "death")
