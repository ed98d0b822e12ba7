"""Clifford circuits whose outputs are certain compile without the frame, and so may be wide."""

import numpy as np
import pytest
import stim

from qecsweep import CircuitError, Sampler
from qecsweep_kernels.circuit.limits import MAX_DENSE_QUBITS, MAX_QUBITS
from qecsweep_kernels.sampler.compiler import cliffords

QUBITS = 4
GATES = [gate for gate in stim.gate_data().values() if gate.is_unitary and not gate.takes_pauli_targets]


def random_line(rng):
    a, b, c = rng.permutation(QUBITS)[:3]
    letters, sign = rng.choice(list("XYZ"), 3), rng.choice(["", "!"])
    product, gate = f"{sign}{letters[0]}{a}*{letters[1]}{b}*{letters[2]}{c}", GATES[rng.integers(len(GATES))]
    others = [
        f"MPP {product}",
        f"{rng.choice(['SPP', 'SPP_DAG'])} {product}",
        f"SPP {product} {product}",
        f"{rng.choice(['M', 'MR'])}{letters[0]} {sign}{a}",
        f"M{letters[0] * 2} {sign}{a} {b}",
        f"R{letters[0]} {a}",
        f"C{letters[0]} rec[-1] {a}",
    ]
    return f"{gate.name} {a} {b}" if rng.random() < 0.6 else rng.choice(others)


def with_certain_detectors(rng):
    """They are from Stim's flows, and have either value."""
    before, body = ("\n".join(random_line(rng) for _ in range(length)) for length in (20, 5))
    everything = " ".join(map(str, range(QUBITS)))
    # The last measurements are of the stabilizers, so that outputs reach back through all the gates.
    circuit = stim.Circuit(f"MR {everything}\n{before}\nREPEAT 9 {{\n{body}\n}}")
    simulator = stim.TableauSimulator(seed=0)
    simulator.do(circuit)
    for stabilizer in simulator.canonical_stabilizers():
        circuit.append("MPP", stim.target_combined_paulis(stabilizer))
    for flow in (stim.Circuit(f"R {everything}") + circuit).flow_generators():
        if not flow.input_copy().weight and not flow.output_copy().weight:
            records = [stim.target_rec(m - circuit.num_measurements) for m in flow.measurements_copy()]
            circuit.append("DETECTOR", records)
    return circuit


def test_certain_outputs_have_the_values_that_stim_gives(monkeypatch):
    monkeypatch.setattr(cliffords, "MAX_DENSE_QUBITS", 0)
    rng, ones = np.random.default_rng(0), 0
    for _ in range(40):
        circuit = with_certain_detectors(rng)
        if circuit.compile_detector_sampler(seed=0).sample(64).any():  # a few of those flows are random
            with pytest.raises(CircuitError, match="certain without noise"):
                Sampler(circuit, device="cpu")
            continue
        expected = circuit.reference_detector_and_observable_signs()[0]
        assert Sampler(circuit, device="cpu").reference.tolist() == expected.tolist(), circuit
        ones += expected.sum()
    assert ones > 40


def test_the_widest_circuit_keeps_its_qubits_apart(device):
    everything, last = " ".join(map(str, range(MAX_QUBITS))), MAX_QUBITS - 1
    parities = "".join(f"DETECTOR rec[{back}]\n" for back in (-1, -2, -3))
    gates = f"I {everything}\nH 0\nCX 0 {last}\nX_ERROR(1) {last}\nCX 0 {last}\n"
    sampler = Sampler(f"{gates}M {last % 2**15} {last % 2**16} {last}\n{parities}", device=device)
    assert sampler.sample(2).detectors.tolist() == [[True, False, False]] * 2


@pytest.mark.parametrize(
    ("ending", "measurements"), [("T 0\nM 0", False), ("H 0\nM 0", False), ("M 0", True)]
)
def test_a_wide_circuit_that_needs_the_frame_is_refused(ending, measurements):
    everything = " ".join(map(str, range(MAX_DENSE_QUBITS + 1)))
    with pytest.raises(CircuitError, match="20,001 qubits, but past 20,000"):
        Sampler(f"I {everything}\n{ending}\nDETECTOR rec[-1]", measurements=measurements)
