"""The commands that judge and present designs."""

import json
from pathlib import Path

import pandas as pd
import pytest

from harness.results import entry, fill
from qecsweep import InputError, load
from qecsweep.config.sweep import load_sweep
from qecsweep.driver import survey

CHAIN = "X_ERROR({p}) 0 1 2\nM 0 1 2\nDETECTOR rec[-3] rec[-2]\nDETECTOR rec[-2] rec[-1]\n"
CHAIN += "OBSERVABLE_INCLUDE(0) rec[-3]"


def test_distance_shows_the_faults_of_a_file_or_of_a_configs_point(cli):
    Path("a.stim").write_text(CHAIN)
    Path("a.toml").write_text(
        'generator = "repetition_code:memory"\ngrid = {d = [4, 5], p = 0.1}\nstop.max_shots = 1'
    )

    status, out, _ = cli("distance", "a.stim", "--device", "cpu")
    found = json.loads(cli("distance", "a.toml", "--where", "d == 4", "--json", "--device", "cpu")[1])

    assert (status, out.splitlines()[0]) == (0, "Distance 3, exact.")
    assert sorted(line.split()[2] for line in out.splitlines()[3:]) == ["X0", "X1", "X2"]
    assert (found["distance"], found["exact"], len(found["faults"])) == (4, True, 4)
    assert "Choose one with --where" in cli("distance", "a.toml")[2]


def test_check_has_each_points_distance(cli, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLING_SECONDS", 0)
    Path("a.stim").write_text(CHAIN + "\nM({q}) 3\nOBSERVABLE_INCLUDE(0) rec[-1]")
    Path("a.toml").write_text('circuits = "a.stim"\ngrid = {q = [0, 0.1], p = 0.1}\nstop.max_shots = 1')

    heading, _, *rows = cli("check", "a.toml", "--device", "cpu")[1].splitlines()

    assert [row[heading.index("distance")] for row in rows[:2]] == ["3", "1"]


SCHEDULES = """
def circuit(schedule):
    if schedule == "broken":
        raise ValueError("two gates on one qubit")
    rate = {"good": 0.01, "close": 0.02, "<b>poor": 0.3}[schedule]
    return f"X_ERROR({rate}) 0\\nM 0\\nOBSERVABLE_INCLUDE(0) rec[-1]"
"""
SEARCH = """
generator = "schedules.py:circuit"
seed = 1
grid.schedule = ["broken", "<b>poor", "close", "good"]
find.best = "schedule"
stop.max_shots = 1e6
"""
LOCAL = "--local", "--workers", "1", "--device", "cpu"


def test_the_best_design_is_found_past_an_invalid_one_and_the_search_resumes(cli, monkeypatch):
    monkeypatch.setattr("qecsweep.driver.execution._plot", lambda *_: None)
    Path("schedules.py").write_text(SCHEDULES)
    Path("a.toml").write_text(SEARCH)

    with (
        pytest.warns(UserWarning, match=r"(?s)1 of 4 points failed.*broken.*two gates"),
        pytest.warns(UserWarning, match="1 more can still win"),
    ):
        cli("run", "a.toml", *LOCAL, "--set", "stop.max_shots=1500")
    with pytest.warns(UserWarning, match="1 of 4 points failed"):
        status, out, said = cli("run", "a.toml", *LOCAL)

    summary = load("results/a").set_index("schedule")
    assert (status, out.splitlines()[2].split()[:2]) == (0, ["good", "1"])
    assert "Best design: schedule = good" in said
    assert (
        summary["shots"]["<b>poor"] == 1000 < summary["shots"]["good"] == summary["shots"]["close"] < 30_000
    )
    assert summary["complete"].all()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("find.best=schedul", "Did you mean 'schedule'"),
        ("grid.schedule=good", "No two points differ"),
        ("grid.schedule=broken,unknown", "two gates"),
        ("find.range=[0.1,0.2]", "Give either"),
        ("stop={}", "would never end"),
    ],
)
def test_a_search_for_the_best_that_cannot_work_is_refused(override, message, tmp_path):
    (tmp_path / "schedules.py").write_text(SCHEDULES)
    (tmp_path / "a.toml").write_text(SEARCH)
    with pytest.raises(InputError, match=message):
        load_sweep(tmp_path / "a.toml", [override])


def test_show_chooses_sorts_and_writes_its_rows(cli):
    fill(Path("a"), [entry(0, 100 * d, f"id{d}") for d in (3, 5, 7)], {f"id{d}": {"d": d} for d in (3, 5, 7)})

    out = cli("show", "a", "--where", "d > 3", "--sort", "-shots")[1]
    status = cli("show", "a", "--sort", "circuit,-d", "--out", "a.csv")[0]

    assert [line.split()[1] for line in out.splitlines()[2:-1]] == ["7", "5"]
    assert (status, pd.read_csv("a.csv")["shots"].tolist()) == (0, [700, 500, 300])
    assert "Did you mean 'shots'" in cli("show", "a", "--sort", "shot")[2]
    assert "must end in .csv or .md or .tex" in cli("show", "a", "--out", "a.png")[2]


def test_fit_says_once_that_designs_of_one_size_give_no_fit(cli):
    parameters = {f"id{i}": {"schedule": f"s{i}", "d": 3, "p": 0.01} for i in range(6)}
    fill(Path("a"), [entry(0, 100, point_id) for point_id in parameters], parameters)

    out = cli("fit", "a")[1]

    assert out.startswith("6 families give no fit.")
    assert len(out.splitlines()) < 6
