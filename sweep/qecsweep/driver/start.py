"""The one way into a run, for the command line and for Python."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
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
        workers.start()

        from qecsweep.config.sweep import check_sweep
        from qecsweep.driver.origin import is_results_folder, opened

        if out is None and is_results_folder(config):
            out = cast("Location", config)
        with opened(config, overrides, trusts_code) as origin:
            sweep = origin.sweep()
            workers.start_analysts(len(sweep))

            from qecsweep.driver.execution import run_sweep

            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(_SWITCH_SECONDS)
            workers.start_actors()
            check_sweep(sweep, partial(_analyse_ahead, workers))
            return sweep, run_sweep(sweep, out, options, workers, origin.provenance(sweep, command))


def _analyse_ahead(workers: Workers, point: "Point") -> None:
    if workers.analysts:
        packed = Job(point.source, point.decoder, seed=0, work="").packed()
        workers.analysts.offer(len(packed), lambda: packed)
