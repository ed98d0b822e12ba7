import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal, TypeVar, get_args

import typer

from qecsweep.cli.options import output_format
from qecsweep_kernels.errors import InputError

InFormat = Literal["01", "b8", "dets"]
OutFormat = Literal["01", "b8", "dets", "parquet"]
Format = TypeVar("Format", bound=str)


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
    device: Annotated[Literal["auto", "gpu", "cpu"], typer.Option(help="gpu never falls back.")] = "auto",
) -> None:
    """Decode recorded shots. Write the predictions, or count the errors, or both."""
    from qecsweep.config.reader import overridden
    from qecsweep.config.settings import parsed, read_circuit_or_model, spec_for
    from qecsweep.config.standalone import standalone_scorer
    from qecsweep.shot_files.decoding import Decoding, open_shots
    from qecsweep.shot_files.writing import check_destination
    from qecsweep_kernels.errors import located
    from qecsweep_kernels.shots.recorded import BitReader, RecordedShots

    has_truth = observables is not None or appended_observables
    if observables and appended_observables:
        raise InputError("Give either --observables or --appended-observables, and not both.")
    if not (has_truth or out):
        raise InputError("Give --out for the predictions, or --observables to count the errors.")
    if not (form := in_format or _ending(events, get_args(InFormat))):
        raise InputError(f"--in {events} does not end in .01, .b8 or .dets. Give --in-format.")
    if out:
        out_format = out_format or output_format(out, get_args(OutFormat), form)
        check_destination(out, [model, events, *filter(None, [observables])])
    source = read_circuit_or_model(model)
    with located(model):
        given = parsed(source)
    spec = spec_for(decoder, overridden({}, options or ()), given)
    with located(model):
        scorer = standalone_scorer(spec, device)

    detectors, flips = scorer.contents.num_detectors, scorer.contents.num_observables
    hint = "" if appended_observables else "If shots end with their observables, add --appended-observables."
    with ExitStack() as stack:
        file, truths = stack.enter_context(open_shots(events)), None
        reader = BitReader(file, str(events), form, detectors, flips * appended_observables, hint)
        if observables:
            their_form = observables_format or _ending(observables, get_args(InFormat)) or form
            truths = BitReader(
                stack.enter_context(open_shots(observables)), str(observables), their_form, 0, flips
            )
        may_lack_flips = truths.form == "dets" if truths else appended_observables and form != "01"
        decoding = Decoding(scorer, RecordedShots(reader, truths, flips, scorer.target.xp), may_lack_flips)
        if out:
            decoding.write(out, out_format or form)
        else:
            decoding.count()
    is_piped = out is not None and (not out.is_file() or out == Path("/dev/stdout"))
    print(decoding.report(has_truth), file=sys.stderr if is_piped else sys.stdout)


def _ending(path: Path, forms: tuple[Format, ...]) -> Format | None:
    return next((form for form in forms if path.suffix.lower() == f".{form}"), None)
