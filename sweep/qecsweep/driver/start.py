"""The one way into a run, for the command line and for Python."""

import gc
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, cast

from qecsweep.driver.options import Options
from qecsweep.driver.workers import Workers
from qecsweep_actors.worker.job import Job

if TYPE_CHECKING:
    import pandas as pd

    from qecsweep.config.sweep import ConfigSource, Sweep
    from qecsweep.points.point import Point
    from qecsweep.store.folder import Location

# After each call that blocks, a thread that serves the workers may wait this long for one that builds points.
_SWITCH_SECONDS = 0.0002
_GARBAGE_THRESHOLD = 100_000  # at Python's 700, collections take a fifth of the driver's time


def run_config(
    config: "ConfigSource",
    overrides: Sequence[str],
    out: "Location | None",
    options: Options,
    trusts_code: bool = False,
    command: Sequence[str] = ("qecsweep.run",),
) -> tuple["Sweep", "pd.DataFrame"]:
    """Imports take most of a small run's time, so each waits until what can go on beside it has begun."""
    with closing(Workers(options)) as workers, ExitStack() as stack:
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_GARBAGE_THRESHOLD)
        workers.start()

        from qecsweep.config.preflight import Lookahead
        from qecsweep.config.sweep import check_sweep
        from qecsweep.driver.origin import is_results_folder, opened

        if out is None and is_results_folder(config):
            out = cast("Location", config)
        with opened(config, overrides, trusts_code) as origin:
            sweep = origin.sweep()
            workers.employ_analysts(len(sweep))
            _parse_ahead(workers, sweep)

            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(_SWITCH_SECONDS)
            check_sweep(sweep, Lookahead(partial(_analyse_ahead, workers), partial(_get_ready, workers)))

            from qecsweep.driver.execution import run_sweep

            return sweep, run_sweep(sweep, out, options, workers, origin.provenance(sweep, command))


def _parse_ahead(workers: Workers, sweep: "Sweep") -> None:
    from qecsweep.config.circuit_texts import CircuitFile

    for file in sweep.recipe.texts.values():
        if workers.analysts and isinstance(file, CircuitFile):
            workers.analysts.offer_text(file.packed_bytes, file.text)


def _get_ready(workers: Workers) -> None:
    import_module("qecsweep.driver.execution")
    workers.settle()


def _analyse_ahead(workers: Workers, point: "Point") -> None:
    if workers.analysts:
        packed = Job(point.source, point.decoder, seed=0, work="").packed()
        workers.analysts.offer(len(packed), lambda: packed)
