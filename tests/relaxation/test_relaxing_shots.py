"""What holds beyond the distribution: the twins, scaling, the decoder's model, and refusals."""

import numpy as np
import pytest
import stim

from oracles.cupy_on_host import cupy_on_host
from oracles.leaky import memory
from oracles.relaxing import relaxing_memory
from oracles.sampling import engine_for, sample
from qecsweep import CircuitError, InputError, Sampler
from qecsweep.noise.kinds import kinds_in, scale_kind
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.estimators.stratified.faults import counted_faults

CIRCUITS = {
    "alike": relaxing_memory(3, 2, lambda _: "THERMAL_RELAXATION(0.02, 0.03, 0.1)", p=0.01),
    "by qubit": relaxing_memory(5, 1, lambda q: f"THERMAL_RELAXATION({q / 1000}, 0.07)"),
    "leaking": "LEAKAGE_RULE[leaked_return](0.8)\nLEAKAGE_RULE[seepage](0.3)\n"
    + relaxing_memory(3, 2, lambda _: "LEAKAGE(0.01, 0.04)").replace(
        "TICK", f"Z_ERROR(0.01) {' '.join(map(str, range(26)))}\nTICK"
    ),
}


def assert_twins_agree(text, shots):
    cpu, gpu = (sample(engine_for(text, d, measurements=True), shots, 2**40 + 5) for d in ("cpu", "gpu"))
    assert cpu.detectors.any()
    assert np.array_equal(cpu.detectors, gpu.detectors)
    assert np.array_equal(cpu.measurements, gpu.measurements)


def test_the_gpus_source_gives_the_cpus_shots_on_the_host():
    with cupy_on_host():
        for text in CIRCUITS.values():
            assert_twins_agree(text, 150)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CIRCUITS)
def test_the_gpu_and_the_cpu_make_the_same_shots(name):
    assert_twins_agree(CIRCUITS[name], 100_000)


@pytest.mark.parametrize("gate", ["I", "T"])
def test_its_events_cannot_be_counted_as_faults(gate):
    program = engine_for(f"H 0\n{gate} 0\nTHERMAL_RELAXATION(0.1, 0.1) 0\nMX 0").program
    assert program.contents.qubits == (0,)
    with pytest.raises(InputError, match="biased readouts are not independent Pauli faults"):
        counted_faults(program)


def test_a_budget_scales_times_and_not_the_temperature():
    text = "THERMAL_RELAXATION({}, {}, 0.1) 0\nLEAKAGE(0, 0.1) 0\nM 0\nREADOUT_NOISE(0.6, 0.7) rec[-1]"
    circuit = parse_circuit(text.format(0.5, 0.75))
    assert kinds_in(circuit) == ["relaxation", "leakage", "measurement"]
    assert scale_kind(circuit, "relaxation", 4) == parse_circuit(text.format(2, 3))


def test_the_decoders_model_is_the_twirl():
    tail = "DETECTOR rec[-1]\nDETECTOR rec[-2]"
    noise = "AMPLITUDE_DAMPING(0.36) 0 1\nM 0\nREADOUT_NOISE(0.02, 0.1) rec[-1]\nMX 1"
    twirl = "PAULI_CHANNEL_1(0.09, 0.09, 0.01) 0 1\nM(0.06) 0\nMX 1"
    ours = ErrorModel(parse_circuit(f"H 1\n{noise}\n{tail}"), "whole").dem
    theirs = stim.Circuit(f"H 1\n{twirl}\n{tail}").detector_error_model(approximate_disjoint_errors=True)
    assert ours.approx_equals(theirs, atol=1e-12)


@pytest.mark.parametrize("name", ["alike", "leaking"])
def test_matching_corrects_most_of_it(name):
    text = CIRCUITS[name].replace("0.02, 0.03", "0.002, 0.003").replace("0.01, 0.04", "0, 0.001")
    raw, decoded = (Sampler(text, decoder=each, seed=1).counts(2000).errors for each in ("none", "matching"))
    assert decoded < raw / 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("H 0\nTHERMAL_RELAXATION(0.1, 0.04) 0", "line 2: .*no qubit's T2 is above 2 T1"),
        ("THERMAL_RELAXATION(-1, 1) 0", "at least 0"),
        ("THERMAL_RELAXATION(1, 1, 2) 0", "excited share 2"),
        ("AMPLITUDE_DAMPING(1.5) 0", r"must lie in \[0, 1\]"),
        ("AMPLITUDE_DAMPING(0.1) 0\nOBSERVABLE_INCLUDE(0) Z0", "line 2: .*beside AMPLITUDE_DAMPING"),
        ("H 0\nLEAKAGE(0, 0.1) 0\nMX 0", r"line 2: .*Z_ERROR\(0.0258\) 0 after it. LEAKAGE\(0.05\)"),
        ("LEAKAGE_RULE[leaked_return](1)\nT 0\nLEAKAGE(0.1) 0\nRL 0", "line 4: .*leaked_return = 0.5"),
    ],
)
def test_refusals_give_the_line_and_the_way_out(text, message):
    with pytest.raises(CircuitError, match=message):
        Sampler(text)


def test_a_code_that_is_a_little_too_wide_is_refused_from_its_opening():
    text = "SQRT_XX 1 3\nSQRT_XX_DAG 1 3\n" + memory(7, 7, "THERMAL_RELAXATION(0.001, 0.001)")
    with pytest.raises(CircuitError, match="at least 32 qubits"):
        Sampler(text)


@pytest.mark.parametrize("rounds", [2, 400])
def test_what_neither_engine_can_do_is_refused_with_the_nearest_that_runs(rounds):
    text = f"REPEAT {rounds} {{\nH *\nAMPLITUDE_DAMPING(0.36) *\n}}\nMX *"
    text = text.replace("*", " ".join(map(str, range(70))))
    message = r"Z_ERROR\(.*\) \d+ after it. Nor does a state vector.*PAULI_CHANNEL_1\(0.09, 0.09, 0.01\)"
    with pytest.raises(CircuitError, match=message) as refusal:
        Sampler(text)
    assert text.splitlines()[refusal.value.line - 1].startswith("AMPLITUDE_DAMPING")
