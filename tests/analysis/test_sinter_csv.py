import csv
import io

import pytest
import sinter

import qecsweep
from harness import in_process
from qecsweep.analysis.observables import chosen_rates, observable_rates
from qecsweep.analysis.selection import RateUnit
from qecsweep.analysis.sinter_export import sinter_csv
from qecsweep.analysis.sinter_import import read_sinter_files
from qecsweep.store.merging import import_counts, merge_folders

CLEAN = """\
     shots,    errors,  discards, seconds,decoder,strong_id,json_metadata,custom_counts
   1000000,        12,      2500,    1.50,pymatching,aa,"{""b"":""é"",""d"":3,""p"":0.001}",
   1000000,        12,      2500,    1.50,pymatching,aa,"{""b"":""é"",""d"":3,""p"":0.001}",
1134463380480,7,0,2000.5,pymatching,bb,"{""d"":5,""p"":0.001,""x"":[1]}","{""C3"":9,""E3"":7}"
"""


def resaved(text, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(
        [cell.strip() for cell in row] for row in csv.reader(io.StringIO(text))
    )
    return out.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.csv").write_bytes(text.encode())
        return read_sinter_files([tmp_path / "a.csv"])

    return read


def totals(stats):
    return {s.strong_id: (s.shots, s.errors, s.discards, s.decoder, s.custom_counts) for s in stats}


def test_rows_add_up_and_a_second_import_changes_nothing(read, tmp_path):
    import_counts(tmp_path / "out", read(CLEAN) + read(CLEAN))
    first = qecsweep.load(tmp_path / "out")
    assert first[["d", "shots", "errors", "discards"]].to_numpy().tolist() == [
        [3, 2_000_000, 24, 5000],
        [5, 1134463380480, 7, 0],
    ]
    assert import_counts(tmp_path / "out", read(CLEAN)).added == 0
    assert import_counts(tmp_path / "out", read(CLEAN + CLEAN.splitlines()[1])).added == 1_000_000


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip(),
        CLEAN.replace("   1000000", "1e6").replace(",\n", "\n"),
        CLEAN.replace("   1000000", '"1,000,000"').replace("2000.5", '"2,000.5"'),
        "My runs\n\n" + CLEAN.replace("\n", "\n,,,,,,,\n\n") + CLEAN.splitlines()[0],
        resaved(CLEAN, quoting=csv.QUOTE_ALL),
        resaved(CLEAN, delimiter="\t"),
        "sep=;\n" + resaved(CLEAN, delimiter=";").replace("1.50", "1,5").replace("2000.5", "2.000,5"),
    ],
)
def test_a_file_from_a_spreadsheet_is_the_clean_one(read, saved):
    assert read(saved) == read(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        *(
            ("1134463380480", rounded, "line 4: shots: A spreadsheet has rounded")
            for rounded in ("1.13446E+12", "1.13446e+12", "1.13446E12", "1.13446E+012", "1E+12")
        ),
        ("2500", "2.500", "line 2: discards: '2.500' has a decimal mark"),
        (" 12,", " -1,", "line 2: errors: '-1' is not a whole number"),
        ("2500", "999999", "line 2: 12 errors and 999999 discards"),
        (",bb,", ",aa,", "line 4: The strong_id 'aa' is both"),
        ("errors", "fails", "line 1: .*'errors'"),
    ],
)
def test_a_doubtful_cell_is_refused_by_line(read, old, new, message):
    with pytest.raises(qecsweep.InputError, match=message):
        read(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("1134463380480", huge) for huge in (str(10**20), "1e20", "1E+20", "1.5e+20", str(2**63))),
        ("1134463380480,7", f'"{10**20:,}",1.25e19'),
        (":9,", f":{10**20},"),
    ],
)
def test_a_row_too_large_to_store_is_named_and_the_others_are_read(read, old, new):
    with pytest.warns(UserWarning, match=r"a\.csv, line 4: Left out.*divide all its counts"):
        rows = read(CLEAN.replace(old, new))
    assert rows == read(CLEAN)[:2]


