"""Shots a second of surface code memories that relax after every layer and have a biased readout.

Detectors are drawn and counted, beside Stim's tableau simulator. On a GPU, d = 11 is also decoded, exact and
twirled.

python benchmarks/relaxation.py [DISTANCE...]
"""

import math
import sys
import time

import numpy as np
import stim

from qecsweep import Sampler
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.relaxation import with_state_noise_twirled
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.hardware.devices import visible_gpus

P, DECAY, READOUT = 0.001, 0.001, (0.002, 0.01)  # DECAY is t/T1 and t/T2 of a layer
DECODED_DISTANCE = 11


def pauli_memory(d):
    task = "surface_code:rotated_memory_z"
    return stim.Circuit.generated(task, distance=d, rounds=d, after_clifford_depolarization=P)


def memory(d):
    circuit, lines = pauli_memory(d), []
    qubits = " ".join(map(str, circuit.get_final_qubit_coordinates()))
    for line in map(str.strip, str(circuit).splitlines()):
        lines += [f"THERMAL_RELAXATION({DECAY}, {DECAY}) {qubits}"] * (line == "TICK") + [line]
        if line.startswith("M"):
            lines.append(
                f"READOUT_NOISE{READOUT} " + " ".join(f"rec[-{k}]" for k in range(1, len(line.split())))
            )
    return "\n".join(lines)


def tableau_run(d):
    """It has no random reset, so Python draws those between its layers."""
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


def rate(run, clock=time.process_time, seconds=0.5):
    run(shots := 1)
    while True:
        start = clock()
        run(shots)
        if (spent := clock() - start) > seconds:
            return shots / spent
        shots *= 2 if spent > seconds / 20 else 8


for d in map(int, sys.argv[1:] or (5, DECODED_DISTANCE, 25)):
    text, rates = memory(d), {}
    if visible_gpus():
        rates["GPU"] = rate(Sampler(text, device="gpu").counts, time.perf_counter)
    if visible_gpus() and d == DECODED_DISTANCE:
        twirl = format_circuit(with_state_noise_twirled(parse_circuit(text)))
        for name, each in (("decoded", text), ("twirled and decoded", twirl)):
            rates[name] = rate(Sampler(each, decoder="matching", device="gpu").counts, time.perf_counter)
    print(f"d = {d}:", "".join(f"{name} {value:.2g}; " for name, value in rates.items()), end="", flush=True)
    print(
        f"one core {rate(Sampler(text, device='cpu').counts):.2g}; Stim's tableau {rate(tableau_run(d)):.2g}"
    )
