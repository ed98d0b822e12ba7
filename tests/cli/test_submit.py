"""`qecsweep submit` without Slurm. tests/driver/test_slurm.py runs it on a real one."""

import json
import os
import subprocess
import sys

import pytest

from harness.sweeps import write_config

JOB = ("submit", "sweep.toml", "--slurm", "--time", "1-12", "--gpus-per-node", "4")


@pytest.fixture(autouse=True)
def _config(tmp_path):
    write_config(tmp_path, 1000)


def test_the_script_asks_for_the_machines(cli):
    status, script, _ = cli(*JOB, "--nodes", "16", "--sbatch", "--comment=two words", "--dry-run")

    assert status == 0
    asked = ["--nodes=16", "--gpus-per-node=4", "--cpus-per-task=16", "--time=1-12", "'--comment=two words'"]
    assert {f"#SBATCH {option}" for option in asked} < set(script.splitlines())


def test_the_users_text_reaches_the_run_unchanged_and_its_status_is_the_jobs(cli, tmp_path, monkeypatch):
    python = tmp_path / "my python"
    python.write_text(f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv[1:]))\nsys.exit(7)")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    out = "it's $(touch x) é\n#SBATCH *"

    script = cli(*JOB, "--out", out, "--set", "grid.p=[0.1, 0.2]", "--dry-run", "--", "--workers", "8")[1]
    environment = {**os.environ, "SLURM_JOB_NUM_NODES": "1"}
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True)

    options = ["--device=gpu", f"--out={out}", "--set=grid.p=[0.1, 0.2]", "--workers", "8"]
    assert json.loads(done.stdout) == ["-m", "qecsweep", "run", *options, "--", "sweep.toml"]
    assert done.returncode == 7


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--time", "12h"], "'12h' is none of MINUTES"),
        (["--time", "2:00"], "under 3 minutes"),
        (["--gpus-per-node", "0"], "give --cpus-per-node"),
        (["--sbatch", "account=x"], "not one long option"),
        (["--sbatch", "--account=x\ntrue"], "not one long option"),
        (["--set", "stop.max_shot=1"], "max_shots"),
        (["--set", "circuits=absent.stim"], "absent.stim"),
        (["--", "--worker", "2"], "No such option"),
        (["--", "--workers", "0"], "workers: 0 is not"),
        (["--", "--address", "auto"], "a cluster of its own"),
    ],
)
def test_what_would_fail_later_is_refused_at_once(cli, options, complaint):
    place = JOB.index(options[0]) if options[0] in JOB else len(JOB)
    status, script, errors = cli(*JOB[:place], *JOB[place + 2 :], "--dry-run", *options)

    assert (status, script) == (2, "")
    assert complaint in errors


def test_a_device_for_the_run_takes_the_place_of_the_default(cli):
    status, script, _ = cli(*JOB, "--dry-run", "--", "--device=cpu")

    assert (status, script.count("--device")) == (0, 1)


def test_without_sbatch_the_way_out_is_named(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")

    status, _, errors = cli(*JOB)

    assert status == 1
    assert "--dry-run" in errors
