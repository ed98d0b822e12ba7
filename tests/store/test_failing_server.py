"""A gs:// store, served on loopback, that answers with errors or not at all."""

import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from qecsweep.store import folder, server_calls
from qecsweep.store.failures import StoreError
from qecsweep.store.folder import open_folder


def address(port):
    return f"gs://anonymous@bucket/sweep?scheme=http&endpoint_override=127.0.0.1:{port}"


@pytest.fixture
def silent():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        yield server


def test_a_server_that_keeps_failing_is_given_up_with_its_error(monkeypatch):
    class Unavailable(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503, "down for repair")

    monkeypatch.setattr(folder, "_GCS_RETRY_SECONDS", 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), Unavailable) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(StoreError, match=r"(?s)Cannot use gs://bucket/sweep: .*down for repair.*intact"):
            open_folder(address(server.server_port)).exists("manifest.json")
        server.shutdown()


def test_a_silent_server_is_given_up(silent, monkeypatch):
    bucket = open_folder(address(silent.getsockname()[1]) + "&retry_limit_seconds=1")
    monkeypatch.setattr(server_calls, "PATIENCE_SECONDS", 0.1)

    with pytest.raises(StoreError, match="no answer in"):
        bucket.write("name", b"data")
    assert bucket.is_busy()


def test_a_signal_as_the_call_begins_hurries_it(monkeypatch):
    monkeypatch.setattr(server_calls, "HURRIED_SECONDS", 0.01)
    start, answered = threading.Thread.start, threading.Event()
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    monkeypatch.setattr(
        threading.Thread, "start", lambda self: (start(self), signal.raise_signal(signal.SIGINT))
    )
    try:
        with pytest.raises(TimeoutError, match="no answer in"):
            server_calls.Waiter()(lambda: answered.wait(10))
    finally:
        answered.set()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize(
    ("handler", "last_words"),
    [("signal.default_int_handler", "KeyboardInterrupt"), ("lambda *_: None", "no answer in")],
    ids=["at once", "while a run defers signals"],
)
def test_ctrl_c_ends_the_wait_and_the_process(silent, handler, last_words):
    script = (
        "import signal, sys\n"
        "from qecsweep.store import folder, server_calls\n"
        "server_calls.PATIENCE_SECONDS, server_calls.HURRIED_SECONDS = 1e6, 0.1\n"
        f"signal.signal(signal.SIGINT, {handler})\n"
        "folder.open_folder(sys.argv[1]).exists('name')\n"
    )
    command = [sys.executable, "-c", script, address(silent.getsockname()[1])]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, silent.accept()[0]:
        process.send_signal(signal.SIGINT)
        try:
            assert last_words in process.communicate(timeout=60)[1].splitlines()[-1]
        finally:
            process.kill()
