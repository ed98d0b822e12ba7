"""The program of a `ChildProcess`. Over a socket it gets an object, and then calls of its methods."""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from qecsweep_actors.worker.job import Failed, reason_of
from qecsweep_kernels.errors import InputError


def serve(connection: Connection) -> None:
    served = connection.recv()
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(connection, calls), daemon=True).start()
    while True:
        try:
            method, arguments = pickle.loads(calls.get())
            answer = getattr(served, method)(*arguments)
        except InputError as error:
            answer = error
        except Exception as error:
            answer = Failed(reason_of(error), "error")
        except SystemExit as ending:  # to exit would wait for any thread that a decoder has started
            answer = Failed(f"its process called exit({ending.code!r})", "death")
        connection.send(answer)
        gc.enable()


def _listen(connection: Connection, calls: queue.SimpleQueue[bytes]) -> None:
    """On a thread, so that the parent's death also ends a call that is under way."""
    with suppress(EOFError, OSError):
        while True:
            calls.put(connection.recv_bytes())
    os.killpg(0, signal.SIGKILL)  # its own group, with any process that a decoder has started


if __name__ == "__main__":
    gc.disable()  # during the first call, whose imports leave little garbage
    os.set_inheritable(int(sys.argv[1]), False)
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
