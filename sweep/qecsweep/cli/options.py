"""What several commands share: their options, and the writing of a file."""

from pathlib import Path
from typing import Annotated

import typer

from qecsweep_kernels.errors import InputError

Folder = Annotated[str, typer.Argument(metavar="DIR", help="A results folder.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a config key.")
]
X = Annotated[
    str | None, typer.Option("--x", help="The noise parameter. Default: p, or the one that varies.")
]
Size = Annotated[str | None, typer.Option(help="The parameter that is the code's size. Default: d.")]
Where = Annotated[str | None, typer.Option(help="A condition on the summary's columns, such as 'd > 3'.")]
PerRound = Annotated[
    str | None, typer.Option(help="Give rates per round, for so many rounds, such as '3 * d'.")
]
PerObservable = Annotated[
    str | None, typer.Option(help="Give rates per observable, for so many observables.")
]


def write_output(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except (IsADirectoryError, NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None
