"""A test of a GPU before it is trusted: it must count a small circuit exactly as the CPU does."""

from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task

# Noise, the filter, the state vector and the reduction all bear on its counts.
_CIRCUIT = """
RX 0 1
R 2
T 0
CX 0 1
DEPOLARIZE2(0.05) 0 1
T 1
X_ERROR(0.1) 2
MX 0 1
M 2
DETECTOR rec[-1]
OBSERVABLE_INCLUDE(0) rec[-2]
OBSERVABLE_INCLUDE(1) rec[-3]
"""
_SHOTS = 20_000
_SHOT_OFFSET = 2**40


def gpu_miscount() -> str | None:
    """What this process's GPU gets wrong, if anything."""
    program = compile_task(Task(parse_circuit(_CIRCUIT), postselect=(0,)))
    counted = open_engine(program, 1, "gpu").counts(_SHOTS, _SHOT_OFFSET)
    known = open_engine(program, 1, "cpu").counts(_SHOTS, _SHOT_OFFSET)
    return None if counted == known else f"its GPU miscounts a test circuit: {counted} instead of {known}"
