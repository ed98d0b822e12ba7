"""A test of a GPU before it is trusted: it must count a small circuit exactly as the CPU does."""

from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.engine import open_engine
from qecsweep_kernels.sampler.program import compile_task
from qecsweep_kernels.shots.counts import Counts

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
_SHOT_OFFSET = 2**40
# A test holds these against the CPU, whose kernel takes longer to build than many a run takes on a GPU.
_KNOWN = Counts(shots=20_000, discards=2010, errors=5332, observable_errors=(2927, 2967))


def miscount(device: Device) -> str | None:
    """What this process's device gets wrong, if anything."""
    program = compile_task(Task(parse_circuit(_CIRCUIT), postselect=(0,), reference="raw"))
    counted = open_engine(program, 1, device).counts(_KNOWN.shots, _SHOT_OFFSET)
    if counted == _KNOWN:
        return None
    return f"its {device.upper()} miscounts a test circuit: {counted} instead of {_KNOWN}"
