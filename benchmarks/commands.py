"""Times whole studies from the command to its exit, as a user waits for them.

    python benchmarks/commands.py [STUDY...] [--sinter] [--cold] [-- OPTION OF run...]

Kernels are on disk, from a first run that is not timed, unless --cold is given. *Busy* is the share of the
command's time that its workers spent on shots.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import stim

from driver import last_workers
from qecsweep_kernels.hardware.system import usable_cores

MAX_SHOTS, MAX_ERRORS = 10**7, 1000
NOISE = (
    "after_clifford_depolarization",
    "before_round_data_depolarization",
    "before_measure_flip_probability",
    "after_reset_flip_probability",
)


def surface_code(d: int, p: float, rounds: int) -> stim.Circuit:
    noise = dict.fromkeys(NOISE, p)
    return stim.Circuit.generated("surface_code:rotated_memory_z", distance=d, rounds=rounds, **noise)


def device(seed: int) -> str:
    """Each of its two-qubit gates has a rate of its own."""
    rng, lines = random.Random(seed), []
    for item in surface_code(7, 0.003, 7).flattened():
        if item.name != "DEPOLARIZE2":
            lines.append(str(item))
            continue
        for one, other in item.target_groups():
            lines.append(f"DEPOLARIZE2({0.003 * rng.lognormvariate(0, 0.5):.5f}) {one.value} {other.value}")
    return "\n".join(lines)


STUDIES = {
    "threshold": lambda: {
        f"d={d},p={p / 1000}": surface_code(d, p / 1000, d) for d in range(5, 16, 2) for p in range(4, 11)
    },
    "below": lambda: {
        f"d={d},p={p / 1000}": surface_code(d, p / 1000, 3 * d) for d in range(3, 12, 2) for p in (1, 2, 3)
    },
    "devices": lambda: {f"device={seed}": device(seed) for seed in range(200)},
}


def write_study(name: str, folder: Path) -> Path:
    for stem, circuit in STUDIES[name]().items():
        (folder / f"{stem}.stim").write_text(str(circuit))
    stop = f"max_shots = {MAX_SHOTS}\nmax_errors = {MAX_ERRORS}"
    (folder / "study.toml").write_text(f'circuits = ["*.stim"]\ndecoder = "matching"\n[stop]\n{stop}\n')
    return folder / "study.toml"


def timed(folder: Path, *command: object) -> float:
    caches = {"CUPY_CACHE_DIR": f"{folder}/cupy", "XDG_CACHE_HOME": f"{folder}/cache"}
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], cwd=folder, env=os.environ | caches, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - start


def measure(name: str, folder: Path, cold: bool, sinter: bool, options: list[str]) -> str:
    config = Path(name).absolute() if name.endswith(".toml") else write_study(name, folder)
    for out in ("first",) if cold else ("first", "second"):
        seconds = timed(folder, sys.executable, "-m", "qecsweep", "run", config, "--out", out, *options)
    shards = pd.read_parquet(folder / out / "shards")
    workers = last_workers(shards).worker.nunique()
    line = f"{name}: {seconds:.1f} s, busy {shards.seconds.sum() / workers / seconds:.0%}"
    if sinter and name in STUDIES:
        files = [path.name for path in folder.glob("*.stim")]
        limits = ["--max_shots", MAX_SHOTS, "--max_errors", MAX_ERRORS, "--processes", usable_cores()]
        collect = ["sinter", "collect", "--quiet", "--decoders", "pymatching", *limits, "--circuits", *files]
        line += f"; sinter on {usable_cores()} cores: {timed(folder, *collect):.1f} s"
    return line


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"{', '.join(STUDIES)}, or a config")
    parser.add_argument("--sinter", action="store_true", help="also time sinter with PyMatching")
    parser.add_argument("--cold", action="store_true", help="with no kernels on disk")
    end = [*sys.argv, "--"].index("--")
    given = parser.parse_args(sys.argv[1:end])
    for study in given.studies or STUDIES:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(study, Path(scratch), given.cold, given.sinter, sys.argv[end + 1 :]), flush=True)
