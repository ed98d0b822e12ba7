from pathlib import Path
from typing import Annotated

import typer

from qecsweep.cli.options import output_format, write_output
from qecsweep.cli.shot_inputs import (
    Appended,
    Events,
    EventsFormat,
    Measurements,
    ShotInputs,
    Soft,
    Sweep,
    SweepFormat,
)


def command(
    model: Annotated[Path, typer.Argument(help="A noisy Clifford circuit or a .dem: the errors to learn.")],
    events: Events,
    out: Annotated[Path, typer.Option(metavar="FILE", help="For the learned .dem.")],
    in_format: EventsFormat = None,
    measurements: Measurements = False,
    soft: Soft = False,
    sweep: Sweep = None,
    sweep_format: SweepFormat = None,
    appended_observables: Appended = False,
    correlations: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv for every correlation that the model lacks.")
    ] = None,
) -> None:
    """Learn each error's probability from recorded shots, and report correlations that the model lacks."""
    import numpy as np

    from qecsweep.points.in_process import read_circuit_or_model, recorded_source
    from qecsweep.shot_files.learning import correlation_rows, correlations_csv, rate_rows, verdict
    from qecsweep.shot_files.writing import check_destination
    from qecsweep.store.display import print_table, print_text
    from qecsweep_kernels.errors import located
    from qecsweep_kernels.estimators.learning.correlations import missing_correlations
    from qecsweep_kernels.estimators.learning.learner import Learner
    from qecsweep_kernels.estimators.learning.structure import Structure
    from qecsweep_kernels.shots.census import check_plain_files
    from qecsweep_kernels.shots.recorded import RecordedShots

    inputs = ShotInputs(events, in_format, measurements, soft, sweep, sweep_format, appended_observables)
    for path, form in ((out, "dem"), (correlations, "csv")):
        if path:
            output_format(path, [form], form)
            check_destination(path, [model, *inputs.paths])
    given = read_circuit_or_model(model)
    with located(model):
        source = recorded_source(given).model
        structure, recording = Structure(source), inputs.recording(source)
    check_plain_files(recording)
    reader = RecordedShots(recording, structure.contents, np)
    learner = Learner(structure, reader)
    strengths = learner.strengths()
    write_output(out, structure.model_text(strengths).encode())
    print_text(
        f"Wrote {out}, from {learner.shots:,} shots. It would flatter those, so decode others with it."
    )
    print_table(rate_rows(structure, strengths), keys=1)
    found = missing_correlations(structure, reader)
    print_text(*verdict(found))
    if found.missing:
        print_table(correlation_rows(structure, found), keys=3)
    if correlations:
        write_output(correlations, correlations_csv(found).encode())
