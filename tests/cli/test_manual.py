import re
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt

from qecsweep.config.reader import KEYS
from qecsweep.config.sweep import load_sweep

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def example(name, language):
    return re.search(f"(?s)```{language}\n(.*?)```", page(name))[1]


def test_the_config_pages_example_loads():
    assert len(load_sweep(tomllib.loads(example("config.md", "toml")))) == 8


def test_the_config_page_names_every_key():
    assert [key for key in KEYS if not re.search(rf"`\[?{key.split('.')[-1]}\b", page("config.md"))] == []


def test_the_pandas_walk_through_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    plt.switch_backend("agg")
    exec(example("analysis.md", "python"), {})
    plt.close()
    assert capsys.readouterr().out.startswith("threshold 0.007")
