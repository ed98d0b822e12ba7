"""The rounding of single precision, from every path of the shot with no fault, summed on the CPU.

python benchmarks/precision.py CIRCUIT...
"""

import sys
from pathlib import Path

import numpy as np

from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.sampler.cpu.backend import CpuBackend
from qecsweep_kernels.sampler.engine import open_runner
from qecsweep_kernels.sampler.program import compile_task


def chances(circuit, precision):
    """By path, with those that only rounding makes possible."""
    task = Task(circuit, tuple(range(contents_of(circuit).num_detectors)), precision=precision)
    packed = open_runner(compile_task(task), "cpu").packed
    leaves = CpuBackend(packed).leaves(packed.tables.signatures[:1], 1 << 16)
    return dict(zip(map(bytes, leaves.results), np.abs(leaves.chances), strict=True))


for name in sys.argv[1:]:
    circuit = parse_circuit(Path(name).read_text())
    double, single = chances(circuit, "double"), chances(circuit, "single")
    impossible = sum(chance for path, chance in single.items() if path not in double)
    distance = sum(abs(single.get(path, 0) - chance) for path, chance in double.items()) / 2
    print(f"{name}: impossible paths weigh {impossible:.2g}, total variation distance {distance:.2g}")
