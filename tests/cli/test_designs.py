"""The commands that judge and present designs."""

import json
from pathlib import Path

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
