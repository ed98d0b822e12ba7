import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qecsweep.cli.circuit import chosen_point
from qecsweep.cli.options import DeviceOption, Overrides
from qecsweep_kernels.errors import InputError

if TYPE_CHECKING:
    from qecsweep_kernels.circuit.model import Circuit

_ANY_STRENGTH = 0.001  # a distance does not depend on it


def command(
    source: Annotated[
        str, typer.Argument(metavar="CIRCUIT", help="A circuit file, a .dem, or a .toml config.")
    ],
    where: Annotated[
        str | None, typer.Option(help="For a config, a condition that leaves one point.")
    ] = None,
    overrides: Overrides = None,
    effort: Annotated[
        float, typer.Option(min=0.01, max=1e4, help="Multiplies the work of a randomized search.")
    ] = 1,
    seed: Annotated[int, typer.Option(min=0, help="Of a randomized search.")] = 0,
    device: DeviceOption = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print distance, exact and faults.")] = False,
) -> None:
    """Find the fewest faults that flip an observable and no detector, and show them by line."""
    from qecsweep.inputs.values import number
    from qecsweep.store.display import print_table, print_text
    from qecsweep_kernels.errors import located
    from qecsweep_kernels.estimators.distance.circuits import faults_of, lightest_of
    from qecsweep_kernels.hardware.devices import resolve_device

    is_config = source.lower().endswith(".toml")
    if not is_config and (where or overrides):
        raise InputError("--where and --set are for a config. Leave them out, or give a .toml file.")
    given, scored = (
        _of_config(source, where, overrides or []) if is_config else (_of_file(Path(source)), None)
    )
    with located(source):
        found = lightest_of(given, scored, number(effort), seed, resolve_device(device))
        faults = faults_of(given, found.errors) if found else []
    if as_json:
        facts = {"distance": len(faults) or None, "exact": bool(found and found.is_exact)}
        print(json.dumps({**facts, "faults": [*map(asdict, faults)]}, indent=2))
    elif not found:
        print_text("No set of faults was found that flips an observable and no detector.")
    else:
        print_text(
            f"Distance {len(faults)}, exact."
            if found.is_exact
            else f"Distance at most {len(faults)}: an upper bound from a randomized search. "
            "--effort searches longer."
        )
        rows = [
            {
                "line": str(fault.line or ""),
                "repetition": ", ".join(map(str, fault.repetition)),
                "instruction": fault.instruction,
                "fault": fault.effect,
                "flips": fault.flips,
            }
            for fault in faults
        ]
        print_table(rows, keys=2)


def _of_file(path: Path) -> "Circuit | str":
    from qecsweep.config.template import Template
    from qecsweep.inputs.files import is_error_model, read_text
    from qecsweep_kernels.circuit.parser import parse_circuit
    from qecsweep_kernels.errors import located

    text = read_text(path)
    with located(path):
        if others := sorted((template := Template(text)).names - {"p", "pi"}):
            raise InputError(f"It has the placeholder {others[0]!r}. Give a config that sets it.")
        text = template.filled({"p": _ANY_STRENGTH})
        return text if is_error_model(path) else parse_circuit(text)


def _of_config(
    config: str, where: str | None, overrides: list[str]
) -> tuple["Circuit | str", tuple[int, ...] | None]:
    sweep, label = chosen_point(config, where, overrides)
    point = sweep.recipe.point(label)
    return point.source.own_model() or point.task.circuit, point.task.observables or None
