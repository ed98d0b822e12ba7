import itertools

import numpy as np
import pytest

from qecsweep import CircuitError, InputError
from qecsweep.config.recipe import Recipe
from qecsweep.config.sweep import load_sweep
from qecsweep.inputs.expression import Expression

OBSERVE = "M 0\nOBSERVABLE_INCLUDE(0) rec[-1]\n"
SURFACE = "surface_code:rotated_memory_z"


def values(sweep, name):
    return [label.parameters[name] for label in sweep.labels]


def test_ranges_hit_round_values(sweep_of):
    sweep = sweep_of(grid={"p": {"start": 0.001, "stop": 0.1, "num": 5, "log": True}})
    assert values(sweep, "p")[::2] == [0.001, 0.01, 0.1]
    sweep = sweep_of(generator=SURFACE, grid={"d": {"start": 3, "stop": 5, "num": 2}, "p": 0.01})
    assert repr(values(sweep, "d")) == "[3, 5]"


def test_derive_and_skip_shape_the_grid_and_p_varies_fastest(sweep_of):
    sweep = sweep_of(
        generator=SURFACE,
        grid={"p": [0, 0.01], "d": [3, 5]},
        derive={"rounds": "2 * half", "half": "d - 2"},
        skip="d in [5, 7] and p == 0",
    )
    assert list(zip(*(values(sweep, name) for name in ("d", "p", "rounds")), strict=True)) == [
        (3, 0.0, 2),
        (3, 0.01, 2),
        (5, 0.01, 6),
    ]
    assert {type(p) for p in values(sweep, "p")} == {float}


def test_file_names_bring_parameters_from_any_folder(tmp_path):
    folder = tmp_path / "my runs [v2], é"
    folder.mkdir()
    for name in ("d=11,b=X,p=0.5", "d=3,b=nan,p=1e-3", "plain [1]"):
        (folder / f"{name}.stim").write_text("X_ERROR(0.1) 0\n" + OBSERVE)
    (folder / "a.toml").write_text('circuits = ["d=*.stim", "plain [1].stim", "d=3*"]\nstop.max_shots = 1')
    sweep = load_sweep(folder / "a.toml")
    assert [label.parameters for label in sweep.labels] == [
        {"d": 3, "b": "nan", "p": 0.001},
        {"d": 11, "b": "X", "p": 0.5},
        {},
    ]
    assert (sweep.name, sweep.labels[2].circuit) == ("a", "plain [1]")


@pytest.mark.parametrize(
    ("circuit", "keys", "message"),
    [
        (OBSERVE, {}, "'p' changes nothing. Write {p}"),
        (OBSERVE, {"grid": {"p": 0.1}}, "'p' changes nothing"),
        ("# {p}\n" + OBSERVE, {}, "'p' changes nothing"),
        (OBSERVE, {"noise": {"rescale_from": 0.001}}, "p changes nothing: the circuit has no noise"),
        ("X_ERROR({0 * p}) 0\n" + OBSERVE, {}, "'p' changes nothing: its values give the same"),
        ("", {"generator": lambda p: OBSERVE}, "'p' changes nothing"),
        ("", {"generator": SURFACE, "grid": {"d": 3, "p": 0.1}, "derive": {"round": "d"}}, "mean 'rounds'"),
    ],
)
def test_a_parameter_that_changes_nothing_is_refused(sweep_of, circuit, keys, message):
    with pytest.raises(InputError) as caught:
        sweep_of(circuit, **keys)
    assert message in str(caught.value)


def test_a_parameter_may_change_nothing_at_some_points(sweep_of):
    sweep = sweep_of("H 0\n" * 2 + OBSERVE, grid={"p": [0, 0.1], "bias": [1, 10]}, noise={"model": "biased"})
    assert len({point.point_id for point in sweep}) == 3


def test_a_large_grid_builds_few_points_and_still_finds_its_bad_corner(sweep_of, monkeypatch):
    built = []
    build = Recipe.point
    monkeypatch.setattr(Recipe, "point", lambda self, label: built.append(label) or build(self, label))
    grid = {"a": {"start": 0, "stop": 1, "num": 100}, "b": {"start": 0.001, "stop": 0, "num": 100}}
    assert len(sweep_of("X_ERROR({a / 2 + b}) 0\n" + OBSERVE, grid=grid)) == 10_000
    assert len(built) < 40
    with pytest.raises(CircuitError, match=r"c a=1 b=0\.001: line 2") as caught:
        sweep_of("\nX_ERROR({a * b * 1001}) 0\n" + OBSERVE, grid=grid)
    assert caught.value.line == 2


@pytest.mark.parametrize(
    "grid",
    [
        {name: {"start": 0, "stop": 1, "num": 1000} for name in "abc"},
        {"p": {"start": 0, "stop": 1, "num": 1e9}},
        {"p": range(10**12)},
        {"p": np.broadcast_to(0.1, 10**9)},
        {"p": itertools.count()},
    ],
)
def test_a_billion_points_are_refused(sweep_of, grid):
    with pytest.raises(InputError, match=r"100,?000"):
        sweep_of(grid=grid)


def test_long_ranges_are_refused_before_they_are_written_out(sweep_of, monkeypatch):
    monkeypatch.delattr("numpy.linspace")
    with pytest.raises(InputError, match="grid: 100,000 a0 x 100,000 a1 is more than"):
        sweep_of(grid={f"a{index}": {"start": 0, "stop": 1, "num": "1e5"} for index in range(200)})


@pytest.mark.parametrize(
    "text",
    [
        *("9**9**9", "2**4000000", "1e999", "(-1)**0.5", "1/0", "'a' * 10**9", "'%9999999999d' % 1", "[1]"),
        *(
            "1 << 99",
            "p.real",
            "'a'.center(99)",
            "f'{p:99}'",
            "p is p",
            "(lambda: 1)()",
            "3 * '5'",
            "__import__('os')",
            "[p for p in [1]]",
            "p = 1",
            "",
            "1 + " * 200 + "1",
            "-" * 499 + "p" * 2,
        ),
    ],
)
def test_an_expression_is_bounded_arithmetic(text):
    with pytest.raises(InputError):
        Expression(text)({"p": 1})


def test_an_unknown_function_gets_a_hint():
    with pytest.raises(InputError, match="Did you mean 'sqrt'"):
        Expression("sqr(p)")({"p": 1})


def test_expressions_compute():
    assert Expression("3 * d // 2 + max(d, 1) ** 2")({"d": 5}) == 32
    assert Expression("sin(pi / 2) if b == 'X' else 0")({"b": "X"}) == 1


def test_folders_that_share_a_file_name_name_all_their_files_by_path(sweep_of, tmp_path):
    names = ["a/d=3.stim", "a/d=5.stim", "b/d=3.stim", "c/d=7.stim"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("X_ERROR({p}) 0\n" + OBSERVE)
    sweep = sweep_of(circuits="*/*.stim", grid={"p": 0.1})
    assert [label.circuit for label in sweep.labels] == [*names[:3], "d=7"]


def test_a_name_is_read_as_it_is_spelled():
    micro, mu = "\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}"
    assert Expression(f"{micro} - {mu}")({micro: 5, mu: 2}) == 3
