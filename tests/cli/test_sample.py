import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import stim

from qecsweep import Sampler
from qecsweep.shot_files import writing as shot_files

QUBITS = " ".join(map(str, range(11)))
CIRCUIT = (
    f"R_X[noise](0.2) 0\nX_ERROR(0.1) {QUBITS}\nEXP_VAL Z0\nM {QUBITS}\n"
    + "".join(f"DETECTOR rec[-{back}]\n" for back in range(1, 10))
    + "OBSERVABLE_INCLUDE(0) rec[-10]\nOBSERVABLE_INCLUDE(1) rec[-11]\n"
)
pytestmark = pytest.mark.filterwarnings("ignore:.*holds bits only")


@pytest.fixture
def sample(cli, monkeypatch):
    """Batches are small, so that each file takes several."""
    monkeypatch.setattr(shot_files, "_BATCH_BYTES", 2**14)
    Path("c.stim").write_text(CIRCUIT)

    def run(out, *options):
        shots = () if "--shots" in options else ("--shots", "2e3")
        return cli("sample", "c.stim", *shots, "--seed", "5", "--out", out, *options)

    return run


def expected(shot_offset=0, **settings):
    return Sampler(CIRCUIT, seed=5, measurements=True, **settings).sample(2000, shot_offset)


def bits(column, count):
    packed = np.frombuffer(b"".join(column), np.uint8).reshape(len(column), -1)
    return np.unpackbits(packed, axis=1, count=count, bitorder="little")


@pytest.mark.parametrize("form", ["01", "b8"])
def test_stim_reads_the_samplers_shots_from_a_bit_file(sample, form):
    assert sample(f"a.{form}")[0] == sample("m.bin", "--format", form, "--measurements")[0] == 0

    shots = expected()
    parities = stim.read_shot_data_file(path=f"a.{form}", format=form, num_detectors=9, num_observables=2)
    assert np.array_equal(parities, np.hstack([shots.detectors, shots.observables]))
    measured = stim.read_shot_data_file(path="m.bin", format=form, num_measurements=11)
    assert np.array_equal(measured, shots.measurements)


def test_parquet_has_a_row_per_attempt_with_nulls_where_it_was_discarded(sample):
    status, _, err = sample("a.parquet", "--postselect", "0,1", "--measurements", "--shot-offset", "70")

    table, shots = pd.read_parquet("a.parquet"), expected(70, postselect=[0, 1])
    kept = table[~table.discarded]
    assert (status, err) == (0, "Wrote 2,000 of 2,000 shots to a.parquet, with seed 5.\n")
    assert table.shot.tolist() == list(range(70, 2070))
    assert table.discarded.tolist() == shots.discarded.tolist()
    assert table[table.discarded].drop(columns=["shot", "discarded"]).isna().all(axis=None)
    for name, count in (("detectors", 9), ("observables", 2), ("measurements", 11)):
        assert np.array_equal(bits(kept[name], count), getattr(shots, name)[~shots.discarded])
    assert np.array_equal(kept.exp_val_0, shots.exp_vals[~shots.discarded, 0])
    about = json.loads(pq.read_schema("a.parquet").metadata[b"qecsweep"])
    assert (about["seed"], about["shots"], about["num_detectors"]) == ("5", 2000, 9)


def test_survivors_are_the_kept_shots_with_their_numbers(sample):
    for out in ("a.parquet", "a.01"):
        assert sample(out, "--postselect", "all", "--survivors")[0] == 0

    shots = expected(postselect="all")
    assert pd.read_parquet("a.parquet").shot.tolist() == np.flatnonzero(~shots.discarded).tolist()
    read = stim.read_shot_data_file(path="a.01", format="01", num_detectors=9, num_observables=2)
    assert np.array_equal(read[:, 9:], shots.observables[~shots.discarded])


@pytest.mark.parametrize("options", [("--shots", "0"), ("--reference", "1" * 11, "--postselect", "all")])
def test_a_file_with_no_rows_still_has_its_columns(sample, options):
    assert sample("a.parquet", "--survivors", *options)[0] == 0

    assert pd.read_parquet("a.parquet").shape == (0, 5)


def test_memory_does_not_grow_with_the_shots(sample):
    def peak(shots):
        tracemalloc.start()
        try:
            assert sample("a.01", "--shots", shots)[0] == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few, many = peak("2e3"), peak("2e5")

    assert many - few < Path("a.01").stat().st_size / 4


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("a.csv", (), "does not end in .parquet"),
        ("absent/a.01", (), "a folder that exists"),
        ("c.stim", ("--format", "01"), "other than an input"),
        ("a.01", ("--postselect", "all"), "Add --survivors"),
        ("a.01", ("--shots", "1.5"), "--shots: '1.5' is not a whole number"),
        ("a.01", ("--shot-offset", str(2**63 - 5)), "do not lie between"),
        ("a.01", ("--reference", "01"), "11 bits"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(sample, out, options, message):
    status, _, err = sample(out, *options)

    assert (status, err.count("\n")) == (2, 1)
    assert message in err
    assert [path.name for path in Path().iterdir()] == ["c.stim"]
    assert Path("c.stim").read_text() == CIRCUIT


@pytest.mark.parametrize("form", ["01", "parquet"])
def test_a_link_and_a_pipe_are_written_through(sample, form):
    plain, link, pipe = (Path(f"{name}.{form}") for name in ("plain", "link", "pipe"))
    link.symlink_to("target")
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    assert [sample(str(path), "--shots", "20")[0] for path in (plain, link, pipe)] == [0, 0, 0]
    assert os.read(reader, 2**16) == Path("target").read_bytes() == plain.read_bytes()
    os.close(reader)
