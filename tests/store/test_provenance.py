import hashlib
import io
import json
import re
import shutil
import sys
import traceback
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import stim

from harness import in_process
from harness.results import entry, fill
from qecsweep import InputError, run
from qecsweep.driver import execution
from qecsweep.driver.options import checked_options
from qecsweep.driver.start import run_config
from qecsweep.store.folder import open_folder
from qecsweep.store.merging import merge_folders
from qecsweep.store.provenance import stored_files, stored_runs, without_credentials

COIN = "X_ERROR({p}) 0\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]"
REST = "\nseed = 3\ngrid.p = 0.2\nstop.max_shots = 100\n"


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch, tmp_path):
    """Starting workers and drawing the plot would take most of the time."""

    def sample(workers, loader, progress, advance):
        while not loader.exhausted:
            loader.find_work()
        in_process.drive(loader.scheduler, loader.planner, loader.job)

    idle = SimpleNamespace(start=int, close=int, employ_analysts=int, settle=int, analysts=None)
    monkeypatch.setattr("qecsweep.driver.start.Workers", lambda options: idle)
    monkeypatch.setattr(execution, "_sample", sample)
    monkeypatch.setattr(execution, "_plot", lambda *_: None)
    (tmp_path / "author/study").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "author"))
    monkeypatch.chdir(tmp_path)


def write(**files):
    for name, text in files.items():
        Path("author/study", name.replace("_", ".")).write_text(text)
    return "author/study/a.toml"


def test_a_folder_tops_up_without_its_files_to_the_counts_of_one_run(tmp_path):
    for index, name in enumerate(["near.stim", "../up.stim", "../home.stim", "../far.stim"]):
        Path("author/study", name).write_text("H 1\n" * index + COIN)
    config = write(
        a_toml=f'circuits = ["*.stim", "../up.stim", "~/home.stim", "{tmp_path}/author/f*.stim"]{REST}'
    )
    run(config, "sent")
    Path(config).write_text(Path(config).read_text().replace("max_shots = 100", "max_shots = 700"))
    whole = run(config, "whole")
    shutil.rmtree("author")

    run_config("sent", ["stop.max_shots=700"], None, checked_options())
    again = run("sent")

    columns = ["point_id", "circuit", "shots", "errors", "in_config"]
    assert len(again) == 4
    assert again[columns].equals(whole[columns])
    first, *_, last = stored_runs(open_folder("sent"))
    assert (last.overrides, last.config_file, last.inputs) == (
        ["stop.max_shots=700"],
        first.config_file,
        first.inputs,
    )
    assert (last.versions["stim"], last.versions["python"]) == (stim.__version__, sys.version.split()[0])


def test_stored_code_runs_only_when_it_is_trusted(tmp_path):
    code = f"import pathlib, yaml, helper\npathlib.Path({str(tmp_path / 'ran')!r}).touch()"
    code += "\ncircuit = helper.circuit"
    helper = (
        "import pathlib\ndef circuit():\n    return pathlib.Path(__file__).with_name('coin.txt').read_text()"
    )
    config = write(
        a_toml=f'generator = "g.py:circuit"\nattach = "coin.txt"{REST}',
        g_py=code,
        helper_py=helper,
        coin_txt=COIN,
    )
    first = run(config, "sent")
    shutil.rmtree("author")
    Path("ran").unlink()

    with pytest.raises(InputError, match=r"g\.py.*--trust-code"):
        run("sent")
    assert not Path("ran").exists()
    assert run("sent", "copy", trust_code=True)["errors"].equals(first["errors"])
    assert "pyyaml" in stored_runs(open_folder("copy"))[0].versions


def test_a_dict_with_an_array_is_replayed_from_a_merged_folder():
    np.save("author/h.npy", [[1, 1, 0], [0, 1, 1]])
    grid = {"h1": "author/h.npy", "rounds": 1, "p": 0.01}
    first = run({"generator": "hypergraph_product:memory_z", "grid": grid, "stop": {"max_shots": 50}}, "one")
    merge_folders(["one"], "all")
    shutil.rmtree("author")

    assert run("all")[["point_id", "shots"]].equals(first[["point_id", "shots"]])


def test_what_a_folder_cannot_replay_is_said():
    run({"generator": lambda: COIN, "grid": {"p": 0.1}, "stop": {"max_shots": 5}}, "objects")
    with pytest.raises(InputError, match="cannot hold the Python objects"):
        run("objects")
    with pytest.raises(InputError, match="holds no config"):
        run(fill("old", [entry(0, 10)]))


def edit_record(folder, **changes):
    (path,) = Path(folder, "runs").iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_replay_reads_no_file_of_this_machine(tmp_path):
    run(write(a_toml=f'circuits = "a.stim"{REST}', a_stim=COIN), "sent")
    Path("private.txt").write_text("mine")
    edit_record("sent", overrides=[f"attach={'../' * 40}{tmp_path}/private.txt"])
    with pytest.raises(InputError, match="holds no copy"):
        run("sent")


def test_an_archive_with_a_path_that_leads_out_is_damaged():
    run(write(a_toml=f'circuits = "a.stim"{REST}', a_stim=COIN), "sent")
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("../a.stim", COIN)
    name = f"inputs/{hashlib.sha256(buffer.getvalue()).hexdigest()[:32]}.zip"
    Path("sent", name).write_bytes(buffer.getvalue())
    edit_record("sent", inputs=[name])
    with pytest.raises(InputError, match="damaged: it holds the path"):
        stored_files(folder := open_folder("sent"), stored_runs(folder)[0])


def test_another_version_of_a_decoders_library_is_warned_of():
    run(write(a_toml=f'circuits = "a.stim"{REST}', a_stim=COIN), "sent")
    edit_record("sent", versions={"pymatching": "0.1"})
    with pytest.warns(UserWarning, match=r"last run had pymatching 0.1, not "):
        run("sent")


def test_an_address_loses_its_keys_and_options():
    given = "--out=s3://KEY:se/cr@et@bucket/sweep?secret_key=SECRET"
    assert without_credentials(given) == "--out=s3://bucket/sweep?..."
    assert without_credentials("gs://bucket/sweep?token=a@SECRET") == "gs://bucket/sweep?..."


def test_an_address_that_cannot_be_parsed_is_refused_without_its_keys():
    with pytest.raises(InputError, match="Cannot parse") as refusal:
        open_folder("s3://KEY:SEC RET@bucket/sweep?region=us-east-1&endpoint_override=127.0.0.1:1")

    assert not re.search("KEY|SEC|RET", "".join(traceback.format_exception(refusal.value, limit=0)))
