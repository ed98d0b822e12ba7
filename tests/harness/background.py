"""A run on a thread, so that a test can act on it while it samples."""

import threading
from concurrent.futures import Future
from contextlib import contextmanager

import qecsweep


@contextmanager
def running(orders, config, out, **options):
    """Shards dawdle until the block ends. Then the run finishes, and what it raised is raised here."""
    outcome = Future()

    def run():
        try:
            outcome.set_result(qecsweep.run(config, out, shard_shots=1000, **options))
        except BaseException as error:
            outcome.set_exception(error)

    orders.give("dawdle")
    threading.Thread(target=run, daemon=True).start()
    try:
        yield
    finally:
        orders.take("dawdle")
        outcome.result(timeout=120)
