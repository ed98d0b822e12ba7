from typing import Annotated

import typer

from qecsweep.cli.options import Folder, TableFile, Where, output_format, write_output


def command(
    folder: Folder,
    where: Where = None,
    sort: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES", help="Columns to sort by, such as p,error_rate. A - before one reverses it."
        ),
    ] = None,
    out: TableFile = None,
) -> None:
    """Print the counts and rates of each point, also during a run."""
    from qecsweep.analysis.selection import in_order, meeting
    from qecsweep.analysis.table_formats import TABLE_FORMATS, table_text
    from qecsweep.store.display import print_summary, summary_note, summary_rows
    from qecsweep.store.summary import load_summary
    from qecsweep_kernels.errors import InputError

    form = output_format(out, TABLE_FORMATS) if out else ""
    summary = in_order(meeting(load_summary(folder), where), sort)
    if where and summary.empty:
        raise InputError(f"No point has {where}.")
    if out:
        write_output(out, table_text(form, summary_rows(summary), summary, [summary_note(summary)]).encode())
    else:
        print_summary(summary)
