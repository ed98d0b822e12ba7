import re
import tomllib

import numpy as np
import pytest

from qecsweep import InputError
from qecsweep.config.reader import read_config
from qecsweep.config.sweep import load_sweep, read_sweep
from qecsweep.scheduling.stop import StopRule

CLEAN = """\
# naïve comment
circuits = ["c.stim"]
seed = 7

[grid]
p = [0.001, 0.002]

[stop]
max_shots = 1000000
"""


def described(sweep):
    return sweep.seed, sweep.stop, sweep.labels, [point.point_id for point in sweep]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(" = ", "\t=\t").replace("\n", "\n\n").encode(),
        CLEAN.replace("1000000", "1e6").encode(),
        CLEAN.replace("1000000", "1_000_000").encode(),
        CLEAN.replace("1000000", '"1e6"').encode(),
        CLEAN.replace('["c.stim"]', '"c.stim"').replace("0.001", "1e-3").rstrip().encode(),
    ],
)
def test_a_config_as_people_save_it_is_the_clean_one(sweep_of, tmp_path, saved):
    clean = sweep_of(seed=7, grid={"p": [0.001, 0.002]}, stop={"max_shots": 10**6})
    (tmp_path / "saved.toml").write_bytes(saved)
    assert described(load_sweep("saved.toml")) == described(clean)


def test_a_utf16_config_is_refused_by_its_cause(tmp_path):
    (tmp_path / "a.toml").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(InputError, match=r"Not valid TOML in UTF-8: .*line 1"):
        load_sweep(tmp_path / "a.toml")


@pytest.mark.parametrize("name", ["a.stim", "a.dem"])
@pytest.mark.parametrize(
    "damage", [lambda text: text.encode("utf-16"), lambda text: (text + "\0" * 9 + text).encode()]
)
def test_a_file_with_nuls_is_refused_and_not_read_in_part(sweep_of, tmp_path, name, damage):
    text = "error(0.1) L0\n" if name == "a.dem" else "M(0.1) 0\nOBSERVABLE_INCLUDE(0) rec[-1]\n"
    (tmp_path / name).write_bytes(damage(text))
    with pytest.raises(InputError, match=r"line [123]: "):
        sweep_of(circuits=name, grid={})


def test_numpy_values_become_plain_ones(sweep_of):
    sweep = sweep_of(
        seed=np.uint64(2**64 - 1),
        grid={"p": np.array([0.001, 0.002], np.float32)},
        observables=np.int64(0),
        stop={"max_shots": np.float64(1e12), "max_errors": np.int32(5), "max_kept": None},
    )
    assert (sweep.seed, sweep.stop) == (2**64 - 1, StopRule(max_shots=10**12, max_errors=5))
    assert type(sweep.stop.max_shots) is int
    assert [repr(label.parameters["p"]) for label in sweep.labels] == ["0.001", "0.002"]


