import sys

import pytest
import stim

from decoding.decoders import Broken
from qecsweep import CircuitError, InputError
from qecsweep.config.sweep import load_sweep
from qecsweep.points.postselect import postselected_detectors
from qecsweep.points.settings import checked_settings
from qecsweep_kernels.circuit.parser import parse_circuit

OBSERVE = "M 0\nOBSERVABLE_INCLUDE(0) rec[-1]\n"
CHECKED = "X_ERROR({p}) 0\nM 1\nOBSERVABLE_INCLUDE(1) rec[-1]\n" + OBSERVE + "DETECTOR rec[-1]\n"
DETECTORS = parse_circuit(
    "M 0\nDETECTOR(0, 1) rec[-1]\nSHIFT_COORDS(0, 5)\nDETECTOR(0, 1, 0, 0, -9) rec[-1]\nDISCARD\nDETECTOR"
)


def ids(sweep):
    return [point.point_id for point in sweep]


def test_placeholders_keep_full_precision_and_leave_comments_and_tags(sweep_of):
    p = 0.0012345678901234
    template = 'REPEAT {n} { X_ERROR({2 * p}) 0 # {q}\nI[R_Z(theta={p}*pi)] 0\n}\nTICK[{"a"}]\n' + OBSERVE
    filled = f'REPEAT 3 {{\nX_ERROR({2 * p}) 0\nR_Z({p}) 0\n}}\nTICK[{{"a"}}]\n' + OBSERVE
    assert sweep_of(template, grid={"p": p, "n": 3})[0].task.circuit == parse_circuit(filled)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("X_ERROR({P}) 0", "Did you mean 'p'"),
        ("X_ERROR({p +}) 0", "not an expression"),
        ("FOO({p}) 0", "FOO"),
    ],
)
def test_a_bad_circuit_gives_its_name_and_line(sweep_of, line, message):
    with pytest.raises(CircuitError, match=f"c p=0.1: line 3: .*{message}") as caught:
        sweep_of(f"H 0\n\n{line}\n" + OBSERVE)
    assert caught.value.line == 3


def test_rescaling_gives_the_circuit_written_at_that_p(sweep_of):
    written = "DEPOLARIZE1({p}) 0\nM({p}) 0\nOBSERVABLE_INCLUDE(0) rec[-1]"
    grid = {"p": [0.0005, 0.001, 0.003]}
    rescaled = ids(sweep_of(written.replace("{p}", "0.001"), grid=grid, noise={"rescale_from": 0.001}))
    assert rescaled == ids(sweep_of(written, grid=grid))
    with pytest.raises(InputError, match="twice"):
        sweep_of(written, noise={"rescale_from": 0.001})


def test_a_circuit_without_an_observable_is_refused(sweep_of):
    with pytest.raises(InputError, match="no observable"):
        sweep_of("X_ERROR({p}) 0\nM 0\nDETECTOR rec[-1]")


def test_identity_ignores_spelling_names_and_budgets(sweep_of, tmp_path):
    plain = ids(sweep_of(CHECKED, grid={"p": [1, 0.5]}, postselect="all"))
    (tmp_path / "other.stim").write_bytes(
        ("# é\n" + CHECKED.replace("M ", "mz\t")).replace("\n", "\r\n").encode("utf-8-sig")
    )
    config = {"stop": {"max_errors": 3}, "grid": {"p": [1.0, 5e-1]}, "postselect": 0, "observables": [1, 0]}
    assert ids(load_sweep({**config, "seed": 5, "circuits": "other.stim"})) == plain


def test_identity_holds_all_that_decides_counts(sweep_of):
    changes = [
        *({}, {"postselect": "all"}, {"observables": 1}, {"reference": "raw"}, {"reference": "001"}),
        *(
            {"precision": "single"},
            {"decoder": ["pymatching", "vacuous"]},
            {"decoder": "pymatching", "gaps": True},
        ),
    ]
    found = [point_id for keys in changes for point_id in ids(sweep_of(CHECKED, **keys))]
    assert len(set(found)) == len(found) == 18


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("none", (2,)),
        ("all", (0, 1, 2, 3)),
        ([3, 0, 3], (0, 2, 3)),
        ("index % 2 == 1", (1, 2, 3)),
        ("len(coords) > 4 and coords[4] == -9 and coords[1] == 6", (1, 2)),
    ],
)
def test_postselection_rules(rule, expected):
    assert postselected_detectors(rule, DETECTORS) == expected


@pytest.mark.parametrize("rule", ["al", "True", [4], [-1], [True, False], [0.5], "coords[4] == -9", "index"])
def test_a_bad_postselection_rule_is_refused(rule):
    with pytest.raises(InputError, match="postselect"):
        postselected_detectors(checked_settings(postselect=rule).postselect, DETECTORS)


