"""Recorded shots as the points of a sweep."""

import os
import shutil

import numpy as np
import pytest
import stim

import qecsweep
from harness.in_process import run
from qecsweep import InputError
from qecsweep.config.sweep import load_sweep, read_sweep
from qecsweep.scheduling.part import SweepPart
from qecsweep.store.merging import merge_folders
from recorded.experiments import config_for, memory, write_bits, write_folder

EVENTS = {"measurements": None, "sweep": None, "detectors": "events.b8", "observables": "flips.01"}


@pytest.fixture
def failures(tmp_path, monkeypatch):
    """Of each folder's shots."""
    monkeypatch.chdir(tmp_path)
    return [
        write_folder(tmp_path / f"data/d3_at_q4_5/Z/r{rounds:02}", memory(3, rounds, 0.05), shots, rounds)
        for rounds, shots in ((2, 700), (10, 301))
    ]


def config(**keys):
    return config_for("data/d{d}_at_{patch}/{basis}/r{rounds}", **keys)


@pytest.mark.parametrize("files", [{}, EVENTS])
def test_each_folder_is_a_row_with_typed_columns_and_pymatchings_errors(failures, device, files):
    table = run(config(recorded=files, decoder=["matching", "pymatching"]), "out", device, 64, workers=3)

    table = table[table.decoder == "pymatching"] if device == "gpu" else table[table.decoder == "matching"]
    assert table[["d", "patch", "basis", "rounds", "shots"]].to_numpy().tolist() == [
        [3, "q4_5", "Z", 2, 700],
        [3, "q4_5", "Z", 10, 301],
    ]
    assert table.errors.tolist() == [own.sum() for own in failures]
    assert table.complete.all()


def test_no_seed_or_stop_rule_counts_a_shot_twice(failures):
    first = run(config(seed=1, stop={"max_shots": 400}), "out")
    assert first.errors.tolist() == [own[:400].sum() for own in failures]
    run(config(seed=2), "other")
    run(config(seed=3, stop={"max_errors": 10**6}), "out")
    merge_folders(["other"], "out")

    table = qecsweep.load("out")
    assert (table.shots.tolist(), table.errors.tolist()) == ([700, 301], [own.sum() for own in failures])


def test_parts_divide_each_file(failures):
    for number in (1, 2, 3):
        run(config(), f"part{number}", part=SweepPart(number, 3))
    with pytest.raises(InputError, match="not of part 2/3"):
        run(config(), "part1", part=SweepPart(2, 3))

    assert merge_folders(["part1", "part2", "part3"], "out").added == 1001
    table = qecsweep.load("out")
    assert table.errors.tolist() == [own.sum() for own in failures]
    assert table.complete.all()


def test_an_id_follows_the_bits_and_not_their_place_or_format(failures, tmp_path):
    before = read_sweep(config())[0].point_id
    shutil.copytree("data/d3_at_q4_5/Z/r02", "copy")
    bits = stim.read_shot_data_file(path="copy/m.b8", format="b8", num_measurements=7)

    def point_id():
        write_bits(tmp_path / "copy/m.r8", bits)
        return read_sweep(config_for("copy", recorded={"measurements": "m.r8"}))[0].point_id

    assert point_id() == before
    bits[-1, -1] ^= True
    assert point_id() != before


def test_a_file_that_changes_during_a_run_is_not_counted(failures, tmp_path):
    point, path = read_sweep(config())[0], tmp_path / "data/d3_at_q4_5/Z/r02/m.b8"
    os.utime(path, (0, 0))
    assert point.source.open(point.decoder, 0, "cpu").counts(700, 0).errors == failures[0].sum()

    path.write_bytes(bytes(700))
    with pytest.raises(InputError, match="has changed since the run began"):
        point.source.open(point.decoder, 0, "cpu")


def test_a_model_may_come_from_each_folder_or_from_added_noise(failures, tmp_path):
    for folder in tmp_path.glob("data/*/*/*"):
        circuit = stim.Circuit.from_file(folder / "circuit.stim")
        circuit.detector_error_model(decompose_errors=True).to_file(folder / "model.dem")
        circuit.without_noise().to_file(folder / "ideal.stim")
    ideal = {"circuit": "ideal.stim"}

    table = run(config(recorded=ideal, decoder_model="{folder}/model.dem"), "out")
    assert table.errors.tolist() == [own.sum() for own in failures]
    table = run(config(recorded=ideal, noise={"model": "uniform", "p": 0.03}), "noisy")
    assert table.errors.tolist() == pytest.approx([own.sum() for own in failures], rel=0.3)
    with pytest.raises(InputError, match="The model has no errors"):
        load_sweep(config(recorded=ideal))


def test_post_selection_holds_without_a_decoder(failures):
    folder = "data/d3_at_q4_5/Z/r02"
    events = stim.read_shot_data_file(path=f"{folder}/events.b8", format="b8", num_detectors=6)
    flips = stim.read_shot_data_file(path=f"{folder}/flips.01", format="01", num_observables=1)

    (row,) = run(config_for(folder, decoder="none", postselect="index < 2"), "out").itertuples()

    kept = ~events[:, :2].any(axis=1)
    assert (row.discards, row.errors) == (np.count_nonzero(~kept), flips[kept].sum())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("m.b8", None, r"Cannot read .*r10/m.b8"),
        ("circuit.stim", None, r"Cannot read .*r10/circuit.stim"),
        ("sweep.b8", lambda data: data[:-1], r"r10/m.b8 has 301 shots of 23 measurements, but .* has 300"),
        ("m.b8", lambda data: data[:-1], r"r10/m.b8: It has 902 bytes"),
        ("m.b8", lambda data: b"", r"r10/m.b8 has no shots"),
    ],
)
def test_a_bad_file_in_the_last_folder_is_named_before_any_count(failures, tmp_path, name, change, message):
    path = tmp_path / "data/d3_at_q4_5/Z/r10" / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(InputError, match=message):
        load_sweep(config())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"recorded": {"sweep": None}}, "depend on its 3 sweep bits"),
        ({"recorded": {"detectors": "events.b8"}}, "Give either measurements"),
        ({"recorded": {"measurements": "m.bin"}}, "ends in none of"),
        ({"recorded": {"folders": "data/*"}}, "in place of \\*"),
        ({"recorded": {"folders": "data/{a}{b}"}}, "side by side"),
        ({"recorded": {"folders": "data/{shots}/Z/r02"}}, "name of a column"),
        ({"recorded": {"folders": ["data/{a}/Z/r02", "data/{a}/Z/r10"]}}, "could not tell them apart"),
        ({"recorded": {**EVENTS, "observables": "events.b8"}}, "seems to hold none"),
        ({"method": "stratified"}, "method: This is for sampled shots"),
    ],
)
def test_a_bad_table_is_explained(failures, keys, message):
    with pytest.raises(InputError, match=message):
        load_sweep(config(**keys))


def test_check_times_a_recording_that_is_shorter_than_its_trial(cli, failures, tmp_path):
    table = "\n".join(f'{key} = "{value}"' for key, value in config()["recorded"].items())
    (tmp_path / "study.toml").write_text(f'decoder = "matching"\n[recorded]\n{table}')

    status, said, _ = cli("check", "study.toml", "--device", "cpu")

    assert status == 0
    assert "one CPU core: under 1 s" in said
