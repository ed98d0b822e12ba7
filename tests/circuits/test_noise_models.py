import math
import re

import pytest
import stim

from qecsweep import CircuitError, InputError
from qecsweep.codes.generators import STIM_TASKS
from qecsweep.config.sweep import read_sweep
from qecsweep.noise.add_noise import require_clean
from qecsweep.noise.layers import LAYERS
from qecsweep_kernels.circuit.model import unrolled
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.text import format_circuit


def parsed(text):
    return parse_circuit(text.replace(";", "\n"))


def noisy(text, model, **parameters):
    require_clean(parsed(text))
    return LAYERS[model].apply(parsed(text), parameters)


@pytest.mark.parametrize(
    ("clean", "expected"),
    [
        ("H 0; CZ 1 2", "H 0; DEPOLARIZE1(.01) 0; CZ 1 2; DEPOLARIZE2(.01) 1 2"),
        ("T 0; CCZ 1 2 3", "T 0; DEPOLARIZE1(.01) 0; CCZ 1 2 3; DEPOLARIZE3(.01) 1 2 3"),
        ("R 0; RX 1; RY 2", "R 0; X_ERROR(.01) 0; RX 1; Z_ERROR(.01) 1; RY 2; X_ERROR(.01) 2"),
        ("M !0; MXX 1 2", "M(.01) !0; DEPOLARIZE1(.01) 0; MXX(.01) 1 2; DEPOLARIZE2(.01) 1 2"),
        ("MRX 0", "MRX(.01) 0; Z_ERROR(.01) 0"),
        (
            "CX 0 1 1 2; TICK[noiseless]",
            "CX 0 1; DEPOLARIZE2(.01) 0 1; CX 1 2; DEPOLARIZE2(.01) 1 2; TICK[noiseless]",
        ),
        (
            "H 0; TICK; TICK; H 5",
            "H 0; DEPOLARIZE1(.01) 0; DEPOLARIZE1(.01) 5; TICK; DEPOLARIZE1(.01) 0 5; TICK;"
            "H 5; DEPOLARIZE1(.01) 5; DEPOLARIZE1(.01) 0",
        ),
        ("M 0; CX rec[-1] 1", "M(.01) 0; DEPOLARIZE1(.01) 0; CX rec[-1] 1; DEPOLARIZE1(.01) 1"),
        ("T[noiseless] 0; TICK; M[noiseless] 1", "T[noiseless] 0; TICK; M[noiseless] 1"),
        ("H 0; T[noiseless] 1", "H 0; DEPOLARIZE1(.01) 0; T[noiseless] 1"),
        ("H 0; TICK[noiseless]; I[noiseless] 1", "H 0; DEPOLARIZE1(.01) 0; TICK[noiseless]; I[noiseless] 1"),
    ],
)
def test_uniform_noise(clean, expected):
    assert noisy(clean, "uniform", p=0.01) == parsed(expected)


def with_pair_measurements(text):
    def respelled(line):
        letter = line[1]
        return f"M{letter * (1 + ('*' in line[0]))} " + re.sub(r"[XYZ*]+", " ", line[0][4:])

    return re.sub(r"MPP ([XYZ])[^;\n]*", respelled, text)


FLOQUET = "TICK; MPP X0*X1 X2*X3; TICK; MPP Y1*Y2 Y0*Y3; TICK; MPP Z0*Z2 Z1*Z3"


@pytest.mark.parametrize("model", ["uniform", "si1000"])
@pytest.mark.parametrize(
    "text",
    [
        "R 0 1" + "; TICK; MPP Z0*Z1" * 3,
        "R 0 1; TICK; MPP Z0*Z1",
        f"R 0 1 2 3 4; {FLOQUET}; {FLOQUET}; TICK; MPP Z0 Z1 Z2 Z3; DETECTOR rec[-1]",
        f"MPP Z0 Z1 Z2 Z3; REPEAT 3 {{; {FLOQUET}; }}; {FLOQUET}",
        "R 0 1 2; REPEAT 2 {; TICK; MPP X0*X1 X1*X2; TICK; MPP Z0*Z1; }; TICK; MPP X0*X1 X1*X2",
    ],
)
def test_mpp_gets_the_noise_of_the_same_measurements_by_other_names(text, model):
    found = format_circuit(noisy(text, model, p=0.01))
    found = re.sub(
        r"MPP(\(.*\)) (.*)",
        lambda m: with_pair_measurements(f"MPP {m[2]}").replace(" ", m[1] + " ", 1),
        found,
    )
    assert parsed(found) == noisy(with_pair_measurements(text), model, p=0.01)


CHECKS, LOGICAL = "MPP X0*X1*X2*X3 Z0*Z1*Z2*Z3", "MPP X0*X1"


@pytest.mark.parametrize(
    ("text", "perfect"),
    [
        (f"{LOGICAL}; TICK; {CHECKS}; TICK; H 0; TICK; MPP Z0*Z1*Z2; TICK; H 0; TICK; {CHECKS}", "1101"),
        (f"{LOGICAL}; TICK; {CHECKS}; TICK; H 0; TICK; {CHECKS}; DETECTOR rec[-1]; {LOGICAL}", "1111"),
        (f"{CHECKS} X0*X1; TICK; {CHECKS}; TICK; {CHECKS}; TICK; {CHECKS} X0*X1", "1001"),
        (f"{CHECKS} X0*X1; TICK; REPEAT 2 {{; {CHECKS}; TICK; }}; {CHECKS} X0*X1", "1001"),
        (f"{CHECKS}; {FLOQUET}; TICK; {CHECKS}", "10001"),
        (f"{CHECKS}; TICK; TICK; {CHECKS}", "11"),
        (f"R 0 1 2 3; TICK; {CHECKS}; TICK; {CHECKS}", "00"),
        (f"R 0 1 2 3; {CHECKS}; {CHECKS}", "00"),
        (f"R 0 1 2 3; TICK; {CHECKS.replace('MPP', 'MPP[noisy]')}", "0"),
    ],
)
def test_only_a_joint_measurement_of_a_code_at_an_end_is_perfect(text, perfect):
    def measurements(circuit):
        return [each for each in unrolled(circuit) if each.name == "MPP"]

    lines = {each.line: each.tag == "noiseless" for each in measurements(noisy(text, "uniform", p=0.01))}
    assert "".join(str(int(lines[each.line])) for each in measurements(parsed(text))) == perfect


