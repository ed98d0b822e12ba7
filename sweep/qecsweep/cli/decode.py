import sys
from pathlib import Path
from typing import Annotated, Literal, get_args

import typer

from qecsweep.cli.options import DeviceOption, OutFormat, format_of, output_format
from qecsweep_kernels.errors import InputError

InFormat = Literal["01", "b8", "dets"]


def command(
    model: Annotated[Path, typer.Argument(help="A .dem file, or a Clifford circuit.")],
    events: Annotated[Path, typer.Option("--in", metavar="FILE", help="The detection events.")],
    in_format: Annotated[InFormat | None, typer.Option(help="Default: the ending of --in.")] = None,
    observables: Annotated[Path | None, typer.Option(metavar="FILE", help="The true flips.")] = None,
    observables_format: Annotated[
        InFormat | None, typer.Option(help="Default: the ending of --observables, or else as --in.")
    ] = None,
    appended_observables: Annotated[
        bool, typer.Option("--appended-observables", help="In --in, each shot ends with its true flips.")
    ] = False,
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
    from qecsweep_kernels.shots.recorded import Recording, ShotFile

    has_truth = observables is not None or appended_observables
    if observables and appended_observables:
        raise InputError("Give either --observables or --appended-observables, and not both.")
    if not (has_truth or out):
        raise InputError("Give --out for the predictions, or --observables to count the errors.")
    if not (form := in_format or format_of(events, get_args(InFormat))):
        raise InputError(f"--in {events} does not end in .01, .b8 or .dets. Give --in-format.")
    if out:
        out_format = out_format or output_format(out, get_args(OutFormat), form)
        check_destination(out, [model, events, *filter(None, [observables])])
    hint = "" if appended_observables else "If shots end with their observables, add --appended-observables."
    truths = None
    if observables:
        truths = ShotFile(
            observables, observables_format or format_of(observables, get_args(InFormat)) or form
        )
    recording = Recording(ShotFile(events, form, hint), truths, appended_observables)
    given, own_options = read_circuit_or_model(model), overridden({}, options or ())
    with located(model):
        point = point_of(recorded_source(given, recording), Settings(), decoder, own_options)
        decoding = Decoding(point.source.open(point.decoder, 0, resolve_device(device)), recording)
    warn_of(point)
    if out:
        decoding.write(out, out_format or form)
    else:
        decoding.count()
    is_piped = out is not None and (not out.is_file() or out == Path("/dev/stdout"))
    print(decoding.report(has_truth), file=sys.stderr if is_piped else sys.stdout)
