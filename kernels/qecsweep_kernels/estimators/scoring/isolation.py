"""Running a decoder's code in a process of its own, where it can exit, crash or hang alone."""

import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any, TypeVar

import cloudpickle

from qecsweep_kernels.errors import InputError

Result = TypeVar("Result")

_SHOWN_CHARACTERS = 400
_REUSED_SECONDS = 5.0  # a process takes a second to start, and a grid's points are tried in quick succession


class _Child:
    def __init__(self) -> None:
        self._surroundings, self._last_used = _surroundings(), time.monotonic()
        self._connection, theirs = Pipe()
        # A file, as a pipe would stay open in any process that the decoder leaves behind.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `end`
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        self.end = weakref.finalize(self, _end, self._process, self._log)

    @property
    def can_be_reused(self) -> bool:
        is_recent = time.monotonic() < self._last_used + _REUSED_SECONDS
        return is_recent and self._surroundings == _surroundings() and self._process.poll() is None

    def answer(self, call: bytes, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        try:
            self._connection.send((call, seconds))
            while not self._connection.poll(0.05):
                if self._process.poll() is not None and not self._connection.poll():
                    raise EOFError
                if time.monotonic() > deadline:
                    raise TimeoutError
            answer = pickle.loads(self._connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise InputError(self._ending()) from None
        self._last_used = time.monotonic()
        return answer

    def _ending(self) -> str:
        status = self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        said = f" Its last output: {log[-_SHOWN_CHARACTERS:]}" if log else ""
        if status < 0:
            return f"The decoder crashed ({signal.strsignal(-status)}). Try it by itself on this model.{said}"
        advice = "Keep a script's own code under if __name__ == '__main__'."
        return f"The decoder called exit({status}). {advice}{said}"


_idle: list[_Child] = []


def run_isolated(function: Callable[..., Result], *arguments: Any, seconds: float) -> Result:
    """Raises the function's InputError, another if its process ends without an answer, or TimeoutError."""
    call = cloudpickle.dumps((function, arguments))
    child = _idle.pop() if _idle else None
    if child is None or not child.can_be_reused:
        child = _Child()
    try:
        outcome: Result | InputError = child.answer(call, seconds)
    except BaseException:
        child.end()
        raise
    _idle.append(child)
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def _surroundings() -> tuple[Any, ...]:
    return os.getpid(), os.getcwd(), *sys.path  # noqa: PTH109


def _end(process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
    process.kill()
    process.wait()
    log.close()


def _serve(connection: Connection) -> int:
    """Returns the exit status."""
    try:
        while connection.poll(2 * _REUSED_SECONDS):
            call, seconds = connection.recv()
            signal.alarm(math.ceil(seconds) + 5)  # ends a loop in native code, should the parent be killed
            connection.send_bytes(cloudpickle.dumps(_outcome(call)))
            signal.alarm(0)
    except EOFError:
        pass
    except SystemExit as ending:
        if isinstance(ending.code, int | None):
            return ending.code or 0
        print(ending.code, flush=True)
        return 1
    return 0


def _outcome(call: bytes) -> Any:
    try:
        function, arguments = pickle.loads(call)
        return function(*arguments)
    except InputError as error:
        return error
    except Exception as error:
        return InputError(f"The decoder failed: {type(error).__name__}: {error}")


if __name__ == "__main__":
    os._exit(_serve(Connection(int(sys.argv[1]))))  # whatever threads the decoder has left running
