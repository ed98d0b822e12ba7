"""A whole run: open the folder, sample what is missing, and leave a summary and a plot."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path

import pandas as pd

from qecsweep.config.sweep import Sweep
from qecsweep.driver.loader import PointLoader
from qecsweep.driver.loop import DriverLoop
from qecsweep.driver.options import Options
from qecsweep.driver.progress import Progress
from qecsweep.driver.signals import handled_signals
from qecsweep.driver.sweep_error import SweepError
from qecsweep.driver.workers import Workers
from qecsweep.scheduling.scheduler import Scheduler
from qecsweep.store.display import printable
from qecsweep.store.folder import Location
from qecsweep.store.provenance import Provenance
from qecsweep.store.writer import Writer, open_writer
from qecsweep_kernels.errors import InputError

_REPORTED_FAILURES = 10


def run_sweep(
    sweep: Sweep,
    out: Location | None,
    options: Options,
    workers: Workers,
    provenance: Provenance | None = None,
) -> pd.DataFrame:
    """Returns the summary once every point has met a stop rule, and raises otherwise."""
    searches = []
    if sweep.recipe.config.find:  # its fits take a while to import
        from qecsweep.driver.finder import Finder, searches_of

        searches = searches_of(sweep, options.part)
    scheduler = Scheduler(options.part.share(sweep.stop), options.shard_shots, options.timeout)
    with (
        open_writer(Path("results", options.part.folder_name(sweep.name)) if out is None else out) as writer,
        closing(PointLoader(sweep, writer, scheduler, options.part, workers.analysts)) as loader,
        closing(Progress(loader)) as progress,
    ):
        loader.find_work()
        writer.provenance = provenance  # only now, so that a run that is refused leaves no record
        finder = Finder(searches, loader, progress.say) if searches else None
        advance = finder.advance if finder else lambda: False
        if sweep.seeks_best:
            from qecsweep.driver.best import Races

            advance = Races(loader, progress.say).advance
        if scheduler.active or advance():
            _sample(workers, loader, progress, advance)
        else:
            workers.close()
            progress.say("Every point has already met a stop rule.")
        summary = writer.publish()
        writer.compact()
        _plot(summary, writer)
        progress.say(f"Results are in {writer.folder}")
    _warn_of_cautions(summary, loader)
    _raise_failures(loader)
    return summary


def _sample(workers: Workers, loader: PointLoader, progress: Progress, advance: Callable[[], bool]) -> None:
    """`advance` may add work whenever the scheduler is done, and says whether it has."""
    writer = loader.writer
    writer.publish()
    if workers.has_idle_cores:
        loader.build_rest()
    with handled_signals() as interruption, ExitStack() as stack:
        pool, metrics = stack.enter_context(workers.pool(printable(loader.sweep.name), progress.say))
        interruption.defer()
        importer = stack.enter_context(ThreadPoolExecutor(1))
        importer.submit(import_module, "qecsweep.analysis.plot")
        if workers.has_idle_cores:
            importer.submit(import_module, "scipy.optimize")  # for the plot's fits
        loop = DriverLoop(loader, pool, progress, metrics)
        loop.run(interruption)
        while interruption.signal_number is None and advance():
            loop.run(interruption)
        if interruption.signal_number is not None:
            writer.outbox.hurry.set()
        # Workers are stopped only afterwards: a scheduler's SIGKILL may follow its SIGTERM within seconds.
        writer.flush()
        progress.close()
        if interruption.signal_number is not None:
            writer.publish()
            progress.say(f"Interrupted. {writer.folder} holds every finished shard; run again to resume.")
        else:
            workers.close_soon()


def _plot(summary: pd.DataFrame, writer: Writer) -> None:
    from qecsweep.analysis.plot import main_plot_png

    try:
        writer.folder.write("plot.png", main_plot_png(summary))
    except InputError as error:
        writer.folder.delete("plot.png")
        warnings.warn(f"No plot was written. {error}", stacklevel=1)


def _warn_of_cautions(summary: pd.DataFrame, loader: PointLoader) -> None:
    own = summary.filter(["point_id", *loader.method.summary_columns])
    rows = own[own["point_id"].isin(loader.names)].to_dict("records")
    cautions = [(row["point_id"], caution) for row in rows if (caution := loader.method.caution(row))]
    for point_id, caution in cautions[:_REPORTED_FAILURES]:
        warnings.warn(f"{loader.names[point_id]}: {caution}", stacklevel=1)


def _raise_failures(loader: PointLoader) -> None:
    failures = [f"{loader.names[key]}: {reason}" for key, reason in loader.planner.failures().items()]
    failures += loader.unbuilt
    if failures:
        lines = [f"{len(failures)} of {loader.size} points failed; any others are complete."]
        lines += failures[:_REPORTED_FAILURES]
        scheduler = loader.scheduler
        is_bad_design = scheduler.given_up.keys() <= scheduler.rejected and len(failures) < loader.size
        if loader.sweep.seeks_best and is_bad_design:
            return warnings.warn("\n  ".join(lines), stacklevel=1)
        bad_input = loader.unbuilt or loader.scheduler.rejected & loader.scheduler.given_up.keys()
        raise (InputError if bad_input else SweepError)("\n  ".join(lines))
