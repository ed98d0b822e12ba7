"""Whatever a config holds, only InputError comes out of its reader."""

import contextlib
import copy
import random

import pytest

from qecsweep import InputError
from qecsweep.config.preflight import check_edges
from qecsweep.config.reader import KEYS
from qecsweep.config.sweep import read_sweep
from qecsweep.points.outputs import OutputWatch

TEXT = """\
circuits = ["c.stim"]
postselect = "index < 1 and len(coords) == 0"
reference = [0, 0]
observables = [0]
skip = "p > 0.5"
seed = 7
[grid]
p = { start = 0.001, stop = 0.1, num = 3, log = true }
[derive]
q = "p / 2"
[noise]
model = "uniform"
[stop]
max_shots = 1e6
"""
PIECES = [
    *"[]{}()=.,\"'#\\*/-_ \n\t\0é09e",
    "**",
    "inf",
    "nan",
    "1e999",
    "9" * 30,
    "true",
    "1979-05-27",
    "{q}",
    "~",
]
VALUES = [
    *(None, True, 0, -1, 3, 0.5, 1e308, 10**400, 10**5000, float("nan"), 1j, b"x", len, object(), {1, 2}),
    *("", "p", "all", "raw", "a.py:f", "a.py", "\0", "\ud800", "~nobody/x", "x" * 5000, "c.stim", "{p}.dem"),
    *("si1000", "coherent", "pymatching", "repetition_code:memory", "surface_code:coherent_memory_x"),
    *(
        [],
        [[]],
        [0, "a"],
        [None],
        [1, 2],
        [10**400],
        {},
        {"a": {}},
        {"start": -1e308, "stop": 1e308, "num": 3},
    ),
]


@pytest.fixture(autouse=True)
def _circuit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.stim").write_text("R_X({q}) 0\nM 0\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]")


def is_accepted(config):
    with contextlib.suppress(InputError):
        sweep = read_sweep(config)
        return bool(check_edges(sweep.recipe, sweep.labels, OutputWatch()))
    return False


def test_damaged_text(tmp_path):
    rng, outcomes = random.Random(1), set()
    for _ in range(1500):
        text = TEXT
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", *PIECES]) + text[at + rng.randint(0, 3) :]
        (tmp_path / "a.toml").write_text(text, encoding="utf-8")
        outcomes.add(is_accepted("a.toml"))
    assert outcomes == {True, False}


def test_any_value_under_any_key():
    rng, outcomes = random.Random(2), set()
    keys = [*KEYS, "grid.p", "grid.d", "grid.twirl", "grid.theta", "grid.rounds", "derive.q", "derive.d"]
    starts = [
        {"circuits": "c.stim", "grid": {"q": 0.1}, "stop": {"max_shots": 1}},
        {
            "generator": "surface_code:coherent_memory_x",
            "grid": {"d": 2, "p": 0.1, "theta": 0.1},
            "stop": {"max_shots": 1},
        },
    ]
    for _ in range(2500):
        config = copy.deepcopy(rng.choice(starts))
        for key in sorted(rng.sample(keys, rng.randint(1, 2)), reverse=True):
            table, _, last = key.rpartition(".")
            (config.setdefault(table, {}) if table else config)[last] = rng.choice(VALUES)
        outcomes.add(is_accepted(config))
    assert outcomes == {True, False}
