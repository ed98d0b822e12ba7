from pathlib import Path
from typing import Annotated, Literal

import typer


def command(
    circuits: Annotated[
        list[Path] | None, typer.Argument(help="Circuit files. Default: two built-in circuits.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.01, max=3600, help="For each sampler and circuit.")] = 10,
    postselect: Annotated[Literal["all", "none"], typer.Option(help="Which detectors discard.")] = "all",
    records: Annotated[
        bool, typer.Option("--records", help="Make full records, left on the device.")
    ] = False,
    precision: Annotated[Literal["double", "single"], typer.Option(help="Of our amplitudes.")] = "double",
    device: Annotated[
        Literal["auto", "gpu", "cpu"], typer.Option(help="auto times one core, and the GPU if there is one.")
    ] = "auto",
    peers: Annotated[
        bool, typer.Option(help="Time clifft, symft, ticit, tsim and xtim, if installed.")
    ] = True,
) -> None:
    """Print attempted shots per second, beside each installed peer's."""
    from qecsweep.bench.peers import PEERS, installed_peers
    from qecsweep.bench.report import report
    from qecsweep.bench.timing import Workload
    from qecsweep_kernels.errors import located
    from qecsweep_kernels.hardware.devices import Device, resolve_device

    texts = {str(path): _circuit_text(path) for path in circuits} if circuits else _built_in_circuits()
    devices: list[Device] = [resolve_device(device)]
    if device == "auto" and devices == ["gpu"]:
        devices.append("cpu")
    rivals = installed_peers() if peers else []
    if peers and not rivals:
        print(f"No peer is installed. To compare, install any of: {', '.join(PEERS)}.")
    for name, text in texts.items():
        with located(name):
            for line in report(
                name, Workload(text, postselect == "all", records, seconds), precision, devices, rivals
            ):
                print(line, flush=True)


def _circuit_text(path: Path) -> str:
    from qecsweep.points.in_process import read_circuit_or_model
    from qecsweep_kernels.circuit.text import format_circuit
    from qecsweep_kernels.decoders.models.as_circuit import model_circuit

    source = read_circuit_or_model(path)
    return source if isinstance(source, str) else format_circuit(model_circuit(str(source)))


def _built_in_circuits() -> dict[str, str]:
    from qecsweep.codes.distillation import fifteen_to_one
    from qecsweep.codes.generators import stim_memory

    return {
        "15-to-1 distillation, p = 0.01": fifteen_to_one().replace("{p}", "0.01"),
        "surface code, d = 5, p = 0.001": stim_memory("surface_code:rotated_memory_z", 5).replace(
            "{p}", "0.001"
        ),
    }
