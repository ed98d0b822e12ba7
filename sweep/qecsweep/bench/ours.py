"""qecsweep as a contestant."""

from functools import cache

from qecsweep.bench.timing import Timing, Workload, timed
from qecsweep_kernels.circuit.census import census
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.devices import Device
from qecsweep_kernels.engine import Engine, open_engine
from qecsweep_kernels.program import Program, compile_task
from qecsweep_kernels.task import Precision, Task


def compile_workload(workload: Workload, precision: Precision) -> Program:
    circuit = parse_circuit(workload.text)
    postselect = tuple(range(census(circuit).num_detectors * workload.postselect))
    return compile_task(Task(circuit, postselect, None, "raw", precision), measurements=workload.records)


def time_program(program: Program, workload: Workload, device: Device) -> Timing:
    """Kernels are built beforehand. All simulation is timed, from an empty branch cache."""
    _sample(open_engine(program, 0, device, cache_bytes=0), workload, 1, 0)
    engine = cache(lambda: open_engine(program, 1, device))
    return timed(lambda shots, shot_offset: _sample(engine(), workload, shots, shot_offset), workload.seconds)


def _sample(engine: Engine, workload: Workload, shots: int, shot_offset: int) -> int:
    if workload.records:
        return sum(int(records.discarded.sum()) for records in engine.record_batches(shots, shot_offset))
    return engine.counts(shots, shot_offset).discards
