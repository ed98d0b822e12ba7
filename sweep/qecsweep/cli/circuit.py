import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qecsweep.cli.options import Overrides
from qecsweep_kernels.errors import InputError

if TYPE_CHECKING:
    from qecsweep.config.sweep import Sweep
    from qecsweep.points.point import Label

MOST_NAMED = 4


def command(
    source: Annotated[str, typer.Argument(metavar="CONFIG|DIR", help="A config, or a results folder.")],
    where: Annotated[
        str | None, typer.Option(help="A condition that leaves one point, such as 'd == 3 and p == 0.001'.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Print a point's circuit with its noise, exactly as it is sampled."""
    is_folder = "://" in source or Path(source).is_dir()
    if is_folder and overrides:
        raise InputError("--set changes a config. Choose a point of a results folder with --where.")
    sys.stdout.write(_stored(source, where) if is_folder else _built(source, where, overrides or ()))


def chosen_point(config: str, where: str | None, overrides: list[str] | tuple[()]) -> tuple["Sweep", "Label"]:
    """The one circuit that the condition leaves, with any of its decoders."""
    from qecsweep.config.sweep import read_sweep
    from qecsweep.inputs.expression import Expression
    from qecsweep.points.point import Label
    from qecsweep_kernels.errors import located

    sweep = read_sweep(config, overrides)
    with located("where"):
        condition = Expression(where or "true")
        labels = {
            (label.circuit, *label.parameters.values()): label
            for label in sweep.labels
            if condition.holds({"circuit": label.circuit, "decoder": label.decoder, **label.parameters})
        }
    _require_one([str(Label(label.circuit, label.parameters)) for label in labels.values()])
    return sweep, next(iter(labels.values()))


def _built(config: str, where: str | None, overrides: list[str] | tuple[()]) -> str:
    from qecsweep.points.lines import GeneratedTextError
    from qecsweep.points.point import Label
    from qecsweep_kernels.circuit.text import format_circuit
    from qecsweep_kernels.errors import located

    sweep, label = chosen_point(config, where, overrides)
    try:
        with located(Label(label.circuit, label.parameters)):
            return format_circuit(sweep.recipe.source(label).task.circuit)
    except GeneratedTextError as error:
        print(error.text)
        raise


def _stored(folder: str, where: str | None) -> str:
    from qecsweep.analysis.selection import records, selected
    from qecsweep.columns import parameter_columns
    from qecsweep.points.point import Label
    from qecsweep.store.definitions import stored_definitions
    from qecsweep.store.folder import open_folder

    table = selected(folder, where)
    points = {point["point_id"]: point for point in records(table)}
    rows = stored_definitions(open_folder(folder), points)
    by_text = {str(row["circuit_text"]): points[row["point_id"]] for row in rows}
    if not by_text:
        raise InputError(f"{folder} has no circuit for these points, as is so for imported counts.")
    names = parameter_columns(table)
    _require_one([str(Label(p["circuit"], {name: p[name] for name in names})) for p in by_text.values()])
    return next(iter(by_text))


def _require_one(names: list[str]) -> None:
    if not names:
        raise InputError("No point meets the condition of --where.")
    if len(names) > 1:
        shown = "; ".join([*names[:MOST_NAMED], *["..."] * (len(names) > MOST_NAMED)])
        raise InputError(f"There are {len(names):,} circuits: {shown}. Choose one with --where.")
