import pandas as pd
from typer.testing import CliRunner

from harness.results import entry, fill, steps
from qecsweep.cli import app
from qecsweep.points.point import Label
from qecsweep.store.merging import ImportedCounts, MergeReport, import_counts, merge_folders
from qecsweep.store.summary import load_summary
from qecsweep_kernels.shots.counts import Counts


def totals(folder):
    return {row.point_id: (row.shots, row.errors) for row in load_summary(folder).itertuples()}


def test_independent_jobs_add_and_merging_again_changes_nothing(tmp_path):
    first = fill(tmp_path / "a [1], é", steps(0, 600, 100, seed="1"))
    second = fill(tmp_path / "b", [*steps(0, 400, 100, seed="2"), entry(0, 50, "b")], {"b": {"p": 0.1}})
    out = tmp_path / "out"

    result = CliRunner().invoke(app, ["merge", str(first), str(second), str(first), "--out", str(out)])
    again = merge_folders([first, second, out], out)

    assert result.output == "Added 1,050 shots. Skipped 600 that were already there.\n"
    assert again == MergeReport(repeated=2100)
    assert totals(out) == {"a": (1000, 100), "b": (50, 5)}
    assert list(pd.read_parquet(out / "summary.parquet").complete) == [True, False]
    assert load_summary(out).p[1] == 0.1


def test_one_seed_cut_in_different_places_gives_the_longer_run(tmp_path):
    short, long = fill(tmp_path / "a", steps(0, 500, 70)), fill(tmp_path / "b", steps(0, 1000, 300))

    assert merge_folders([short, long], tmp_path / "out") == MergeReport(added=1000, repeated=500)
    assert totals(tmp_path / "out") == {"a": (1000, 100)}


def test_a_range_that_overlaps_in_part_is_left_out_and_reported(tmp_path):
    out, other = fill(tmp_path / "a", [entry(0, 500)]), fill(tmp_path / "b", steps(0, 900, 300))

    assert merge_folders([other], out) == MergeReport(added=300, repeated=300, overlapping=300)
    assert totals(out) == {"a": (800, 80)}


def test_imported_counts_are_added_once_and_never_to_sampled_ones(tmp_path):
    fill(tmp_path, [entry(0, 100)])
    rows = [
        ImportedCounts(point_id, Label("other", {"d": 3}), key, Counts(10, 0, 1), 2.0)
        for point_id, key in [("x", "first"), ("x", "second"), ("a", "export of a")]
    ]

    assert import_counts(tmp_path, rows) == MergeReport(added=20, overlapping=10)
    assert import_counts(tmp_path, rows) == MergeReport(repeated=20, overlapping=10)
    assert totals(tmp_path) == {"a": (100, 10), "x": (20, 2)}
