"""A small sweep, and what its results must be."""

import pandas as pd
import pytest

from harness.simulation import tile
from qecsweep.config.sweep import read_sweep
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task

CIRCUIT = """
RX 0
R 1
T 0
X_ERROR({p}) 1
Z_ERROR({p}) 0
MX 0
M 1
DETECTOR rec[-1]
OBSERVABLE_INCLUDE(0) rec[-2]
"""
RANDOM_ON_PURPOSE = pytest.mark.filterwarnings("ignore:.*Random even without noise")


def write_config(folder, max_shots, p=(0.01, 0.1), circuit=CIRCUIT, extra=""):
    (folder / "t.stim").write_text(circuit)
    config = folder / "sweep.toml"
    config.write_text(
        f'circuits = "t.stim"\npostselect = "all"\nseed = 7\n{extra}\n'
        f"[grid]\np = {list(p)}\n[stop]\nmax_shots = {max_shots}\n"
    )
    return config


def write_decoder(folder, statement, name="mine"):
    """A user's decoder that predicts no flip, and runs the statement whenever a detector has fired."""
    (folder / f"{name}.py").write_text(
        "import os, time, numpy, sinter\n"
        "class Mine(sinter.Decoder, sinter.CompiledDecoder):\n"
        "    def compile_decoder_for_dem(self, *, dem):\n"
        "        return self\n"
        "    def decode_shots_bit_packed(self, *, bit_packed_detection_event_data):\n"
        "        events = bit_packed_detection_event_data\n"
        f"        if events.any(): {statement}\n"
        "        return numpy.zeros((len(events), 1), numpy.uint8)\n"
    )
    return f"{folder / name}.py:Mine"


def assert_undisturbed(config, out):
    """The ledger holds each shot once, and the counts of one call to the engine."""
    sweep = read_sweep(config)
    shards, summary = pd.read_parquet(out / "shards"), pd.read_parquet(out / "summary.parquet")
    for point in sweep:
        rows = shards[shards.point_id == point.point_id]
        ranges = zip(rows.shot_offset, rows.shot_offset + rows.shots, strict=True)
        assert tile(ranges, 0, sweep.stop.max_shots)
        counts = open_engine(compile_task(point.task), sweep.seed, "cpu").counts(sweep.stop.max_shots, 0)
        row = summary.set_index("point_id").loc[point.point_id]
        assert (row.shots, row.discards, row.errors) == (counts.shots, counts.discards, counts.errors)
        assert (rows.discards.sum(), rows.errors.sum()) == (counts.discards, counts.errors)
        assert row.complete
