import pytest

from qecsweep import InputError
from qecsweep.config.sweep import load_sweep, read_sweep
from qecsweep.inputs.file_names import parameters_in_name

PAIR = """X_ERROR({p}) 0 1
M 0 1
DETECTOR rec[-1]
OBSERVABLE_INCLUDE(0) rec[-1]
OBSERVABLE_INCLUDE(1) rec[-2]
"""
STOP = {"max_shots": 1}


def points_of(tmp_path, name="c.stim", circuit=PAIR, overrides=(), **keys):
    (tmp_path / name).write_text(circuit)
    config = {"circuits": tmp_path / name, "grid": {"p": 0.1}, "stop": STOP, **keys}
    return list(read_sweep(config, overrides))


def test_options_take_grid_values_and_are_part_of_the_identity(tmp_path):
    table = {"name": "bposd", "osd_order": "{2 * k}", "max_iter": 1e3}
    points = points_of(tmp_path, decoder=table, grid={"p": 0.1, "k": [0, 3]})

    assert [(point.decoder.stage.osd_order, point.decoder.stage.max_iter) for point in points] == [
        (0, 1000),
        (6, 1000),
    ]
    assert {point.label.decoder for point in points} == {"bposd(max_iter=1000.0,osd_order={2*k})"}
    assert points[0].point_id != points[1].point_id


def test_a_parameter_may_serve_a_decoder_alone(sweep_of):
    decoders = ["none", {"name": "matching", "gaps": "{soft}"}]
    assert len(sweep_of(PAIR, decoder=decoders, grid={"p": 0.1, "soft": [False, True]})) == 4


def test_spellings_of_the_same_options_are_one_point(tmp_path):
    (plain,), (default,) = (
        points_of(tmp_path, decoder=d) for d in ("matching", {"name": "matching", "gaps": False})
    )
    with_gaps = [
        *points_of(tmp_path, decoder="matching", gaps=True),
        *points_of(tmp_path, decoder={"name": "matching", "gaps": True}),
        *points_of(tmp_path, decoder="matching", overrides=["decoder.gaps=true"]),
        *points_of(tmp_path, overrides=['decoder={name="matching", gaps=true}']),
    ]

    assert plain.point_id == default.point_id
    assert len({point.point_id for point in with_gaps} - {plain.point_id}) == 1
    assert all(point.decoder.gaps for point in with_gaps)


def test_gaps_go_to_the_decoders_that_have_them(tmp_path):
    points = points_of(tmp_path, decoder=["none", "vacuous", "pymatching"], gaps=True)
    assert [(point.label.decoder, point.decoder.gaps) for point in points] == [
        ("none", False),
        ("vacuous", False),
        ("pymatching", True),
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"decoder": {"name": "bposd", "osd_ordr": 1}}, "Did you mean 'osd_order'"),
        ({"decoder": {"name": "bposd", "osd_order": -1}}, "osd_order is -1"),
        ({"decoder": {"name": "bposd", "osd_order": "{p}"}}, "p=0.1.*osd_order is 0.1"),
        ({"decoder": {"name": "bposd", "osd_order": "{k}"}}, "'k', which is not a parameter"),
        ({"decoder": {"gaps": True}}, "Give a name"),
        ({"decoder": {"name": "matching", "gaps": True}, "method": "stratified"}, "no histogram"),
        ({"postselect_observables": 2}, "postselect_observables: There is no observable 2"),
        ({"postselect_observables": [0], "observables": [0]}, "no kept shot can fail"),
        ({"derive": {f"a{i}": f"a{i + 1}" for i in range(20_000)}}, "20,000 names, and the limit is 256"),
        ({"overrides": ["a." * 100_000 + "b=1"]}, "more dotted parts"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        points_of(tmp_path, **keys)


@pytest.mark.parametrize("part", ["a.", "'a' . ", '"\\"a".'])
def test_a_key_of_too_many_parts_is_refused_unparsed(tmp_path, part):
    (tmp_path / "c.toml").write_text(f"seed = 1\n{part * 100_000}b = 1")
    with pytest.raises(InputError, match="line 2: A key has more dotted parts than the limit of 64"):
        load_sweep(tmp_path / "c.toml")


def test_the_longest_chain_of_derived_names_works(tmp_path):
    chain = {f"a{i}": f"a{i + 1} + 1" for i in range(254)} | {"a254": "k", "p": "a0 / 1000"}
    (point,) = points_of(tmp_path, derive=chain, grid={"k": 6})
    assert point.label.parameters["p"] == 0.26


def test_post_selected_observables_are_part_of_the_identity_and_not_scored(tmp_path):
    (plain,), (point,) = points_of(tmp_path), points_of(tmp_path, postselect_observables=1)
    assert (point.decoder.postselect_observables, point.scored_observables) == ((1,), 1)
    assert point.point_id != plain.point_id


def test_every_file_is_searched_for_ignored_noise(tmp_path, monkeypatch):
    monkeypatch.setattr("qecsweep.config.preflight.COMPILE_SECONDS", 0)
    (tmp_path / "a.stim").write_text(PAIR)
    (tmp_path / "b.stim").write_text("I[LOSS] 0\n" + PAIR)
    with pytest.warns(UserWarning, match=r"b p=0.1: line 1: the tag of I\[LOSS\]"):
        load_sweep({"circuits": tmp_path / "*.stim", "grid": {"p": 0.1}, "stop": STOP})


@pytest.mark.parametrize(
    ("stem", "parameters"),
    [
        ("nkd=[[72,12,6]],q=144", {"nkd": "[[72,12,6]]", "q": 144}),
        ("A=x^3+y,shape=(1,k=2),d=3", {"A": "x^3+y", "shape": "(1,k=2)", "d": 3}),
        ("a=(,d=3", {"a": "(", "d": 3}),
        ("a=b=c", {}),
    ],
)
def test_commas_in_brackets_belong_to_the_value(stem, parameters):
    assert parameters_in_name(stem) == parameters


def test_a_files_name_may_use_the_names_of_columns(tmp_path):
    stem = "circuit=bicycle,error_rate=0.001,noise_model=uniform,budget_kind=a,nkd=[[72,12,6]]"
    (point,) = points_of(tmp_path, f"{stem}.stim")

    assert point.label.parameters == {
        "file_circuit": "bicycle",
        "file_error_rate": 0.001,
        "file_noise_model": "uniform",
        "file_budget_kind": "a",
        "nkd": "[[72,12,6]]",
        "p": 0.1,
    }
    assert str(point.label) == f"{stem} p=0.1"


def test_the_p_in_a_name_is_the_strength_that_is_rescaled_from(tmp_path):
    circuit = PAIR.replace("{p}", "0.001")
    (point,) = points_of(tmp_path, "p=0.001.stim", circuit, noise={"rescale_from": 0.001})

    assert (point.label.parameters, point.task.circuit[0].args) == ({"file_p": 0.001, "p": 0.1}, (0.1,))
    with pytest.raises(InputError, match=r"p=0.003 in its name, but rescale_from is 0.001"):
        points_of(tmp_path, "p=0.003.stim", circuit, noise={"rescale_from": 0.001})