def with_metadata(*metadata):
    rows = [
        sinter.TaskStats(strong_id=str(n), decoder="m", json_metadata=value, shots=100, errors=n)
        for n, value in enumerate(metadata)
    ]
    return "\n".join([sinter.CSV_HEADER, *(row.to_csv_line() for row in rows)]) + "\n"


@pytest.mark.parametrize(
    ("metadata", "parameters"),
    [
        ({"code": {"d": 3, "nk": [72, 12]}}, {"code_d": 3, "code_nk_0": 72, "code_nk_1": 12}),
        ({"a": {"b": 1}, "a_b": 2, "c": {}, "e": None}, {"a_b_": 1, "a_b": 2, "c": "{}"}),
        ({"decoder": "bp", "shots": 5}, {"file_decoder": "bp", "file_shots": 5}),
        ({"error": {"rate": 0.1}, "file_error_rate": 1}, {"file_error_rate_": 0.1, "file_error_rate": 1}),
        ({"circuit": {"name": "c"}, "n": [0] * 9}, {"circuit_name": "c", "n": "[0,0,0,0,0,0,0,0,0]"}),
        ([3, 0.1], {"metadata_0": 3, "metadata_1": 0.1}),
    ],
)
def test_every_value_of_the_metadata_gets_a_column(read, metadata, parameters):
    assert read(with_metadata(metadata))[0].label.parameters == parameters


def test_a_last_line_torn_anywhere_is_named(read):
    whole = CLEAN + CLEAN.splitlines()[-1]
    for end in range(len(CLEAN) + 1, len(whole) - 1):
        with pytest.raises(qecsweep.InputError, match=r"a\.csv, line 5"):
            read(whole[:end])


def test_a_file_without_custom_counts_needs_no_last_line_break(read):
    plain = CLEAN[: CLEAN.index("1134463380480")]
    assert read(plain.rstrip()) == read(plain)
    with pytest.raises(qecsweep.InputError, match="line 3"):
        read(plain.rstrip() + '"')


def test_counts_too_large_to_add_are_refused_and_the_folder_still_opens(read, tmp_path):
    huge = CLEAN.replace("1134463380480", str(9 * 10**18))
    import_counts(tmp_path / "out", read(huge))
    assert import_counts(tmp_path / "out", read(huge)).added == 0

    with pytest.raises(qecsweep.InputError, match="'bb' add up"):
        import_counts(tmp_path / "out", read(huge.replace("2000.5", "1")))
    import_counts(tmp_path / "other", read(huge.replace("2000.5", "1")))
    with pytest.raises(qecsweep.InputError, match="'bb' add up"):
        merge_folders([tmp_path / "other"], tmp_path / "out")
    assert qecsweep.load(tmp_path / "out").shots.max() == 9 * 10**18
    assert merge_folders([tmp_path / "out"] * 2, tmp_path / "copy").added == 9 * 10**18 + 2_000_000


def test_sinter_reads_an_export_and_no_cell_is_a_formula(summary_of, read):
    gaps = {"C1": 2**60, "E1": 3}
    row = {"d": 3, "note": "=1+1", "decoder": "=cmd.py:f", "shots": 2**61 + 1, "errors": 3, "discards": 4}
    text = sinter_csv(
        summary_of([{**row, "custom_counts": {**gaps, "handed_to_pymatching": 1}}, {"shots": 5}])
    )
    first, second = sinter.read_stats_from_csv_files(io.StringIO(text))
    assert totals([first]) == {"id0": (2**61 + 1, 3, 4, "'=cmd.py:f", gaps)}
    assert repr(first.json_metadata) == repr({"circuit": "c", "d": 3, "note": "=1+1"})
    assert second.json_metadata == {"circuit": "c"}
    assert read(text)[0].label.decoder == "=cmd.py:f"


