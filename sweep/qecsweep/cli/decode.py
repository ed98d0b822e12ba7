import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, get_args

import typer

from qecsweep.cli.options import DeviceOption, OutFormat, output_format
from qecsweep.cli.shot_inputs import (
    Appended,
    Events,
    EventsFormat,
    InFormat,
    Measurements,
    ShotInputs,
    Soft,
    Sweep,
    SweepFormat,
)
from qecsweep_kernels.errors import InputError


def command(
    model: Annotated[Path, typer.Argument(help="A .dem file, or a Clifford circuit.")],
    events: Events,
    in_format: EventsFormat = None,
    measurements: Measurements = False,
    soft: Soft = False,
    sweep: Sweep = None,
    sweep_format: SweepFormat = None,
    observables: Annotated[Path | None, typer.Option(metavar="FILE", help="The true flips.")] = None,
    observables_format: Annotated[
        InFormat | None, typer.Option(help="Default: the ending of --observables, or else as --in.")
    ] = None,
    appended_observables: Appended = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="For the predictions.")] = None,
    out_format: Annotated[
        OutFormat | None, typer.Option(help="Default: the ending of --out, or else as --in.")
    ] = None,
    decoder: Annotated[str, typer.Option(help="A name, or my_file.py:function.")] = "matching",
    options: Annotated[
        list[str] | None, typer.Option("--set", metavar="OPTION=VALUE", help="An option of the decoder.")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Decode recorded shots. Write the predictions, or count the errors, or both."""
    from qecsweep.config.reader import overridden
    from qecsweep.points.in_process import point_of, read_circuit_or_model, recorded_source, warn_of
    from qecsweep.points.settings import Settings
    from qecsweep.shot_files.decoding import Decoding
    from qecsweep.shot_files.writing import check_destination
    from qecsweep_kernels.errors import located
    from qecsweep_kernels.hardware.devices import resolve_device

    inputs = ShotInputs(
        events,
        in_format,
        measurements,
        soft,
        sweep,
        sweep_format,
        appended_observables,
        observables,
        observables_format,
    )
    if not (inputs.has_truth or out):
        raise InputError("Give --out for the predictions, or --observables to count the errors.")
    as_read = next((form for form in get_args(OutFormat) if form == inputs.form), None)
    if out:
        out_format = out_format or output_format(out, get_args(OutFormat), as_read)
        check_destination(out, [model, *inputs.paths])
    given, own_options = read_circuit_or_model(model), overridden({}, options or ())
    with located(model):
        source = recorded_source(given)
        recording = inputs.recording(source.model)
        point = point_of(
            replace(source, recording=recording, soft_readout=soft), Settings(), decoder, own_options
        )
        decoding = Decoding(point.source.open(point.decoder, 0, resolve_device(device)), recording)
    warn_of(point)
    if out and out_format:
        decoding.write(out, out_format)
    else:
        decoding.count()
    is_piped = out is not None and (not out.is_file() or out == Path("/dev/stdout"))
    print(decoding.report(inputs.has_truth), file=sys.stderr if is_piped else sys.stdout)
