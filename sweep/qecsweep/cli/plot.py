from pathlib import Path
from typing import Annotated

import typer

from qecsweep.cli.fit import Combine, Observable, Qubits, Rounds, Target
from qecsweep.cli.options import Folder, PerObservable, PerRound, Size, Where, X, output_format, write_output

FORMATS = ("png", "svg", "pdf")


def command(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .svg or .pdf file.")],
    kind: Annotated[
        str,
        typer.Option(
            help="main, errors, discards, heatmap, gaps, footprint, contour, budget, fidelity, "
            "detections or ranking."
        ),
    ] = "main",
    x: X = None,
    y: Annotated[
        str | None, typer.Option("--y", help="The second parameter of a heat map or contour.")
    ] = None,
    size: Size = None,
    where: Where = None,
    per_round: PerRound = None,
    per_observable: PerObservable = None,
    observable: Observable = None,
    combine: Combine = None,
    target: Target = 1e-12,
    qubits: Qubits = None,
    rounds: Rounds = None,
) -> None:
    """Draw rates, a heat map, gap cuts, footprints, a contour, an error budget or a ranking."""
    from qecsweep.analysis.plot import View, rendered
    from qecsweep.analysis.selection import RateUnit

    file_format = output_format(out, FORMATS)
    view = View(
        kind,
        x,
        y,
        size,
        where,
        RateUnit(per_round, per_observable, observable, combine),
        target,
        qubits,
        rounds,
    )
    write_output(out, rendered(folder, view, file_format))
