from pathlib import Path
from typing import Annotated

import typer

from qecsweep.cli.options import Folder, Where, output_format, write_output


def command(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The file to write.")],
    where: Where = None,
) -> None:
    """Write the counts as sinter's CSV."""
    from qecsweep.analysis.selection import selected
    from qecsweep.analysis.sinter_export import sinter_csv

    output_format(out, ["csv"], "csv")
    write_output(out, sinter_csv(selected(folder, where)).encode())
