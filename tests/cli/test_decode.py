import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pymatching
import pytest
import stim

from matching.problems import memory_model
from qecsweep import InputError
from qecsweep.methods.direct import DIRECT
from qecsweep.points.in_process import point_of, recorded_source
from qecsweep.points.settings import Settings
from qecsweep_actors.worker.job import Job, Order
from qecsweep_actors.worker.job_runner import JobRunner
from qecsweep_kernels.shots.recorded import Recording, ShotFile

MODEL = memory_model(3, 0.02, "repetition_code:memory", rounds=4)  # 10 detectors
EVENTS, FLIPS, _ = MODEL.compile_sampler(seed=1).sample(500)
PREDICTED = pymatching.Matching(MODEL).decode_batch(EVENTS).astype(bool)
ERRORS = f"errors: {(PREDICTED != FLIPS).sum()}\n"


@pytest.fixture
def decode(cli, monkeypatch):
    monkeypatch.setattr(
        "qecsweep.shot_files.decoding._BATCH_BYTES", dict.fromkeys(("cpu", "gpu"), 167 * 100)
    )  # 100 shots
    MODEL.to_file("m.dem")
    for form in ("01", "b8", "dets"):
        stim.write_shot_data_file(data=EVENTS, path=f"d.{form}", format=form, num_detectors=10)
        stim.write_shot_data_file(data=FLIPS, path=f"o.{form}", format=form, num_observables=1)
        both = np.hstack([EVENTS, FLIPS])
        stim.write_shot_data_file(
            data=both, path=f"a.{form}", format=form, num_detectors=10, num_observables=1
        )
    return lambda line: cli("decode", "m.dem", "--device", "cpu", *line.split())


@pytest.mark.parametrize("form", ["01", "b8", "dets"])
def test_stims_files_give_pymatchings_predictions(decode, form):
    status, apart, _ = decode(f"--in d.{form} --observables o.{form} --out p")

    assert (status, apart) == decode(f"--in a.{form} --appended-observables")[:2]
    assert apart.startswith(f"shots: 500\ndiscards: 0\n{ERRORS}")
    assert (stim.read_shot_data_file(path="p", format=form, num_observables=1) == PREDICTED).all()


def test_parquet_holds_the_gaps(decode):
    _, said, _ = decode("--in d.b8 --out p.parquet --set gaps=true")

    table = pq.read_table("p.parquet").to_pydict()
    assert "errors" not in said
    assert table["shot"] == list(range(500))
    assert [row == b"\1" for row in table["predictions"]] == PREDICTED[:, 0].tolist()
    assert len(set(table["gaps"])) > 5


@pytest.mark.parametrize("form", ["01", "dets"])
def test_a_file_may_be_saved_as_windows_does(decode, form):
    lines = Path(f"d.{form}").read_text().splitlines()
    Path(f"d.{form}").write_bytes(("\ufeff" + " \r\n\r\n".join(lines)).encode())
    assert ERRORS in decode(f"--in d.{form} --observables o.b8")[1]


def test_sampled_files_can_be_decoded(cli, decode):
    assert cli("sample", "m.dem", "--shots", "500", "--seed", "1", "--out", "s.dets")[0] == 0
    shots = stim.read_shot_data_file(path="s.dets", format="dets", num_detectors=10, num_observables=1)
    errors = (pymatching.Matching(MODEL).decode_batch(shots[:, :10]) != shots[:, 10:]).sum()

    assert f"errors: {errors}\n" in decode("--in s.dets --appended-observables")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--in a.01", "Line 1 has 11 bits, but the model has 10 detectors"),
        ("--in a.b8", "at least 11 bits, but the model has 10 detectors"),
        ("--in a.dets", "has L0, but the model has 10 detectors"),
        ("--in odd.b8", "1,001 bytes, which is no multiple of a shot's 2"),
        ("--in d.b8 --in-format 01", "is not a row of 0 and 1"),
        ("--in d.01 --in-format dets", "line 1: "),
        ("--in d.01 --observables short.01", "d.01 has 500 shots of 10 detectors, but short.01 has 499"),
        ("--in d.01 --observables long.01", "but long.01 has 501"),
        ("--in empty.01", "empty.01 has no shots"),
        ("--in missing.01", "Cannot read missing.01"),
        ("--in m.dem", "Give --in-format"),
        ("--in d.01 --out d.01", "other than an input"),
        ("--in d.01 --set gap=true", "Did you mean 'gaps'"),
        ("--in d.01 --decoder none", "decodes nothing"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(decode, line, message):
    Path("empty.01").touch()
    Path("odd.b8").write_bytes(bytes(1001))
    Path("short.01").write_text("0\n" * 499)
    Path("long.01").write_text("0\n" * 501)

    status, _, said = decode(line if "--out " in line else f"--out p.01 {line}")

    assert status == 2
    assert message in said
    assert not Path("p.01").exists()


@pytest.mark.parametrize("form", ["dets", "b8"])
def test_observables_that_a_file_lacks_are_not_taken_for_zeros(decode, form):
    status, said, error = decode(f"--in d.{form} --appended-observables --out p.01")
    assert (status, said) == (2, "")
    assert "seems to hold no observables" in error
    assert not Path("p.01").exists()


def test_a_noiseless_model_is_refused(decode):
    Path("m.dem").write_text("detector D9\nlogical_observable L0")
    status, _, error = decode("--in d.01 --observables o.01")
    assert status == 2
    assert "The model has no errors" in error


@pytest.fixture
def pipe(decode):
    """Gives the path of a pipe that holds a file."""
    outlet, inlet = os.pipe()

    def holding(name):
        with os.fdopen(inlet, "wb") as file:
            file.write(Path(name).read_bytes())
        return Path(f"/dev/fd/{outlet}")

    yield holding
    os.close(outlet)


@pytest.mark.parametrize("form", ["01", "b8", "dets"])
def test_a_pipe_serves_as_a_file_does(decode, pipe, form):
    assert ERRORS in decode(f"--in {pipe(f'd.{form}')} --in-format {form} --observables o.01")[1]


def recorded_point(events, form):
    recording = Recording(ShotFile(Path(events), form), ShotFile(Path(f"o.{form}"), form))
    return point_of(recorded_source(MODEL, recording), Settings(), "matching")


@pytest.mark.parametrize("form", ["01", "b8", "dets"])
def test_a_sweeps_worker_counts_any_range_of_a_recording(decode, form):
    if form != "b8":
        Path(f"d.{form}").write_bytes(
            b"\xef\xbb\xbf" + Path(f"d.{form}").read_bytes().replace(b"\n", b"\r\n\n")
        )
    point, runner = recorded_point(f"d.{form}", form), JobRunner("cpu")
    job = Job(point.source, point.decoder, 0, DIRECT.work).packed()

    for start, stop in [(400, 500), (0, 130), (250, 400), (130, 250)]:
        (sampled,) = runner.sample({"job": job}, Order(start, stop - start))
        assert sampled.counts.errors == (PREDICTED != FLIPS)[start:stop].sum()


def test_a_pipe_refuses_shots_out_of_order(pipe):
    point = recorded_point(pipe("d.b8"), "b8")

    with pytest.raises(InputError, match="only once, and in order"):
        point.source.open(point.decoder, 0, "cpu").counts(10, 100)
