"""Every example of the manual runs. Sweeps on the command line and in TOML are made small."""

import glob
import re
import shlex
import shutil
import subprocess
import tomllib
from itertools import takewhile
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import typer

from cli.manual import PAGES, ROOT, blocks
from decoding.decoders import program_of
from harness import in_process
from matching.problems import memory_circuit
from qecsweep.cli import app
from qecsweep.config.examples import example_path
from qecsweep.config.sweep import load_sweep
from qecsweep.config.template import Template
from qecsweep_kernels.estimators.scoring.counter import open_counter
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task

# Installing, building, and whatever needs a server or a cluster, has tests of its own.
ELSEWHERE = re.compile(
    r"pip |make |python benchmarks/|.*(s3://|gs://|--address|--device gpu|--ray\b)|qecsweep (bench|submit)"
)
SMALLER = {
    "surface_threshold": ["--set", "grid.d=3,5", "--set", "grid.p=0.01"],
    "demo": ["--set", "grid.p=0.01,0.1"],
    "rare_events": ["--set", "grid.p=1e-6"],
}
SMALL_CONFIG = "grid = { d = 3, p = 0.01 }\nstop.max_shots = 1"


def examples(language):
    return [
        pytest.param(text, id=f"{path.stem}-{number}")
        for path, page in PAGES.items()
        for number, text in enumerate(blocks(page, language))
    ]


@pytest.fixture(autouse=True)
def _readers_folder(tmp_path, monkeypatch):
    """It has the repository's configs, and files under the names that the manual uses."""
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    for name in ("results/example", "job1", "job2"):
        shutil.copytree(ROOT / "results/example", tmp_path / name)
    shutil.copy(example_path("demo"), tmp_path / "sweep.toml")
    (tmp_path / "circuits").mkdir()
    memory_circuit(3, 0.01).to_file(tmp_path / "circuits/d=3,p=0.01.stim")
    escape = "RX 0\nT 0\nM(0.1) 1\nDETECTOR(0, 0, 0, 0, 7) rec[-1]\nEXP_VAL Y0"
    (tmp_path / "e2e_d5_t.stim").write_text(escape)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("text", examples("toml"))
def test_a_config_loads_and_its_first_point_samples(text):
    point = load_sweep(tomllib.loads(text))[0]
    engine = open_engine(compile_task(point.task), 1, "cpu")
    assert open_counter(engine, point.decoder).counts(2, 0).shots == 2


@pytest.mark.parametrize("text", examples("stim"))
def test_a_circuit_compiles(text):
    template = Template(text)
    assert program_of(template.filled(dict.fromkeys(template.names, 0.1) | {"rounds": 2})).contents.qubits


@pytest.mark.parametrize("text", examples("py"))
def test_a_users_file_serves_as_its_first_line_says(text):
    name, setting = re.match(r"# (\S+), used as (.*)", text).groups()
    Path(name).write_text(text)
    table = "[noise]\n" * setting.startswith("model")
    generator = 'generator = "repetition_code:memory"\n' * (not setting.startswith("generator"))
    test_a_config_loads_and_its_first_point_samples(f"{generator}{SMALL_CONFIG}\n{table}{setting}")


@pytest.mark.parametrize(
    "path", [path for path, page in PAGES.items() if blocks(page, "python")], ids=lambda path: path.stem
)
def test_a_pages_python_runs_and_its_assertions_hold(path, monkeypatch):
    monkeypatch.setattr("qecsweep.api.run", in_process.run)  # starting workers would take most of the time
    plt.switch_backend("agg")
    exec("\n".join(blocks(PAGES[path], "python")), {})
    plt.close("all")


@pytest.mark.parametrize("text", examples("sh"))
def test_commands_run(cli, text):
    if "qecsweep run" not in text:
        shutil.copytree("results/example", "results/demo")
    for line in text.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True) or [""]
        if program == "qecsweep":
            arguments = list(takewhile(lambda word: word != ">", arguments))
            name, *options = arguments
            assert typer.main.get_command(app).commands[name].make_context(name, options)
        if not program or ELSEWHERE.match(line):
            continue
        if program != "qecsweep":
            assert program == "printf", "this example would not be run"
            subprocess.run(["bash", "-ec", line], check=True)
            continue
        arguments = [found for word in arguments for found in ("*" in word and glob.glob(word)) or [word]]  # noqa: PTH207
        if name in ("run", "check"):
            arguments += ["--device", "cpu", "--set", "stop.max_shots=200"]
            arguments += SMALLER.get(Path(arguments[1]).stem, [])
        if name == "run":
            arguments += ["--local", "--workers", "1"]
        status, _, said = cli(*arguments)
        assert status == 0, said
