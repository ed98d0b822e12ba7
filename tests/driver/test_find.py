import pytest
from matplotlib.figure import Figure

import qecsweep


def crossing(d, p, k=1):
    """Every size fails a fifth of the time at p = 0.01 / k, and half of the shots are discarded."""
    odds = (p * k / 0.01) ** d / 4
    flips = f"X_ERROR({odds / (1 + odds)}) 0\nX_ERROR(0.5) 1\nM 0 1\n"
    return flips + "DETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-2]\n" + "TICK\n" * d


FIND = {"threshold": "p", "range": [0.003, 0.015], "precision": 0.05}
CONFIG = {"generator": crossing, "postselect": "all", "seed": 1, "grid": {"d": [1, 3, 7]}, "find": FIND}


def run(config, out):
    return qecsweep.run(config, out, local=True, device="cpu", workers=1)


@pytest.mark.filterwarnings("error")
def test_a_search_traces_a_contour_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr("qecsweep.analysis.plot.main_plot_png", lambda summary: b"")
    config = CONFIG | {"grid": {"d": [1, 3, 7], "k": [1, 2]}}
    with pytest.warns(UserWarning, match=r"\[stop\] or skip holds back"):
        cut = run(config | {"stop": {"max_shots": 1500}}, tmp_path)
    summary = run(config, tmp_path)
    assert cut["shots"].max() == 1500
    assert summary["complete"].all()
    assert summary["in_config"].all()
    assert set(cut["point_id"]) <= set(summary["point_id"])
    fits = qecsweep.fit(summary)
    assert [fit["threshold"] * fit["family"]["k"] for fit in fits] == pytest.approx([0.01] * 2, rel=0.03)
    assert all(fit["high"] - fit["low"] <= 0.1 * fit["threshold"] for fit in fits)
    line = qecsweep.plot(summary, "contour", ax=Figure().add_subplot()).lines[0]
    assert line.get_xydata().tolist() == [[fit["family"]["k"], fit["threshold"]] for fit in fits]
    assert run(config, tmp_path)["shots"].sum() == summary["shots"].sum()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {"d": [3, 5], "p": [0.01]}}, "The search chooses p"),
        ({"grid": {"d": [3]}}, "two or more sizes"),
        ({"grid": {"d": [3, 4]}}, "one parity"),
        ({"method": "stratified"}, 'needs method = "direct"'),
        ({"find": {"threshold": "p"}}, "find: Give either a threshold with its range"),
        ({"find": FIND | {"range": [0.02, 0.002]}}, "find.range: Give two"),
        ({"find": FIND | {"precision": 5}}, "find.precision"),
        ({"find": FIND | {"size": "L"}}, "find.size"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_any_folder_is_made(tmp_path, change, message):
    with pytest.raises(qecsweep.InputError, match=message):
        run(CONFIG | change, tmp_path / "out")
    assert not (tmp_path / "out").exists()
