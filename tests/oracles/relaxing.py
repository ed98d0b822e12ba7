"""Surface code memories that relax, and Stim's tableau simulator on them."""

import math

import numpy as np
import stim


def relaxing_memory(distance, rounds, channel, readout=(0.01, 0.06), basis="z", p=0.0):
    """`channel(qubit)` acts at each TICK. The data get an X in each round, so that half are often 1."""
    clean = stim.Circuit.generated(
        f"surface_code:rotated_memory_{basis}",
        distance=distance,
        rounds=rounds,
        after_clifford_depolarization=p,
    )
    coordinates, by_channel, lines = clean.get_final_qubit_coordinates(), {}, []
    for qubit in coordinates:
        by_channel.setdefault(channel(qubit), []).append(str(qubit))
    for line in map(str.strip, str(clean).splitlines()):
        if line == "TICK":
            lines += [" ".join([name, *qubits]) for name, qubits in by_channel.items()]
        lines.append(line)
        if line.startswith("M"):
            records = " ".join(f"rec[-{back}]" for back in range(1, len(line.split())))
            lines.append(f"READOUT_NOISE{readout} {records}")
        if line.startswith("MR"):
            lines.append("X " + " ".join(str(qubit) for qubit, (x, _) in coordinates.items() if x % 2))
    return "\n".join(lines)


def tableau_records(text, shots, seed):
    """For THERMAL_RELAXATION with T2 <= T1, a biased readout, and no feedback."""
    tagged = text.replace("THERMAL_RELAXATION(", "I_ERROR[reset](").replace("READOUT_NOISE", "DETECTOR[read]")
    steps, plain, records = [], stim.Circuit(), 0
    misread = np.zeros((stim.Circuit(tagged).num_measurements, 2))
    for step in stim.Circuit(tagged).flattened():
        values, records = np.array([t.value for t in step.targets_copy()]), records + step.num_measurements
        if step.tag == "reset":
            decay, dephasing = step.gate_args_copy()
            plain.append("Z_ERROR", values, (1 - math.exp(decay - dephasing)) / 2)
            steps.append((plain, values, 1 - math.exp(-decay)))
            plain = stim.Circuit()
        elif step.tag == "read":
            misread[records + values] = _readout(text)
        elif step.name not in ("DETECTOR", "OBSERVABLE_INCLUDE", "QUBIT_COORDS"):
            plain.append(step)
    rng, rows = np.random.default_rng(seed), []
    for _ in range(shots):
        simulator = stim.TableauSimulator(seed=int(rng.integers(2**63)))
        for gates, qubits, chance in steps:
            simulator.do_circuit(gates)
            simulator.reset(*qubits[rng.random(len(qubits)) < chance].tolist())
        simulator.do_circuit(plain)
        rows.append(simulator.current_measurement_record())
    bits = np.array(rows)
    return bits ^ (rng.random(bits.shape) < np.where(bits, misread[:, 1], misread[:, 0]))


def _readout(text):
    return [float(arg) for arg in text.partition("READOUT_NOISE(")[2].partition(")")[0].split(",")]