def test_the_published_cultivation_counts_survive_import_and_export(circuits_dir, tmp_path):
    published = circuits_dir / "cultivation_stats.csv"
    import_counts(tmp_path / "out", read_sinter_files([published]))
    exported = sinter.read_stats_from_csv_files(io.StringIO(sinter_csv(qecsweep.load(tmp_path / "out"))))
    expected = sinter.read_stats_from_csv_files(published)
    assert totals(exported) == totals(expected)
    assert [stats.json_metadata for stats in exported] == [stats.json_metadata for stats in expected]


def memories(d, p, device):
    """Four observables that fail apart in each of three rounds. The device changes nothing."""
    outputs = "".join(f"OBSERVABLE_INCLUDE({i}) rec[-{i + 1}]\n" for i in range(4))
    return f"REPEAT 3 {{\nX_ERROR({p / d}) 0 1 2 3\n}}\nM 0 1 2 3\n{outputs}"


@pytest.mark.parametrize("through_sinter", [False, True])
def test_an_export_imports_to_the_same_rates_in_every_unit(read, tmp_path, through_sinter):
    config = {"generator": memories, "grid": {"d": [1, 3], "p": [0.1], "device": [1, 2]}, "seed": 1}
    sampled = in_process.run(
        config | {"observables": [0, 1, 3], "stop": {"max_shots": 10**5}}, tmp_path / "run"
    )
    text = sinter_csv(sampled)
    if through_sinter:
        stats = sinter.read_stats_from_csv_files(io.StringIO(text))
        text = "\n".join([sinter.CSV_HEADER, *(row.to_csv_line() for row in stats), ""])
    import_counts(tmp_path / "copy", read(text))
    copy = qecsweep.load(tmp_path / "copy")

    def rates(table, unit):
        rows = chosen_rates(table, None, unit)
        return unit.convert(rows["error_rate"], rows).tolist()

    assert (len(sampled), sampled["point_id"].nunique()) == (4, 2)
    assert {*copy} == {*sampled}
    assert rates(copy, RateUnit(3)) == pytest.approx([1 - (1 - 0.1 / d) ** 3 for d in copy["d"]], rel=0.03)
    for unit in (RateUnit(3), RateUnit(3, 3), RateUnit(3, observable="each")):
        assert rates(copy, unit) == rates(sampled, unit)
    assert sinter_csv(copy) == text


def test_sinters_masks_give_the_number_of_observables(summary_of):
    masks = {"obs_mistake_mask=E_": 200, "obs_mistake_mask=_E": 160}
    unit, table = RateUnit(2), summary_of([{"shots": 1000, "errors": 360, "custom_counts": masks}])
    rows = chosen_rates(table, None, unit)
    each = (1 - (1 - 2 * 0.2) ** 0.5) / 2

    assert unit.convert(rows["error_rate"], rows) == pytest.approx(1 - (1 - each) ** 2)


def test_counts_by_observable_of_only_some_shots_give_no_rate(summary_of):
    counts = {"errors_of_L0": 5, "shots_by_observable": 100}
    table = summary_of([{"shots": shots, "errors": 9, "custom_counts": counts} for shots in (100, 200)])

    assert observable_rates(table)["error_rate"].tolist() == [0.05]


def test_two_exports_of_one_run_count_no_shot_twice(read, tmp_path):
    config = {"generator": memories, "grid": {"d": [1], "p": [0.1], "device": [1]}, "seed": 1}
    early, late = (
        read(sinter_csv(in_process.run(config | {"stop": {"max_shots": shots}}, tmp_path / "run")))
        for shots in (100, 300)
    )
    import_counts(tmp_path / "apart", early)

    assert import_counts(tmp_path / "together", early + late).added == 300
    assert str(import_counts(tmp_path / "apart", late)).endswith("Left out 300 that may overlap stored ones.")
    assert qecsweep.load(tmp_path / "apart")["shots"].item() == 100
