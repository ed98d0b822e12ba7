import math

import numpy as np
import pytest
import stim

from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.models.twirl import clifford_proxy

# Qubits 0 to 2 are halves of Bell pairs, so the detectors tell every Pauli on them from every other.
CHECKS = "MPP X0*X3 Z0*Z3 X1*X4 Z1*Z4 X2*X5 Z2*Z5\n"
DETECTORS = "".join(f"DETECTOR rec[-{k}] rec[-{k + 6}]\n" for k in range(1, 7))


def chance(half_turns):
    return math.sin(math.pi * half_turns / 2) ** 2


def assert_same_model(ours, theirs):
    models = [
        circuit.detector_error_model(approximate_disjoint_errors=True)
        for circuit in (clifford_proxy(parse_circuit(ours)), stim.Circuit(theirs))
    ]
    assert models[0].num_errors > 0
    assert models[0].approx_equals(models[1], atol=1e-12), models


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("R_Z(0.02) 0 1", f"Z_ERROR({chance(0.02)}) 0 1"),
        ("R_X(-1.9) 0", f"X_ERROR({chance(0.1)}) 0"),
        ("R_Y[noise](0.4) 0", f"Y_ERROR({chance(0.4)}) 0"),
        ("R_Z(0.52) 0\nS_DAG 0", f"Z_ERROR({chance(0.02)}) 0"),
        ("R_XX(-0.45) 0 1\nSQRT_XX 0 1", f"E({chance(0.05)}) X0 X1"),
        ("R_PAULI(0.1) !X0*Y2 Z1 X0*X0", f"E({chance(0.1)}) X0 Y2\nZ_ERROR({chance(0.1)}) 1"),
        ("U3(0.5, 0, 1.02) 0\nH 0", f"Z_ERROR({chance(0.02)}) 0"),
        ("EXP_VAL X0\nX_ERROR[any tag](0.123456789) 0", "X_ERROR(0.123456789) 0"),
        (f"PAULI_CHANNEL_3({'0, ' * 26}0.1{', 0' * 36}) 0 1 2", "E(0.1) X0 Y1 Z2"),
    ],
)
def test_the_proxy_has_the_twirled_channel(ours, theirs):
    assert_same_model(*(f"{CHECKS}{body}\n{CHECKS}{DETECTORS}" for body in (ours, theirs)))


def test_a_u3_near_the_identity_is_twirled_whole():
    paulis = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])

    def rotation(axis, angle):
        return math.cos(math.pi * angle / 2) * np.eye(2) - 1j * math.sin(math.pi * angle / 2) * paulis[axis]

    unitary = rotation(2, 0.3) @ rotation(1, 0.05) @ rotation(2, -0.27)
    (channel,) = clifford_proxy(parse_circuit("U3(0.05, 0.3, -0.27) 0"))
    assert channel.gate_args_copy() == pytest.approx([abs(np.trace(p @ unitary) / 2) ** 2 for p in paulis])


def test_three_qubit_depolarizing_has_every_case():
    proxy = clifford_proxy(parse_circuit(f"{CHECKS}DEPOLARIZE3(0.063) 0 1 2\n{CHECKS}{DETECTORS}"))
    errors = [line.args_copy()[0] for line in proxy.detector_error_model() if line.type == "error"]
    assert errors == pytest.approx([0.001] * 63)


def test_readout_noise_reaches_only_later_lines():
    later = "CX rec[-1] 1\nM 1\nDETECTOR rec[-2]\nDETECTOR rec[-1]"
    ours = "M 0\nDISCARD rec[-1]\nREADOUT_NOISE(0.1) rec[-1]\n"
    assert_same_model(ours + later, "M 0\nDETECTOR rec[-1]\nM(0.1) 0\n" + later)
