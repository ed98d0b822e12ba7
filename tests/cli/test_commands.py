import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import qecsweep
from qecsweep.cli import COMMANDS, app
from qecsweep.config.examples import example_names
from qecsweep.config.sweep import load_sweep
from qecsweep_kernels.build import build_id

EXAMPLE = str(Path(__file__).parents[2] / "results" / "example")


def test_help_and_the_package_import_nothing_heavy():
    script = (
        "import sys, qecsweep.cli; qecsweep.cli.app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    words = set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split())
    assert {"run", "check", "import", "qecsweep.cli"} <= words
    assert not words & {"ray", "cupy", "numpy", "pandas", "numba", "matplotlib", "stim", "pydantic"}


def test_the_version_is_printed(cli):
    assert cli("--version") == (0, f"qecsweep {build_id()}\n", "")


def test_every_public_name_loads_without_ray_or_cupy():
    script = "import sys; from qecsweep import *; print(*sys.modules)"
    words = set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split())
    assert "qecsweep.sampler" in words
    assert not words & {"ray", "cupy"}


@pytest.mark.parametrize("name", example_names())
def test_each_example_is_copied_once_and_loads(cli, name):
    Path("cultivation_d3.stim").write_text("X_ERROR(0.001) 0\nT 0\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]")
    assert cli("init", name)[0] == 0
    smaller = ["grid.d=3"] if "threshold" in name else []
    assert len(load_sweep(f"{name}.toml", smaller)) >= 3
    Path(f"{name}.toml").write_text("edited")
    assert cli("init", name)[0] == 2
    assert Path(f"{name}.toml").read_text() == "edited"


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("new/a.pdf", b"%PDF")]
)
def test_plot_writes_the_format_of_its_file_name(cli, name, start):
    assert cli("plot", EXAMPLE, "--out", name, "--where", "d == 5")[0] == 0
    assert Path(name).read_bytes().startswith(start)


def test_an_export_imports_to_the_same_counts_and_threshold(cli):
    assert (
        cli("export", EXAMPLE, "--out", "a.csv")[0]
        == cli("import", "a.csv", "a.csv", "--out", "copy")[0]
        == 0
    )
    columns = ["point_id", "circuit", "decoder", "d", "p", "shots", "errors", "discards"]
    assert qecsweep.load("copy")[columns].equals(qecsweep.load(EXAMPLE)[columns])
    (result,) = json.loads(cli("fit", "copy", "--json")[1])
    assert 0.0065 < result["low"] < result["threshold"] < result["crossing_high"] < 0.008
    assert f"p = {result['threshold']:.4g}" in cli("fit", EXAMPLE)[1]


@pytest.mark.parametrize(
    "arguments",
    [
        ("check", "absent.toml"),
        ("init", "dmo"),
        ("fit", "."),
        ("fit", EXAMPLE, "--per-round", "r"),
        ("plot", EXAMPLE, "--out", "a.doc"),
        ("export", EXAMPLE, "--out", "."),
        ("export", EXAMPLE, "--out", "t.tex"),
        ("export", EXAMPLE, "--out", "t.csv.gz"),
        ("merge", EXAMPLE, "--out", "all.csv"),
        ("import", "absent.csv", "--out", "a"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, arguments):
    status, out, err = cli(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: ")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["t.CSV", "t.txt", "t", "p0.001"])
def test_export_takes_a_name_that_promises_no_other_format(cli, name):
    assert cli("export", EXAMPLE, "--out", name)[0] == 0
    assert "strong_id" in Path(name).read_text()


def test_predictions_are_not_written_under_another_formats_name(cli):
    Path("m.dem").write_text("error(0.1) D0 L0")
    Path("e.01").write_text("1\n")

    assert "must end in .01 or" in cli("decode", "m.dem", "--in", "e.01", "--out", "p.csv")[2]
    assert cli("decode", "m.dem", "--in", "e.01", "--out", "p.txt")[0] == 0
    assert Path("p.txt").read_text() == "1\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_of_any_command_can_be_given_twice(cli, name):
    for option in typer.main.get_command(app).commands[name].params:
        if option.param_type_name != "option" or (option.is_flag and not option.secondary_opts):
            continue
        if not option.multiple or option.opts == ["--set"]:
            names = option.opts[0], [*option.opts, *option.secondary_opts][-1]
            given = names if option.is_flag else (names[0], "a=1", f"{names[1]}=a=2")
            status, _, err = cli(name, *given)

            assert status == 2
            assert err.startswith(f"error: {names[0]} ")
            assert "is given 2 times" in err
