"""For figures.py: surface code memories that relax after every layer and have a biased readout."""

import math

import numpy as np
import stim

from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.relaxation import with_state_noise_twirled
from qecsweep_kernels.circuit.text import format_circuit

P, DECAY, READOUT = 0.001, 0.001, (0.002, 0.01)  # DECAY is t/T1 and t/T2 of a layer


def pauli_memory(d):
    task = "surface_code:rotated_memory_z"
    return stim.Circuit.generated(task, distance=d, rounds=d, after_clifford_depolarization=P)


def relaxing_memory(d):
    circuit, lines = pauli_memory(d), []
    qubits = " ".join(map(str, circuit.get_final_qubit_coordinates()))
    for line in map(str.strip, str(circuit).splitlines()):
        lines += [f"THERMAL_RELAXATION({DECAY}, {DECAY}) {qubits}"] * (line == "TICK") + [line]
        if line.startswith("M"):
            lines.append(
                f"READOUT_NOISE{READOUT} " + " ".join(f"rec[-{k}]" for k in range(1, len(line.split())))
            )
    return "\n".join(lines)


def twirled_memory(d):
    return format_circuit(with_state_noise_twirled(parse_circuit(relaxing_memory(d))))


def tableau_run(d):
    """Stim's tableau simulator has no random reset, so Python draws those between its layers."""
    circuit, rng = pauli_memory(d), np.random.default_rng(1)
    qubits, converter = np.array([*circuit.get_final_qubit_coordinates()]), circuit.compile_m2d_converter()
    first, *layers = map(stim.Circuit, str(circuit.flattened()).split("TICK"))

    def run(shots):
        for _ in range(shots):
            simulator = stim.TableauSimulator()
            simulator.do_circuit(first)
            for layer in layers:
                simulator.reset(*qubits[rng.random(len(qubits)) < -math.expm1(-DECAY)].tolist())
                simulator.do_circuit(layer)
            bits = np.array([simulator.current_measurement_record()])
            bits ^= rng.random(bits.shape) < np.where(bits, READOUT[1], READOUT[0])
            converter.convert(measurements=bits, append_observables=True)

    return run
