from pathlib import Path
from typing import Annotated

import typer

from qecsweep.cli.fit import Combine, Observable, Qubits, Target
from qecsweep.cli.options import Folder, PerObservable, PerRound, Size, Where, X, output_format, write_output


def command(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    x: X = None,
    size: Size = None,
    where: Where = None,
    per_round: PerRound = None,
    per_observable: PerObservable = None,
    observable: Observable = None,
    combine: Combine = None,
    target: Target = 1e-12,
    qubits: Qubits = None,
) -> None:
    """Write one self-contained page with the plots, fits, ranking, points, methods and provenance."""
    from qecsweep.analysis.plot import View
    from qecsweep.analysis.report import report
    from qecsweep.analysis.selection import RateUnit

    output_format(out, ["html", "htm"])
    unit = RateUnit(per_round, per_observable, observable, combine)
    write_output(out, report(folder, View("main", x, None, size, where, unit, target, qubits)).encode())
