from pathlib import Path
from typing import Annotated

import typer

from qecsweep.config.examples import example_names, example_path
from qecsweep_kernels.errors import InputError


def command(example: Annotated[str, typer.Argument(help=f"One of: {', '.join(example_names())}.")]) -> None:
    """Copy a packaged config into the current folder."""
    source = example_path(example)
    try:
        with Path(source.name).open("xb") as copy:
            copy.write(source.read_bytes())
    except FileExistsError:
        raise InputError(f"{source.name} is already here. Move it away to get a fresh copy.") from None
    print(f"Wrote {source.name}. Edit it, then: qecsweep run {source.name}")
