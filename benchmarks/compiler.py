"""CPU time and peak memory from circuit text to a sampler that is ready, each in a process of its own.

python benchmarks/compiler.py [CIRCUIT...]    surface codes up to d = 51, then each file and a further p of it
"""

import multiprocessing
import resource
import sys
import time
from pathlib import Path

import stim

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.model import unrolled
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.scaling import scale_noise
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task

NOISE = (
    "after_clifford_depolarization",
    "before_measure_flip_probability",
    "after_reset_flip_probability",
    "before_round_data_depolarization",
)


def opened(circuit):
    return open_engine(
        compile_task(Task(circuit, tuple(range(contents_of(circuit).num_detectors)))), 1, "cpu"
    )


def measure(title, text):
    opened(parse_circuit("RX 0\nT 0\nMX 0\nDETECTOR rec[-1]"))  # loads the kernels
    start = time.process_time()
    first = opened(circuit := parse_circuit(text))
    middle = time.process_time()
    opened(scale_noise(circuit, 0.5))
    end, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    targets = sum(len(instruction.targets) for instruction in unrolled(circuit))
    print(
        f"{title}: {targets:,} targets, width {first.program.width}, {middle - start:.2f} s, "
        f"{end - middle:.3f} s for a further p, {peak:.2f} GiB"
    )


if __name__ == "__main__":
    texts = {}
    for d, rounds in ((17, 17), (25, 25), (25, 100), (51, 51)):
        circuit = stim.Circuit.generated(
            "surface_code:rotated_memory_z", distance=d, rounds=rounds, **dict.fromkeys(NOISE, 0.001)
        )
        texts[f"surface code, d = {d}, {rounds} rounds"] = str(circuit)
    for case in (texts | {name: Path(name).read_text() for name in sys.argv[1:]}).items():
        process = multiprocessing.get_context("spawn").Process(target=measure, args=case)
        process.start()
        process.join()