def test_random_outputs_are_warned_of_by_name(sweep_of):
    with pytest.warns(UserWarning, match="Random even without noise: detector 0, observable 0\\."):
        sweep_of("H 0\n" + CHECKED, postselect="all")


def test_a_reference_that_changes_across_the_grid_is_warned_of(sweep_of):
    with pytest.warns(UserWarning, match="changes across the grid: observable 0"):
        sweep_of("R_X({theta}) 0\n" + OBSERVE, grid={"theta": [0.1, 0.9]})


def test_a_slow_generator_runs_once_per_structure(sweep_of):
    calls = []

    def chain(d):
        calls.append(d)
        return "X_ERROR({p}) 0\n" * d + OBSERVE

    sweep = sweep_of(generator=chain, grid={"p": [n / 100 for n in range(10)], "d": [1, 2]})
    assert len(set(ids(sweep))) == 20
    assert calls == [1, 2]


def test_a_generator_file_may_return_a_stim_circuit_at_full_precision(sweep_of, tmp_path):
    (tmp_path / "gen.py").write_text(
        "import stim\n\ndef make(p, b='X'):\n    assert p < 0.5, 'too noisy'\n"
        f"    return stim.Circuit(f'{{b}}_ERROR({{p}}) 0') + stim.Circuit({OBSERVE!r})\n"
    )
    point = sweep_of(generator="gen.py:make", grid={"p": 0.0012345678901234})[0]
    assert (point.label.circuit, point.task.circuit[0].args) == ("gen.py:make", (0.0012345678901234,))
    with pytest.raises(
        InputError, match=r"p=0\.6: The generator raised AssertionError at .*gen\.py:4: too noisy"
    ):
        sweep_of(generator="gen.py:make", grid={"p": [0.1, 0.6]})
    with pytest.raises(InputError, match="Did you mean 'make'"):
        sweep_of(generator="gen.py:mkae")


def test_a_decoder_model_takes_placeholders_and_the_configs_noise(sweep_of, tmp_path):
    circuit = "X_ERROR(0.001) 0\nT 0\nM 0\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]"
    (tmp_path / "proxy.stim").write_text(circuit.replace("T 0\n", ""))
    (tmp_path / "model.dem").write_text("error({p}) D0 L0")
    keys = {"decoder": "pymatching", "noise": {"rescale_from": 0.001}}
    assert sweep_of(circuit, decoder_model="proxy.stim", **keys)[1].decoder.model[0].args == (0.2,)
    model = sweep_of(circuit, decoder_model="model.dem", **keys)[1].decoder.model
    assert stim.DetectorErrorModel(model) == stim.DetectorErrorModel("error(0.2) D0 L0")


@pytest.mark.parametrize(
    ("circuit", "decoder", "message"),
    [
        (CHECKED, Broken(), "c p=0.1 Broken: .*no colours"),
        ("H 0\nT 0\nX_ERROR({p}) 0\n" + OBSERVE, "pymatching", "decoder_model"),
        ("X_ERROR({p}) 0\n" + OBSERVE + "DETECTOR rec[-1]\n" * 3, "pymatching", "c p=0.1 pymatching"),
    ],
)
def test_a_decoder_that_cannot_work_is_refused_before_sampling(sweep_of, circuit, decoder, message):
    with pytest.raises(InputError, match=message):
        sweep_of(circuit, decoder=decoder)


def test_listed_generators_give_the_points_of_each(sweep_of):
    def ids(generator):
        return [point.point_id for point in sweep_of(generator=generator, grid={"d": [3, 5], "p": [0.01]})]

    x, z = (f"surface_code:rotated_memory_{basis}" for basis in "xz")
    assert ids([x, z]) == ids(x) + ids(z)
    with pytest.raises(InputError, match=f"generator: 2 are named '{x}'"):
        ids([x, z, x])


def test_a_generator_that_exits_is_no_success(sweep_of):
    with pytest.raises(InputError, match="raised SystemExit"):
        sweep_of(generator=lambda p: sys.exit())


def test_a_long_range_of_detectors_is_taken_whole(sweep_of):
    circuit = "REPEAT 100001 {\nDETECTOR\n}\nX_ERROR(0.5) 0\n" + OBSERVE + "DETECTOR rec[-1]"
    assert sweep_of(circuit, grid={}, postselect=range(100_002))[0].task.postselect == tuple(range(100_002))
    with pytest.raises(InputError, match=r"postselect: .* limit"):
        sweep_of(circuit, grid={}, postselect=range(10**30))
