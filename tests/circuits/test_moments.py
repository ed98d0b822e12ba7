import random

import pytest
import stim

from qecsweep.codes.generators import STIM_TASKS
from qecsweep.noise.layers import LAYERS
from qecsweep.noise.moments import scheduled
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.text import format_circuit


def parsed(text):
    return parse_circuit(str(text).replace(";", "\n"))


def as_stim(circuit):
    return stim.Circuit(format_circuit(circuit))


def error_model(text, model):
    return as_stim(LAYERS[model].apply(parsed(text), {"p": 0.002})).flattened().detector_error_model()


@pytest.mark.parametrize("model", ["uniform", "si1000"])
@pytest.mark.parametrize("task", [task for task in STIM_TASKS if "color" not in task])
@pytest.mark.parametrize("kept_ticks", [0, 1])
def test_a_circuit_gets_the_same_errors_without_its_ticks(task, model, kept_ticks):
    looped = stim.Circuit.generated(task, distance=5, rounds=4)
    for text in map(str, (looped, looped.flattened())):
        bare = text.replace("TICK", "KEPT", kept_ticks).replace("TICK", "").replace("KEPT", "TICK")
        assert error_model(bare, model).approx_equals(error_model(text, model), atol=1e-12)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("H 0; CX 0 2; H 1; CX 1 3; M 2 3", "H 0; H 1; TICK; CX 0 2; CX 1 3; TICK; M 2 3"),
        ("CX 0 1 0 2 3 4 3 5", "CX 0 1 3 4; TICK; CX 0 2 3 5"),
        ("M 0; R 0; M 1; R 1; TICK", "M 0; M 1; TICK; R 0; R 1; TICK"),
        ("H 0; H 0; M 1; DETECTOR rec[-1]; M 0", "H 0; TICK; H 0; TICK; M 1; DETECTOR rec[-1]; M 0"),
        ("H 0; M 0; CX rec[-1] 1; H 1", "H 0; TICK; M 0; CX rec[-1] 1; TICK; H 1"),
        ("H 0; X_ERROR(.1) 0 1; H 0", "X_ERROR(.1) 1; H 0; X_ERROR(.1) 0; TICK; H 0"),
        ("MZZ 0 1 1 2 0 1", "MZZ 0 1 1 2; TICK; MZZ 0 1"),
        ("MPP X0*X1 Z1*Z2", "MPP X0*X1; TICK; MPP Z1*Z2"),
        (
            "R[noiseless] 0 1; H 0; H 0; M[noiseless] 1",
            "R[noiseless] 0 1; TICK; H 0; TICK; H 0; TICK; M[noiseless] 1",
        ),
        ("R 0; REPEAT 3 {; H 0; }; M 0", "R 0; TICK; H 0; REPEAT 2 {; TICK; H 0; }; TICK; M 0"),
    ],
)
def test_each_operation_gets_its_earliest_moment(text, expected):
    assert scheduled(parsed(text), allows_sequences=False) == parsed(expected)


@pytest.mark.parametrize(
    "text",
    [
        "H 0; CX 1 2; TICK; M 0; CX rec[-1] 0",
        "REPEAT 3 {; MPP X0*X1*X2*X3; MPP Z0*Z1*Z2*Z3; TICK; }",
        "H 0; S[noiseless] 0; TICK",
        "H 0; H 0; TICK[noiseless]",
    ],
)
def test_a_moment_that_needs_no_tick_stays_as_written(text):
    assert scheduled(parsed(text), allows_sequences=False) == parsed(text)


def test_a_layer_without_idle_noise_adds_no_tick():
    noisy = LAYERS["depolarizing"].apply(parsed("H 0; H 0"), {"p": 0.1}, after=("1q",))
    assert noisy == parsed("H 0; DEPOLARIZE1(.1) 0; H 0; DEPOLARIZE1(.1) 0")


def random_lines(rng, count):
    for _ in range(count):
        a, b, c = rng.sample(range(5), 3)
        yield rng.choice(
            [
                *(f"H {a} {b}", f"S {a} {a}", f"CX {a} {b} {b} {c}", f"CZ {a} {b}", f"H[noiseless] {a}"),
                *(f"M {a} {b}", f"MRX {a}", f"R {a}", f"MPP X{a}*Y{b} Z{b}*Z{c}", f"M[noiseless] {a}"),
                *(f"CX rec[-2] {a} {b} {c}", "MPAD 1", "DETECTOR rec[-1] rec[-2]", f"X_ERROR(1) {a} {b}"),
                f"E(0) X{a}; ELSE_CORRELATED_ERROR(1) Z{b} X{c}",
                f"REPEAT 2 {{; {'; '.join(random_lines(rng, count // 8))}; }}",
            ]
        )


@pytest.mark.parametrize("seed", range(40))
def test_a_scheduled_circuit_does_what_it_did(seed):
    text = "M 0 1; " + "; ".join(random_lines(random.Random(seed), 30))
    circuits = parsed(text), scheduled(parsed(text), allows_sequences=False)
    # Stim's flows ignore noise, so a certain error becomes its gate.
    before, after = (stim.Circuit(format_circuit(each).replace("X_ERROR(1)", "X")) for each in circuits)

    assert after.num_ticks
    assert after.has_all_flows(before.flow_generators())
    assert parse_circuit(format_circuit(circuits[1])) == circuits[1]
    records = before.compile_sampler(seed=1).sample(50)
    first, second = (
        each.compile_m2d_converter().convert(measurements=records, append_observables=False)
        for each in (before, after)
    )
    assert (first == second).all()
