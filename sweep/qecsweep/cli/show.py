"""`qecsweep show`."""

from typing import Annotated

import typer


def command(folder: Annotated[str, typer.Argument(metavar="DIR", help="A results folder.")]) -> None:
    """Print the counts and rates of each point, also during a run."""
    from qecsweep.store.display import print_summary
    from qecsweep.store.summary import load_summary

    print_summary(load_summary(folder))
