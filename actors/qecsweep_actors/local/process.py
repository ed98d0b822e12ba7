"""A `JobRunner` in a child process, which can hang or crash alone.

It is a fresh interpreter. A fork would copy the driver's threads' locks, and `multiprocessing` would run a
script that has no main guard again.
"""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Pipe
from typing import Any

import cloudpickle

from qecsweep_actors.worker.cards import use_card
from qecsweep_actors.worker.job import Failed
from qecsweep_actors.worker.job_runner import JobRunner

_STDERR = 2


class LocalProcess:
    def __init__(self, runner: JobRunner, card: str | None = None) -> None:
        self.connection, theirs = Pipe()
        environment = {
            "OMP_NUM_THREADS": "1",
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        }
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "qecsweep_actors.local.child", str(theirs.fileno())],
                env=environment if card is None else environment | use_card(card),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,  # what a decoder prints must stay out of the table
                start_new_session=True,  # Ctrl-C is for the driver
            )
        self.pid = self._process.pid
        self._sender = ThreadPoolExecutor(1)  # a large job must not hold the driver up while the worker hangs
        self._sender.submit(self.connection.send_bytes, cloudpickle.dumps(runner))

    def call(self, name: str, *arguments: object) -> None:
        self._sender.submit(self.connection.send_bytes, pickle.dumps((name, arguments)))

    def answer(self) -> Any:
        """To the oldest call that has none yet."""
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            status = self._process.returncode or 0
            how = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
            return Failed(f"its process ended with {how}", "death")

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        self._sender.shutdown(cancel_futures=True)
        self.connection.close()