@pytest.mark.parametrize(
    "stop", [{"max_errors": 5, "max_seconds": 2}, {"relative_error": 0.1}, {"max_kept": 9}]
)
def test_any_stop_rule_is_enough(sweep_of, stop):
    assert sweep_of(stop=stop).stop == StopRule(**stop)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"postselct": "all"}, "no key 'postselct'. Did you mean 'postselect'?"),
        ({"stop": {"max_shot": 1}}, "Did you mean 'stop.max_shots'?"),
        ({"max_errors": 1}, "Did you mean 'stop.max_errors'?"),
        ({"stop": {"max_shots": 1, "seed": 1}}, "Put 'seed' above the first [table]"),
        ({"grid": {"p": 0.1, "decoder": "pymatching"}}, "Put it above the first [table]"),
        ({"stop": {}}, "at least one of max_shots"),
        ({"stop": 5}, "write [stop]"),
        ({"stop": {"max_shots": 1.5}}, "stop.max_shots: 1.5 is not a whole number"),
        ({"stop": {"max_shots": True}}, "stop.max_shots: True is not"),
        ({"stop": {"max_shots": 1e19}}, "stop.max_shots: 1e+19 is not"),
        ({"seed": -1}, "seed: -1 is not"),
        ({"method": "weighted"}, "no method 'weighted'. Choose from: direct, stratified"),
        ({"method": "stratified", "gaps": True}, "gaps: The stratified method gives no histogram"),
        ({"method": "stratified", "stop": {"max_kept": 5}}, "stop.max_kept: The stratified method"),
        ({"decoder": "pymathcing"}, "Did you mean 'pymatching'?"),
        ({"gaps": True}, "Gaps need a decoder"),
        ({"decoder_model": "c.stim"}, "No decoder reads it"),
        ({"noise": {"model": "si100"}}, "Did you mean 'si1000'?"),
        ({"noise": {"model": "si1000", "rescale_from": 1}}, "not both"),
        ({"generator": "surface_code:rotated_memory"}, "Did you mean 'surface_code:rotated_memory_"),
        ({"generator": "distillation:15_to_1", "circuits": "c.stim"}, "not both"),
        ({"circuits": "d*.stim"}, "No file matches 'd*.stim'"),
        ({"grid": {"p": []}}, "grid.p: The list is empty"),
        ({"grid": {"p": float("nan")}}, "grid.p: nan is not a finite number"),
        ({"grid": {"p": "0.1"}}, "without quotes"),
        ({"grid": {"p": {"start": 0, "stop": 1, "num": 3, "log": True}}}, "0 is not above 0"),
        ({"grid": {"p": {"start": 0, "stop": 1, "nums": 3}}}, "Did you mean 'num'?"),
        ({"grid": {"p": 0.1, "shots": 5}}, "'shots' has the name of a column"),
        ({"observables": [1]}, "no observable 1"),
        ({"reference": [0, 1]}, "2 bits for 0 detectors and 1 observables"),
        ({"skip": "p > 0"}, "none is left"),
    ],
)
def test_a_bad_key_is_named_with_the_way_out(sweep_of, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        sweep_of(**keys)


def test_bad_toml_gives_its_file_and_line(tmp_path):
    (tmp_path / "a.toml").write_text(CLEAN.replace("seed = 7", "seed = = 7"), encoding="utf-8")
    with pytest.raises(InputError, match=r"a\.toml.*line 3"):
        load_sweep(tmp_path / "a.toml")


def test_set_overrides_keys_with_or_without_quotes():
    overrides = [
        "stop.max_shots=1e9",
        "grid.p=0.1,0.2",
        "postselect=index < 3",
        'decoder=["none"]',
        "noise.model=si1000",
    ]
    config = read_config(tomllib.loads(CLEAN), overrides)
    assert (config.stop.max_shots, config.grid) == (10**9, {"p": [0.1, 0.2]})
    assert (config.postselect, config.decoder, config.noise[0].model) == ("index < 3", ["none"], "si1000")


@pytest.mark.parametrize("override", ["seed", "=1", "stop.max_shots.x=1", "stop.max_shots=many"])
def test_a_bad_override_is_refused(override):
    with pytest.raises(InputError, match=r"--set|stop\.max_shots"):
        read_sweep(None, [override])


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("decoder=matching,pymatching", ["matching", "pymatching"]),
        ("decoder=[matching]", ["matching"]),
        ("grid.b=X, Z", ["X", "Z"]),
        ("grid.b='X,Z'", ["X,Z"]),
        ("grid.b=.001,2.", [0.001, 2.0]),
        ("grid.b=.5", [0.5]),
        ("circuits=d=5,b=X.stim", ["d=5,b=X.stim"]),
    ],
)
def test_set_takes_lists_as_a_shell_leaves_them(override, value):
    config = read_config({"circuits": "c.stim", "stop": {"max_shots": 1}}, [override])
    assert {**dict(config), "grid.b": config.grid.get("b")}[override.partition("=")[0]] == value


@pytest.mark.parametrize(("override", "hint"), [("p=0.1", "mean 'grid.p'"), ("gaps=True", "true or false")])
def test_a_near_miss_of_set_is_put_right(override, hint):
    with pytest.raises(InputError, match=hint):
        read_sweep(None, [override])
