import re
import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal, get_args

import typer

from qecsweep.cli.options import DeviceOption, OutFormat, format_of
from qecsweep_kernels.errors import InputError

_INDICES = re.compile(r"\d{1,18}(, *\d{1,18})*")


def command(
    circuit: Annotated[Path, typer.Argument(help="A circuit file, or a .dem.")],
    shots: Annotated[str, typer.Option(metavar="N", help="Attempts, such as 1e6.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .parquet, .01, .b8 or .dets.")],
    form: Annotated[OutFormat | None, typer.Option("--format", help="Default: the ending of --out.")] = None,
    postselect: Annotated[
        str, typer.Option(help="none, all, indices such as 0,3, or a condition on index and coords.")
    ] = "none",
    survivors: Annotated[bool, typer.Option("--survivors", help="Write only the kept shots.")] = False,
    measurements: Annotated[
        bool, typer.Option("--measurements", help="Write measurements; but for Parquet, instead of parities.")
    ] = False,
    reference: Annotated[str, typer.Option(help="noiseless, raw, or the bits themselves.")] = "noiseless",
    precision: Annotated[Literal["double", "single"], typer.Option(help="Of the amplitudes.")] = "double",
    seed: Annotated[str | None, typer.Option(metavar="N", help="Default: drawn, and printed.")] = None,
    shot_offset: Annotated[str, typer.Option(metavar="N", help="The number of the first shot.")] = "0",
    device: DeviceOption = "auto",
) -> None:
    """Write each shot's detectors, observables, measurements and expectation values."""
    from qecsweep.inputs.values import whole_number
    from qecsweep.points.in_process import open_sampler, point_of, read_circuit_or_model, sampled_source
    from qecsweep.points.settings import checked_settings
    from qecsweep.shot_files.writing import check_destination, numbered_batches, write_shots
    from qecsweep_kernels.build import build_id
    from qecsweep_kernels.circuit.size import refuse_stream
    from qecsweep_kernels.errors import located

    if not (form := form or format_of(out, get_args(OutFormat))):
        raise InputError(
            f"--out {out} does not end in .parquet, .01, .b8 or .dets. Rename it, or give --format."
        )
    with located("--shots"):
        count = whole_number(shots)
    with located("--shot-offset"):
        first = whole_number(shot_offset)
    rule = [*map(int, postselect.split(","))] if _INDICES.fullmatch(postselect) else postselect
    settings = checked_settings(postselect=rule, reference=reference, precision=precision, seed=seed)
    given = read_circuit_or_model(circuit)
    check_destination(out, [circuit])
    with located(circuit):
        source = sampled_source(given, settings, measurements)
        refuse_stream(source.task.circuit, "Writing shots")
        point = point_of(source, settings)
        engine, _, key = open_sampler(point, settings.seed, device)
    contents = engine.program.contents
    if form != "parquet" and engine.program.postselect and not survivors:
        raise InputError(
            f"The {form} format cannot mark a discarded shot. Add --survivors, or write Parquet."
        )
    if form != "parquet" and contents.num_exp_vals:
        warnings.warn(
            f"The {form} format holds bits only. Write Parquet to keep the EXP_VAL values.", stacklevel=1
        )
    about = {
        "version": build_id(),
        "seed": str(key),
        "shots": count,
        "shot_offset": first,
        "num_detectors": contents.num_detectors,
        "num_observables": contents.num_observables,
        "num_measurements": contents.num_measurements,
    }
    rows = write_shots(out, form, numbered_batches(engine, count, first, survivors), about)
    print(f"Wrote {rows:,} of {count:,} shots to {out}, with seed {key}.", file=sys.stderr)
