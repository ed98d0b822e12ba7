"""The process that starts a private Ray and outlives it. Arguments: its folder, and `ray.init`'s as JSON.

It leads a session of its own. Once its standard input closes, as it also does when the driver is killed,
it kills that session and deletes the folder.
"""

import json
import logging
import os
import shutil
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

import psutil


def kill_session(leader: int) -> None:
    """Nothing in this Ray is worth a gentle end, after which its agents would linger for a minute."""
    killed = {os.getpid()}
    while members := {pid for pid in psutil.pids() if _session_of(pid) == leader} - killed:
        for pid in members:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        killed |= members


def _session_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getsid(pid)
    return None


def _end_with_the_driver(folder: str) -> NoReturn:
    os.read(0, 1)
    kill_session(os.getpid())
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # and whatever the main thread has started since
    os._exit(0)


def _main(folder: str, options: str) -> None:
    # Ray's processes inherit this, and so outlive a SIGTERM to the whole job while the driver stores shards.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    watcher = threading.Thread(target=_end_with_the_driver, args=[folder])
    watcher.start()
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)
        try:
            import ray

            ray.init("local", logging_level=logging.CRITICAL, log_to_driver=False, **json.loads(options))
            outcome = {"address": ray.get_runtime_context().gcs_address}
        except Exception as error:  # Ray reports a timeout as a plain Exception
            outcome = {"error": str(error) or repr(error)}
        print(json.dumps(outcome), file=answer)
    watcher.join()


if __name__ == "__main__":
    _main(*sys.argv[1:])
