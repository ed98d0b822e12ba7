import math
import warnings
from collections.abc import Container
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from qecsweep.cli.options import Overrides

if TYPE_CHECKING:
    from qecsweep.driver.survey import Finding

_HEADINGS = {
    "1q": "1-qubit gates",
    "2q": "2-qubit gates",
    "3q": "larger gates",
    "measure": "measurement results",
    "reset": "qubit resets",
    "idle": "idle qubits",
}


def command(
    config: Annotated[str, typer.Argument(help="A TOML config.")],
    overrides: Overrides = None,
    device: Annotated[
        Literal["auto", "gpu", "cpu"], typer.Option(help="The device to estimate for.")
    ] = "auto",
) -> None:
    """Show a config's points, distances, widths, memory, warnings and estimated time. Needs no cluster."""
    from qecsweep.config.sweep import read_sweep
    from qecsweep.driver.survey import survey
    from qecsweep.points.outputs import OutputWatch
    from qecsweep_kernels.hardware.devices import resolve_device

    sweep, watch, chosen = read_sweep(config, overrides or ()), OutputWatch(), resolve_device(device)
    findings = survey(sweep, chosen, watch)

    # Only now, so that a refusal does not wait for pandas.
    from qecsweep.store.display import point_cells, print_table, print_text

    names = dict.fromkeys(name for finding in findings for name in finding.label.parameters)
    rows = [
        point_cells(f.label.circuit, f.label.decoder, {**names, **f.label.parameters}) | _cells(f, names)
        for f in findings
    ]
    print_table(rows, keys=2 + len(names))
    shown = f", of which {len(findings)} are shown" if len(findings) < len(sweep) else ""
    print_text(f"Points: {len(sweep):,}{shown}.")
    variants = [finding.label.noise_model for finding in findings]
    for variant in filter(None, dict.fromkeys(variants)):
        where = f", as at {findings[variants.index(variant)].label}" * (len(set(variants)) > 1)
        print_text(f"Noise model {variant}{where}.")
    if quiet := _rows_without_noise(findings, names):
        print_text("Operations that get no noise, at the first point with these counts:")
        print_table(quiet, keys=2 + len(names))
    worker = "one GPU, with one CPU decoder" if chosen == "gpu" else "one CPU core"
    print_text(
        f"Estimated time on {worker}: {_total(findings, len(sweep))}. It is rough, and leaves out start-up."
    )
    if sweep.seeks_best:
        print_text("These times are of the first round of the search for the best design.")
    elif sweep.recipe.config.find:
        from qecsweep.driver.finder import searches_of

        print_text(
            f"Thresholds to find: {len(searches_of(sweep))}. These points and times are of the first round."
        )
    for message in watch.warnings:
        warnings.warn(message, stacklevel=1)


def _cells(finding: "Finding", parameters: Container[str]) -> dict[str, str]:
    from rich.filesize import decimal

    from qecsweep.points.outputs import random_outputs

    program, estimate = finding.program, finding.estimate
    cells = {
        "qubits": str(len(program.contents.qubits)),
        "width": str(program.width),
        "state memory": decimal(program.state_bytes),
        "post-selected": f"{len(program.task.postselect)} of {program.contents.num_detectors}",
        "random outputs": str(len(random_outputs(program))),
        "distance": finding.distance,
        "faults per shot": f"{program.faults_per_shot:.3g}",
        "engine": program.engine_name,
        "shots/s": estimate if isinstance(estimate, str) else f"{estimate.shots_per_second:.2g}",
        "time": "unknown" if isinstance(estimate, str) else _duration(estimate.seconds, estimate.is_bound),
    }
    if finding.is_streamed:
        cells |= {"post-selected": "none", "faults per shot": "a stream"}
    return {name + " (found)" * (name in parameters): text for name, text in cells.items()}


def _rows_without_noise(findings: list["Finding"], parameters: dict[str, None]) -> list[dict[str, str]]:
    from qecsweep.noise.coverage import without_noise
    from qecsweep.store.display import point_cells

    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for finding in (finding for finding in findings if not finding.is_streamed):
        label, counts = finding.label, without_noise(finding.program.task.circuit)
        cells = {
            _HEADINGS[place]: f"{quiet:,} of {total:,}" if total else ""
            for place, (quiet, total) in counts.items()
        }
        if any(cells.values()):  # an error model has no operations
            keys = point_cells(label.circuit, "none", {**parameters, **label.parameters})
            rows.setdefault((label.circuit, *cells.values()), keys | cells)
    return [*rows.values()]


def _total(findings: list["Finding"], points: int) -> str:
    from qecsweep.driver.survey import total_seconds

    if (seconds := total_seconds(findings, points)) is None:
        return "unknown, as some points could not be timed"
    return _duration(seconds, any(not isinstance(f.estimate, str) and f.estimate.is_bound for f in findings))


def _duration(seconds: float, is_bound: bool) -> str:
    if math.isinf(seconds):
        return "unbounded without max_shots or max_seconds"
    if seconds < 1:
        return "under 1 s"
    units = (("days", 86400), ("h", 3600), ("min", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("s", 1))
    return f"{'up to ' * is_bound}{float(f'{seconds / size:.2g}'):g} {unit}"
