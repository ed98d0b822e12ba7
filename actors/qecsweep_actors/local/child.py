"""The program of a worker that runs without Ray. It gets a `JobRunner`, then calls to it, over a socket."""

import gc
import os
import queue
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from qecsweep_actors.worker.job import Failed, reason_of


def serve(connection: Connection) -> None:
    runner = connection.recv()
    calls: queue.SimpleQueue[tuple[str, tuple[Any, ...]]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(connection, calls), daemon=True).start()
    while True:
        name, arguments = calls.get()
        try:
            answer = getattr(runner, name)(*arguments)
        except Exception as error:
            answer = Failed(reason_of(error), "error")
        connection.send(answer)
        gc.enable()


def _listen(connection: Connection, calls: queue.SimpleQueue[Any]) -> None:
    """On a thread, so that the driver's death also ends a shard that is under way."""
    with suppress(EOFError, OSError):
        while True:
            calls.put(connection.recv())
    os.killpg(0, signal.SIGKILL)  # its own group, with any process that a decoder has started


if __name__ == "__main__":
    gc.disable()  # during the first call, whose imports leave little garbage
    os.set_inheritable(int(sys.argv[1]), False)
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
