from pathlib import Path

import pytest
import stim

from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.stim_text import circuit_text
from qecsweep_kernels.errors import InputError

TEXT = """
QUBIT_COORDS(0.1234567891, -2) 0
S[T] 0
I[R_Z(theta=0.123456789012*pi)] 0
REPEAT 3 {
    X_ERROR[a (tag)](0.001234567890123) 0 1
    REPEAT 2 {
        MPP(1.23456789e-15) !X0*Z1 Y2
        CX rec[-1] 0 sweep[2] 1
    }
    PAULI_CHANNEL_1(0.1000000001, 0, 0.3333333333333333) 2
    DETECTOR(1, 2.00000001) rec[-1]
}
OBSERVABLE_INCLUDE(2) rec[-2]
"""


def test_a_stim_circuit_keeps_every_digit_and_tag():
    circuit = stim.Circuit(TEXT)

    assert stim.Circuit(str(circuit)) != circuit
    assert stim.Circuit(circuit_text(circuit)) == circuit
    assert parse_circuit(circuit_text(circuit)) == parse_circuit(TEXT)


@pytest.mark.parametrize("other", [Path("a.stim"), b"H 0", None])
def test_what_is_neither_text_nor_a_stim_circuit_is_refused(other):
    with pytest.raises(InputError, match=f"not {type(other).__name__}"):
        circuit_text(other)
