from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qecsweep.cli.fit import Combine, Observable
from qecsweep.cli.options import Folder, PerObservable, PerRound, Where, output_format, write_output
from qecsweep.cli.plot import FORMATS

if TYPE_CHECKING:
    from qecsweep.analysis.compare import Comparison


def command(
    folder: Folder,
    by: Annotated[
        str | None,
        typer.Option(metavar="NAMES", help="What tells designs apart. Default: all but strengths and sizes."),
    ] = None,
    over: Annotated[
        str | None, typer.Option(metavar="NAMES", help="Average over this random ensemble, such as device.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table (.csv, .md, .tex) or a plot (.png, .svg, .pdf)."),
    ] = None,
    where: Where = None,
    per_round: PerRound = None,
    per_observable: PerObservable = None,
    observable: Observable = None,
    combine: Combine = None,
) -> None:
    """Rank designs or decoders by their error rates, with ties."""
    from qecsweep.analysis.compare import comparison
    from qecsweep.analysis.ranking_table import ranking_notes, ranking_rows
    from qecsweep.analysis.selection import RateUnit
    from qecsweep.analysis.table_formats import TABLE_FORMATS, table_text

    form = output_format(out, [*TABLE_FORMATS, *FORMATS]) if out else ""
    found = comparison(folder, by, over, where, RateUnit(per_round, per_observable, observable, combine))
    if out is None:
        print_ranking(found)
    elif form in TABLE_FORMATS:
        write_output(out, table_text(form, ranking_rows(found), found.table, ranking_notes(found)).encode())
    else:
        from qecsweep.analysis.plot import rendered_ranking

        write_output(out, rendered_ranking(found, form))


def print_ranking(found: "Comparison") -> None:
    from qecsweep.analysis.ranking_table import ranking_notes, ranking_rows
    from qecsweep.store.display import print_table, print_text

    print_table(ranking_rows(found), keys=len(found.conditions) + len(found.by))
    print_text(*ranking_notes(found))
