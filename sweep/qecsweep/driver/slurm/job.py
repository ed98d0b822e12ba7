"""The script of a job that starts Ray on its nodes and runs a sweep there, and its submission."""

import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from qecsweep_kernels.errors import InputError

# Slurm may send its warning up to a minute earlier than asked.
_WARNING_SECONDS = 60
_LEAST_MINUTES = 3
_TIME = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", re.ASCII)
_GPUS = re.compile(r"(?:([\w.+-]+):)?(\d{1,4})", re.ASCII)
_GPUS_AS_GRES = re.compile(r"--gres=(.*,)?(gres[:/])?gpu\b")


@dataclass(frozen=True, slots=True)
class SlurmJob:
    name: str
    nodes: int
    gpus_per_node: int
    gpu_type: str  # empty for any
    cpus_per_node: int
    time: str
    requeues: int
    sbatch_options: Sequence[str]
    run_arguments: Sequence[str]


def script(job: SlurmJob) -> str:
    if _minutes(job.time) < _LEAST_MINUTES:
        raise InputError(
            f"--time: {job.time} is under {_LEAST_MINUTES} minutes, and a job stops up to 2 minutes before "
            "its limit. Write 12 hours as 12:00:00."
        )
    for option in job.sbatch_options:
        if not option.startswith("--") or not option.isprintable():
            raise InputError(f"--sbatch: {option!r} is not one long option, such as --account=NAME.")
    gpus = f"{job.gpu_type}:" * bool(job.gpu_type) + str(job.gpus_per_node)
    has_gres = any(map(_GPUS_AS_GRES.match, job.sbatch_options))  # Slurm 26.05 refuses the two together
    options = [
        f"--job-name={re.sub(r'[^A-Za-z0-9_.-]', '_', job.name)}",
        f"--nodes={job.nodes}",
        "--ntasks-per-node=1",
        *([f"--gpus-per-node={gpus}"] if job.gpus_per_node and not has_gres else []),
        f"--cpus-per-task={job.cpus_per_node}",
        f"--time={job.time}",
        "--no-kill",
        "--requeue",
        "--open-mode=append",
        f"--signal=B:USR1@{_WARNING_SECONDS}",
        *job.sbatch_options,
    ]
    lines = [
        "#!/usr/bin/env bash",
        *(f"#SBATCH {shlex.quote(option)}" for option in options),
        f"cd {shlex.quote(str(Path.cwd()))} || exit",
        f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"',
        f"python={shlex.quote(sys.executable)}",
        f"requeues={job.requeues}",
        f"run=({shlex.join(job.run_arguments)})",
        "",
        files("qecsweep.driver.slurm").joinpath("job.sh").read_text(encoding="utf-8"),
    ]
    return "\n".join(lines)


def gpus_of(text: str) -> tuple[int, str]:
    """Their number and their type."""
    if not (match := _GPUS.fullmatch(text)):
        raise InputError(f"--gpus-per-node: {text!r} is neither a number nor TYPE:NUMBER, such as h100:4.")
    return int(match[2]), match[1] or ""


def submit(text: str) -> int:
    """Returns the exit status of sbatch, which speaks for itself."""
    if not shutil.which("sbatch"):
        raise OSError("sbatch is not on PATH. Submit from a login node, or print the script with --dry-run.")
    return subprocess.run(["sbatch"], input=text, text=True, errors="surrogateescape").returncode


def _minutes(time: str) -> float:
    match = _TIME.fullmatch(time)
    if not match:
        raise InputError(f"--time: {time!r} is none of MINUTES, HOURS:MINUTES:SECONDS and DAYS-HOURS.")
    days, fields = match[1], [int(field) for field in match[2].split(":")]
    units = (60, 1, 1 / 60) if days or len(fields) == 3 else (1, 1 / 60)
    return 1440 * int(days or 0) + sum(field * unit for field, unit in zip(fields, units, strict=False))
