"""The folders of every release open whole, merge, plot and resume, whatever columns the ledger has gained."""

import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import qecsweep
from harness import in_process
from qecsweep.analysis.families import families
from qecsweep.store import ledger
from qecsweep.store.merging import merge_folders

RESULTS = ["method", "shots", "discards", "errors", "discard_rate", "error_rate", "error_rate_high"]


@pytest.fixture(params=["4f3e1bc", "4662b8b"])
def old(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(request.param), tmp_path / request.param)


def config_of(folder):
    return tomllib.loads(Path(__file__).with_name(f"{folder.name}.toml").read_text(encoding="utf-8"))


def assert_same(left, right):
    left, right = (table.set_index("point_id").sort_index()[RESULTS] for table in (left, right))
    pd.testing.assert_frame_equal(left, right, check_dtype=False, rtol=1e-9, atol=0)


def stored_summary(folder):
    return pd.read_parquet(folder / "summary.parquet").astype({"discards": "Int64", "errors": "Int64"})


def test_it_opens_whole_and_plots(old):
    assert_same(qecsweep.load(old), stored_summary(old))
    assert qecsweep.plot(old, where="in_config or not in_config").axes


def test_a_decoded_point_keeps_its_old_row_and_the_run_says_why_once_for_each_decoder(old):
    before, config = stored_summary(old), config_of(old)

    with pytest.warns(UserWarning, match="starts a new row") as said:
        after = in_process.run(config, old)

    decoders = [name for name in config["decoder"] if name != "none"]
    assert [str(found.message).split(", as ")[1].split()[0] for found in said] == decoders
    assert_same(after[after.point_id.isin(before.point_id)], before)
    new = after[~after.point_id.isin(before.point_id)]
    assert sorted(new.decoder) == sorted(2 * decoders)
    assert new.decoder_revision.notna().all()
    assert after.decoder_revision.notna().sum() == len(new)


@pytest.mark.parametrize("old", ["4f3e1bc"], indirect=True)
@pytest.mark.parametrize("method", ["direct", "stratified"])
def test_an_undecoded_point_resumes_to_the_counts_of_a_fresh_run(old, method, tmp_path):
    config = config_of(old) | {"decoder": "none", "method": method, "stop": {"max_shots": 9000}}

    resumed = in_process.run(config, old)

    assert_same(resumed[resumed.in_config], in_process.run(config, tmp_path / "new"))
    assert pd.read_parquet(old / "shards").shots.sum() == 2 * 9000 + 6 * 5000


@pytest.mark.parametrize("into_old", [True, False])
def test_it_merges_with_a_ledger_that_has_gained_a_column(old, tmp_path, monkeypatch, into_old):
    monkeypatch.setattr(ledger, "SCHEMA", ledger.SCHEMA.append(pa.field("later", pa.list_(pa.float64()))))
    new = in_process.run(config_of(old) | {"seed": 6}, tmp_path / "new")
    expected = pd.concat([stored_summary(old), new]).groupby("point_id").shots.sum()
    out, source = (old, tmp_path / "new") if into_old else (tmp_path / "new", old)

    merge_folders([source], out)

    assert qecsweep.load(out).set_index("point_id").shots.to_dict() == expected.to_dict()
    assert pd.read_parquet(out / "shards").shots.sum() == expected.sum()


@pytest.mark.parametrize("old", ["4662b8b"], indirect=True)
@pytest.mark.filterwarnings("ignore:.*starts a new row")
def test_two_revisions_of_a_decoder_are_two_curves(old):
    table = in_process.run(config_of(old) | {"decoder": "matching"}, old).query("method == 'direct'")
    assert {str(family) for family in families(table, "p", None)} == {
        "matching revision 2",
        "matching of 0.1",
        "relay",
    }
