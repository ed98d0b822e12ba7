"""`qecsweep submit` without Slurm. tests/driver/test_slurm.py runs it on a real one."""

import json
import os
import subprocess
import sys
from pathlib import Path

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
    environment = {**os.environ, "SLURM_JOB_NUM_NODES": "1", "SLURMD_NODENAME": "node"}
    script = f"srun() {{ :; }}\n{script}"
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
        (["--gpus-per-node", "h100"], "neither a number nor TYPE:NUMBER"),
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


@pytest.mark.parametrize(
    ("more", "asked"),
    [([], "--gpus-per-node=h100:2"), (["--sbatch", "--gres=tmp:1,gpu:h100:2"], "--gres=tmp:1,gpu:h100:2")],
)
def test_gpus_of_a_type_are_asked_for_in_one_way_only(cli, more, asked):
    lines = cli(*JOB[:-1], "h100:2", *more, "--dry-run")[1].splitlines()

    assert [line for line in lines if line.startswith("#SBATCH") and "h100" in line] == [f"#SBATCH {asked}"]
    assert "#SBATCH --cpus-per-task=8" in lines


@pytest.mark.parametrize("join", ["subprocess.list2cmdline", "shlex.join"], ids=["Ray 2.52", "Ray 2.61"])
def test_arguments_reach_a_ray_job_unchanged_however_ray_joins_them(tmp_path, join):
    programs = {
        "ray": f"sys.exit(subprocess.call({join}(sys.argv[sys.argv.index('--') + 1 :]), shell=True))",
        "qecsweep": "print(json.dumps(sys.argv[1:])); sys.exit(7)",
    }
    for name, code in programs.items():
        (tmp_path / name).write_text(f"#!{sys.executable}\nimport json, shlex, subprocess, sys\n{code}")
        (tmp_path / name).chmod(0o755)
    out, more = "s3://bucket/a?scheme=http&region=x", ["--set", 'name="it\'s $HOME é"']
    script = Path(__file__).parents[2] / "configs/cluster/submit.sh"
    environment = {**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}

    done = subprocess.run([script, "sweep.toml", out, *more], env=environment, capture_output=True)

    assert (json.loads(done.stdout), done.returncode) == (["run", "sweep.toml", "--out", out, *more], 7)
