"""The one way into a run, for the command line and for Python."""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, cast

from qecsweep.driver.options import Options
from qecsweep.driver.workers import Workers

if TYPE_CHECKING:
    import pandas as pd

    from qecsweep.config.sweep import ConfigSource, Sweep
    from qecsweep.store.folder import Location


def run_config(
    config: "ConfigSource",
    overrides: Sequence[str],
    out: "Location | None",
    options: Options,
    trusts_code: bool = False,
    command: Sequence[str] = ("qecsweep.run",),
) -> tuple["Sweep", "pd.DataFrame"]:
    """Imports take most of a small run's time, so each waits until what can go on beside it has begun."""
    with closing(Workers(options)) as workers:
        workers.start()

        from qecsweep.config.sweep import check_sweep
        from qecsweep.driver.origin import is_results_folder, opened

        if out is None and is_results_folder(config):
            out = cast("Location", config)
        with opened(config, overrides, trusts_code) as origin:
            sweep = origin.sweep()

            from qecsweep.driver.execution import run_sweep

            workers.prepare_for(len(sweep))
            check_sweep(sweep)
            return sweep, run_sweep(sweep, out, options, workers, origin.provenance(sweep, command))
