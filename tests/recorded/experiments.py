"""Folders of shots as an experiment leaves them, made by Stim."""

import numpy as np
import pymatching
import stim


def memory(d=3, rounds=3, p=0.02, code="repetition_code:memory", readout=None):
    """Each shot starts from its own pattern of the data qubits."""
    noise = {"after_clifford_depolarization": p, "before_measure_flip_probability": readout or p}
    circuit = stim.Circuit.generated(code, distance=d, rounds=rounds, **noise).flattened()
    start = next(index for index, line in enumerate(circuit) if line.name == "TICK")
    data = [line for line in circuit if line.name in ("M", "MX")][-1].targets_copy()
    pattern = " ".join(f"sweep[{index}] {qubit.value}" for index, qubit in enumerate(data))
    return circuit[:start] + stim.Circuit(f"CX {pattern}") + circuit[start:]


def run_on_hardware(circuit, shots, seed=1):
    """Measurements and sweep bits. Stim's sampler takes none, so each of a few patterns becomes X gates."""
    rng = np.random.default_rng(seed)
    patterns = rng.random((4, circuit.num_sweep_bits)) < 0.5
    chosen = rng.integers(len(patterns), size=shots)
    measurements = np.zeros((shots, circuit.num_measurements), bool)
    for number, pattern in enumerate(patterns):
        text = str(circuit)
        for line in (line for line in text.splitlines() if "sweep" in line):
            qubits = np.array(line.split()[2::2])
            text = text.replace(line, "X " + " ".join(qubits[pattern]))
        sampler = stim.Circuit(text).compile_sampler(seed=4 * seed + number)
        measurements[chosen == number] = sampler.sample(int((chosen == number).sum()))
    return measurements, patterns[chosen]


def write_bits(path, bits, kind="num_measurements"):
    if (form := path.suffix[1:]) == "npy":
        np.save(path, bits)
    else:
        stim.write_shot_data_file(data=bits, path=str(path), format=form, **{kind: bits.shape[1]})


def write_folder(folder, circuit, shots, seed=1, truth=None):
    """Gives whether PyMatching fails on each shot. `truth` is the hardware, if that differs."""
    folder.mkdir(parents=True)
    circuit.to_file(folder / "circuit.stim")
    measurements, sweep_bits = run_on_hardware(truth or circuit, shots, seed)
    events, flips = circuit.compile_m2d_converter().convert(
        measurements=measurements, sweep_bits=sweep_bits, separate_observables=True
    )
    write_bits(folder / "m.b8", measurements)
    write_bits(folder / "sweep.b8", sweep_bits)
    write_bits(folder / "events.b8", events, "num_detectors")
    write_bits(folder / "flips.01", flips, "num_observables")
    matching = pymatching.Matching(circuit.detector_error_model(decompose_errors=True))
    return (matching.decode_batch(events) != flips).any(axis=1)


def config_for(folders, **keys):
    table = {"folders": str(folders), "circuit": "circuit.stim", "measurements": "m.b8", "sweep": "sweep.b8"}
    return {"decoder": "matching", **keys, "recorded": table | keys.get("recorded", {})}
