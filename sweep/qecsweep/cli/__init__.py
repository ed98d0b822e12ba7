"""The command line. Each command is a module here, which imports its heavy parts only when it runs."""

import atexit
import gc
import io
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer

from qecsweep.cli.options import Command
from qecsweep_kernels.build import build_id
from qecsweep_kernels.errors import DeviceError, InputError

COMMANDS = (
    "run",
    "submit",
    "check",
    "circuit",
    "distance",
    "init",
    "show",
    "plot",
    "fit",
    "compare",
    "explain",
    "report",
    "merge",
    "export",
    "import",
    "sample",
    "decode",
    "learn",
    "bench",
)
BAD_INPUT = 2

app = typer.Typer(
    help="Exact multi-GPU noise sweeps for quantum error correction circuits.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name in COMMANDS:
    app.command(_name, cls=Command)(import_module(f"{__name__}.{_name}").command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"qecsweep {build_id()}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _plain_warning(message: Warning | str, *_: Any, **__: Any) -> str:
    return f"warning: {message}\n"


def main() -> None:
    # Searching the libraries' objects for garbage, as they load and at exit, would slow a small run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = _plain_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not fail in an ASCII terminal
    try:
        app(prog_name="qecsweep")
    except (InputError, DeviceError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else 1)
