from typing import Annotated

import typer

from qecsweep.cli.options import Overrides
from qecsweep_kernels.errors import InputError

_CORES_PER_GPU = 4


def command(
    context: typer.Context,
    config: Annotated[str, typer.Argument(help="A TOML config.")],
    time: Annotated[str, typer.Option(metavar="T", help="The time limit as Slurm writes it: 12:00:00.")],
    gpus_per_node: Annotated[str, typer.Option(metavar="[TYPE:]G", help="0 samples on CPUs.")],
    more: Annotated[
        list[str] | None, typer.Argument(metavar="[-- OPTION...]", help="Further options of `run`.")
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit to Slurm, the only choice.")] = False,
    nodes: Annotated[int, typer.Option(metavar="N", min=1)] = 1,
    cpus_per_node: Annotated[
        int | None, typer.Option(metavar="C", min=1, help=f"Default: {_CORES_PER_GPU} for each GPU.")
    ] = None,
    requeues: Annotated[
        int, typer.Option(metavar="N", min=0, help="How often to queue again at the time limit.")
    ] = 0,
    sbatch: Annotated[
        list[str] | None, typer.Option(metavar="OPTION", help="An option of sbatch, such as --account=NAME.")
    ] = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="As for `run`.")] = None,
    overrides: Overrides = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the script instead.")] = False,
) -> None:
    """Run a config as a Slurm job on several nodes. Submitting it again resumes."""
    from qecsweep.driver.slurm.job import SlurmJob, gpus_of, script, submit

    if not slurm:
        raise InputError("Name the scheduler with --slurm. For a running Ray cluster, use `run --address`.")
    gpus, gpu_type = gpus_of(gpus_per_node)
    if not (cpus := cpus_per_node or _CORES_PER_GPU * gpus):
        raise InputError("Without GPUs, give --cpus-per-node.")
    has_device = any(option.partition("=")[0] == "--device" for option in more or ())
    arguments = [
        *([] if has_device else ["--device=gpu" if gpus else "--device=cpu"]),
        *([] if out is None else [f"--out={out}"]),
        *(f"--set={override}" for override in overrides or ()),
        *(more or ()),
        "--",
        config,
    ]
    name = _check_run(context, arguments, nodes)
    text = script(SlurmJob(name, nodes, gpus, gpu_type, cpus, time, requeues, sbatch or (), arguments))
    if dry_run:
        print(text, end="")
    else:
        raise typer.Exit(submit(text))


def _check_run(context: typer.Context, arguments: list[str], nodes: int) -> str:
    """Refuses now what would fail after hours in the queue, and gives the sweep's name.

    No point is compiled, as the reference run of a wide one may need a GPU.
    """
    from qecsweep.config.preflight import check_edges
    from qecsweep.config.sweep import read_sweep
    from qecsweep.driver.options import checked_options
    from qecsweep.points.outputs import OutputWatch

    root = context.find_root()
    given = root.command.commands["run"].make_context("run", [*arguments], root).params  # type: ignore[attr-defined]
    config, overrides, _ = given.pop("config"), given.pop("overrides"), given.pop("out")
    del given["trust_code"]  # only for a results folder, and the job runs a config
    if given["address"] or (given["local"] and nodes > 1):
        raise InputError("The job starts a cluster of its own. Leave out --address and --local.")
    checked_options(**given)
    sweep = read_sweep(config, overrides or ())
    check_edges(sweep.recipe, sweep.labels, OutputWatch())
    return sweep.name
