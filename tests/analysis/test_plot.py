import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import qecsweep
from qecsweep.analysis.plot import View, main_plot_png, rendered


def drawn(summary, kind="main", **options):
    return qecsweep.plot(summary, kind, ax=Figure().add_subplot(), **options)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_curves_show_the_rates_and_the_threshold(summary_of):
    rows = [
        {"d": d, "p": p, "shots": 10**7, "errors": round(1e5 * (p / 0.01) ** (d / 2))}
        for d in (3, 5)
        for p in (0.014, 0.007, 0.009, 0.012)
    ]
    ax = drawn(summary_of(rows))
    assert ax.lines[0].get_xydata().tolist() == sorted([row["p"], row["errors"] / 1e7] for row in rows[:4])
    assert legend(ax)[:2] == ["d = 3", "d = 5"]
    assert ax.lines[-1].get_xdata()[0] == pytest.approx(0.01, rel=0.01)
    assert "exact 95% (Clopper-Pearson)" in ax.get_title("right")


def test_no_errors_show_as_an_upper_bound_and_no_kept_shots_as_nothing(summary_of):
    rows = [{"p": 0.1, "shots": 10**6, "errors": 0}, {"p": 0.2, "shots": 50, "discards": 50}]
    curve, bound = drawn(summary_of(rows)).lines
    assert np.isnan(curve.get_ydata()).all()
    assert bound.get_xydata().tolist() == [[0.1, pytest.approx(3.6889e-6, rel=1e-4)]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("counts", [{"errors": 0}, {"discards": 10}, {"errors": 10}])
def test_a_single_row_can_be_drawn(summary_of, counts):
    assert main_plot_png(summary_of([{"shots": 10, **counts}])).startswith(b"\x89PNG")


def test_a_saturated_point_is_flagged_per_round_and_kept_per_shot(summary_of):
    summary = summary_of([{"p": 0.1, "shots": 1000, "errors": 100}, {"p": 0.2, "shots": 1000, "errors": 498}])
    with pytest.warns(UserWarning, match="1 points are saturated"):
        ax = drawn(summary, per_round=15)
    assert ax.lines[0].get_ydata() == pytest.approx([0.0073830661])
    assert drawn(summary).lines[0].get_ydata().tolist() == [0.1, 0.498]


def test_two_noise_parameters_give_a_heat_map(summary_of):
    steps = range(1, 5)
    rows = [
        {"p": i / 100, "theta": j / 10, "shots": 1000, "errors": 10 * j + i} for i in steps for j in steps
    ]
    ax = drawn(summary_of(rows))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("p", "theta")
    assert ax.collections[0].get_array()[1].tolist() == [0.021, 0.022, 0.023, 0.024]


def test_gap_cuts_trade_attempts_for_errors(summary_of):
    row = {"shots": 100, "errors": 10, "custom_counts": {"C0": 41, "E0": 9, "C10": 49, "E10": 1}}
    assert drawn(summary_of([row]), "gaps").lines[0].get_xydata().tolist() == [[1, 0.1], [2, 0.02]]


def test_users_text_is_not_read_as_mathematics(summary_of):
    names = [r"$\frac{$", "_hidden"]
    summary = summary_of(
        [{"circuit": n, "$x^$": x, "shots": 9, "errors": 1} for n in names for x in (0.1, 0.2)]
    )
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        svg = rendered(summary, View(), "svg").decode()
    assert all(f">{text}</text>" in svg for text in (*names, "$x^$"))


@pytest.mark.parametrize(
    "options", [{"kind": "gaps"}, {"kind": "heatmap"}, {"kind": "eror"}, {"x": "q"}, {"where": "p > 1"}]
)
def test_a_picture_that_the_data_cannot_give_is_refused(summary_of, options):
    with pytest.raises(qecsweep.InputError):
        drawn(summary_of([{"p": 0.1, "shots": 9, "errors": 1}]), **options)


def test_files_of_one_name_in_two_folders_are_two_curves(summary_of):
    rows = [
        {"circuit": f"{folder}/d={d}.stim", "d": d, "p": p, "shots": 9, "errors": 1}
        for folder in "ab"
        for d in (3, 5)
        for p in (0.1, 0.2)
    ]
    assert legend(drawn(summary_of(rows))) == ["a, d = 3", "a, d = 5", "b, d = 3", "b, d = 5"]
    assert [result["family"] for result in qecsweep.fit(summary_of(rows))] == [{"circuit": c} for c in "ab"]


def test_points_that_nothing_tells_apart_are_warned_of(summary_of):
    with pytest.warns(UserWarning, match="2 points have the name and parameters of another"):
        drawn(summary_of([{"p": p, "shots": 9, "errors": 1} for p in (0.1, 0.1, 0.2)]))


def test_each_gap_curve_has_its_own_style_also_beside_points_without_gaps(summary_of):
    rows = [{"p": n / 100, "shots": 9, "errors": 1, "custom_counts": {"C0": 8, "E0": 1}} for n in range(12)]
    _, gaps = qecsweep.plot(summary_of([*rows, {"p": 0.5, "shots": 9, "errors": 1}])).figure.axes
    assert len({(line.get_color(), line.get_marker()) for line in gaps.lines}) == 12


def test_a_missing_column_is_named(summary_of):
    summary = summary_of([{"d": 3, "p": 0.1, "shots": 9, "errors": 1}])
    with pytest.raises(qecsweep.InputError, match="lacks the columns in_config"):
        drawn(summary.drop(columns="in_config"))
    with pytest.raises(qecsweep.InputError, match=r"'rounds', which is not a parameter\. Choose from: d, p"):
        drawn(summary, per_round="rounds")
