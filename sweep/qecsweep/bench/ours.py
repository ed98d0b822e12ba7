"""qecsweep as a contestant."""

from functools import partial

from qecsweep.bench.timing import Timing, Workload, timed
from qecsweep_kernels.circuit.contents import contents_of
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Precision, Task
from qecsweep_kernels.hardware.devices import Device
from qecsweep_kernels.sampler.engine import Engine, open_engine
from qecsweep_kernels.sampler.program import Program, compile_task


def compile_workload(workload: Workload, precision: Precision) -> Program:
    circuit = parse_circuit(workload.text)
    postselect = tuple(range(contents_of(circuit).num_detectors * workload.postselect))
    return compile_task(Task(circuit, postselect, None, "raw", precision), measurements=workload.records)


def time_program(program: Program, workload: Workload, device: Device) -> Timing:
    """Kernels are built beforehand. All simulation is timed, from an empty branch cache."""
    _build_kernels(program, workload, device)
    return timed(partial(_sample, open_engine(program, 1, device), workload), workload.seconds)


def _build_kernels(program: Program, workload: Workload, device: Device) -> None:
    engine = open_engine(program, 0, device, cache_bytes=0)
    for shots in (1, 1 << 16) if device == "gpu" and workload.records else (1,):
        _sample(engine, workload, shots, 0)


def _sample(engine: Engine, workload: Workload, shots: int, shot_offset: int) -> int:
    if workload.records:
        # As integers: to sum booleans, CuPy builds a kernel for each new range of sizes.
        batches = engine.record_batches(shots, shot_offset)
        return sum(int(records.discarded.astype(int).sum()) for records in batches)
    return engine.counts(shots, shot_offset).discards