@pytest.mark.parametrize(
    ("clean", "expected"),
    [
        ("H 0; CZ 1 2", "H 0; DEPOLARIZE1(.001) 0; CZ 1 2; DEPOLARIZE2(.01) 1 2"),
        ("RX 0; TICK; MX 0", "RX 0; Z_ERROR(.02) 0; TICK; MX(.05) 0; DEPOLARIZE1(.01) 0"),
        (
            "R 0; TICK; H 1",
            "R 0; X_ERROR(.02) 0; DEPOLARIZE1(.001) 1; DEPOLARIZE1(.02) 1; TICK;"
            "H 1; DEPOLARIZE1(.001) 1; DEPOLARIZE1(.001) 0",
        ),
    ],
)
def test_si1000_noise(clean, expected):
    assert noisy(clean, "si1000", p=0.01) == parsed(expected)


@pytest.mark.parametrize("task", STIM_TASKS)
def test_under_si1000_mr_is_a_measurement_and_then_a_reset(task):
    def error_model(text):
        return stim.Circuit(format_circuit(noisy(text, "si1000", p=0.002))).detector_error_model()

    text = f"{stim.Circuit.generated(task, distance=3, rounds=3).flattened()}\n"
    apart = []
    for moment in text.split("TICK"):
        resets = re.findall(r"MR (.*)", moment)
        apart += [moment.replace("MR ", "M "), *(f"\nR {qubits}\n" for qubits in resets)]

    assert error_model(text).approx_equals(error_model("TICK".join(apart)), atol=1e-12)


def test_bias_is_the_ratio_of_z_to_x_and_y_and_one_half_depolarizes():
    _, one, _, two = noisy("H 0; CZ 1 2", "biased", p=0.011, bias=10)
    assert one.args == pytest.approx((0.0005, 0.0005, 0.01))
    assert [at for at, p in enumerate(two.args) if p == max(two.args)] == [2, 11, 14]  # IZ, ZI, ZZ
    assert sum(two.args) == pytest.approx(0.011)
    assert noisy("CZ 0 1", "biased", p=0.015, bias=0.5)[1].args == pytest.approx([0.001] * 15)


def test_coherent_noise_is_tagged_and_its_twirl_has_strength_p():
    assert noisy("CZ 0 1; M 2", "coherent", theta=0.02) == parsed("CZ 0 1; R_Z[noise](.02) 0 1; M(0) 2")
    assert math.sin(math.pi * noisy("H 0", "coherent", p=0.01)[1].args[0] / 2) ** 2 == pytest.approx(0.01)
    assert noisy("H 0", "coherent", p=0.01, twirl=True)[1].args == pytest.approx((0.01,))


@pytest.mark.parametrize(
    "body", ["TICK; H 0; TICK; M 1", "H 0; TICK", "H 1", "H 0; REPEAT 2 {; TICK; M 1; }"]
)
def test_a_loop_gets_the_noise_of_its_unrolled_form(body):
    looped = f"R 2; REPEAT 4 {{; {body}; }}; TICK; M 0"
    flat = format_circuit(tuple(unrolled(parsed(looped))))
    assert tuple(unrolled(noisy(looped, "si1000", p=0.01))) == noisy(flat, "si1000", p=0.01)


@pytest.mark.parametrize("model", ["uniform", "si1000"])
def test_a_model_replaces_stims_noise_keeps_the_distance_and_is_recorded(model):
    config = {
        "generator": "surface_code:rotated_memory_x",
        "grid": {"d": 3, "p": 0.001},
        "stop": {"max_shots": 1},
    }
    point = read_sweep({**config, "noise": {"model": model}})[0]
    assert len(stim.Circuit(format_circuit(point.task.circuit)).shortest_graphlike_error()) == 3
    assert point.label.noise_model.startswith(f"{model}: results flip")


@pytest.mark.parametrize("clean", ["H 0; X_ERROR(0.1) 0", "H 0; M(0.1) 0", "H 0; SPP X0*X1*X2*X3"])
def test_what_a_model_has_no_rule_for_is_refused_by_line(clean):
    with pytest.raises(CircuitError, match=r"line 2.*\[noiseless\]"):
        noisy(clean, "uniform", p=0.01)


def test_idle_noise_counts_toward_the_size_limit():
    with pytest.raises(CircuitError, match=r"line 3: .* 40,000,000 instructions"):
        noisy("R 0 1 2 3 4 5 6 7 8 9; REPEAT 5000000 {; TICK; }", "uniform", p=0.01)


def test_idle_noise_past_the_limit_is_refused_before_it_is_all_made(monkeypatch):
    monkeypatch.setattr("qecsweep.noise.add_noise.MAX_UNROLLED_SIZE", 10)
    with pytest.raises(CircuitError, match=r"line 5: with the noise of its idle qubits"):
        noisy("R 0 1 2 3" + "; TICK" * 6, "uniform", p=0.01)


def test_a_strength_out_of_range_is_refused():
    with pytest.raises(InputError, match=r"p: .*0 to 0\.2, not 0\.3"):
        noisy("M 0", "si1000", p=0.3)
