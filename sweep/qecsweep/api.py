"""Running a sweep and opening its results, from Python."""

import os
from typing import Literal

import pandas as pd

from qecsweep.config.sweep import ConfigSource
from qecsweep.driver.options import checked_options
from qecsweep.driver.start import run_config
from qecsweep.store.summary import load_summary


def run(
    config: ConfigSource = None,
    out: str | os.PathLike[str] | None = None,
    *,
    address: str | None = None,
    local: bool | None = None,
    device: Literal["auto", "gpu", "cpu"] = "auto",
    workers: int | None = None,
    decoder_workers: int | None = None,
    part: str | None = None,
    shard_shots: int | None = None,
    timeout: float | None = None,
    trust_code: bool = False,
) -> pd.DataFrame:
    """Run or resume a sweep, and return its summary with a row per point.

    `config` is the path of a TOML file, a dict with the same keys, a results folder, or None for the demo.
    The other arguments are the options of `qecsweep run`.
    """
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
    return run_config(config, (), out, options, trust_code)[1]


def load(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """The summary of a results folder, with a row per point. A run may be writing to it."""
    return load_summary(folder)
