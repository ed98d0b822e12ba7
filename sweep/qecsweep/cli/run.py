import signal
import sys
from typing import Annotated

import typer

from qecsweep.cli.fit import print_report
from qecsweep.cli.options import DeviceOption, Overrides

_PRINTED_POINTS = 200


def command(
    config: Annotated[
        str | None,
        typer.Argument(help="A TOML config, or a results folder to go on with. Default: a packaged demo."),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A folder, s3:// or gs://. Default: results/<config name>."),
    ] = None,
    overrides: Overrides = None,
    address: Annotated[
        str | None,
        typer.Option(help="A Ray cluster, HOST:PORT or auto. Default: RAY_ADDRESS."),
    ] = None,
    local: Annotated[
        bool | None,
        typer.Option(
            "--local/--ray", help="Plain processes, or Ray. Default: Ray for a cluster or a long run on GPUs."
        ),
    ] = None,
    device: DeviceOption = "auto",
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", help="Sampling processes. Default: one for each GPU, or each core."),
    ] = None,
    decoder_workers: Annotated[
        int | None,
        typer.Option(metavar="N", help="CPU decoders for each GPU. Default: its share of the cores."),
    ] = None,
    part: Annotated[
        str | None, typer.Option(metavar="I/N", help="Sample one of N disjoint shares, for `merge` to join.")
    ] = None,
    shard_shots: Annotated[
        str | None, typer.Option(metavar="N", help="A fixed shard size. Default: about a second of work.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How late a worker may be before it is replaced. Default: 30."),
    ] = None,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Let a results folder's stored Python files run.")
    ] = False,
) -> None:
    """Sample every point of a config. Running it again resumes."""
    from qecsweep.driver.options import checked_options
    from qecsweep.driver.start import run_config
    from qecsweep.driver.sweep_error import SweepError

    options = checked_options(
        address=address,
        local=local,
        device=device,
        workers=workers,
        decoder_workers=decoder_workers,
        part=part,
        shard_shots=shard_shots,
        timeout=timeout,
    )
    try:
        sweep, summary = run_config(
            config, overrides or (), out, options, trust_code, ["qecsweep", *sys.argv[1:]]
        )
    except SweepError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        raise typer.Exit(128 + signal.SIGINT) from None

    from qecsweep.store.display import print_summary

    if (find := sweep.recipe.config.find) and find.best:
        from qecsweep.analysis.compare import comparison
        from qecsweep.analysis.selection import RateUnit
        from qecsweep.cli.compare import print_ranking

        return print_ranking(comparison(summary[summary["in_config"]], find.best, None, None, RateUnit()))
    if find:
        summary = summary.sort_values(find.threshold, kind="stable")
    print_summary(summary[:_PRINTED_POINTS])
    if len(summary) > _PRINTED_POINTS:
        print(f"These are {_PRINTED_POINTS} of {len(summary):,} points. `qecsweep show` prints them all.")
    if find:
        from qecsweep.analysis.fit import fit

        for result in fit(summary[summary["in_config"]], x=find.threshold, size=find.size):
            print()
            print_report({**result, "footprint": []})
