"""Running the contestants on one circuit, a line each."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

from qecsweep.bench.peers import time_peer
from qecsweep.bench.timing import Timing, Workload, timed
from qecsweep.points.in_process import point_of, sampled_source
from qecsweep.points.settings import Settings
from qecsweep_kernels.circuit.size import refuse_stream
from qecsweep_kernels.circuit.task import Precision
from qecsweep_kernels.hardware.devices import Device, device_name
from qecsweep_kernels.sampler.engine import Engine, open_engine
from qecsweep_kernels.sampler.program import Program, compile_task


def report(
    name: str, workload: Workload, precision: Precision, devices: Sequence[Device], peers: Sequence[str]
) -> Iterator[str]:
    start = time.perf_counter()
    settings = Settings(
        postselect="all" if workload.postselect else "none", reference="raw", precision=precision
    )
    source = sampled_source(workload.text, settings)
    refuse_stream(source.task.circuit, "A benchmark")
    point = point_of(source, settings)
    program = compile_task(point.task, measurements=workload.records)
    yield (
        f"{name}: width {program.width}, {program.faults_per_shot:.3g} faults a shot, "
        f"compiled in {time.perf_counter() - start:.2f} s"
    )
    for device in devices:
        where = device_name(device) if device == "gpu" else "one core"
        yield _line(f"qecsweep, {where}", _time_ours(program, workload, device))
    for peer in peers:
        yield _line(f"{peer}, one core", time_peer(peer, workload, program.contents.num_detectors))


def _time_ours(program: Program, workload: Workload, device: Device) -> Timing:
    """Kernels are built beforehand. All simulation is timed, from an empty branch cache."""
    for shots in (1, 1 << 16) if device == "gpu" and workload.records else (1,):
        _sample(open_engine(program, 0, device, cache_bytes=0), workload, shots, 0)
    return timed(partial(_sample, open_engine(program, 1, device), workload), workload.seconds)


def _sample(engine: Engine, workload: Workload, shots: int, shot_offset: int) -> int:
    if workload.records:
        # As integers: to sum booleans, CuPy builds a kernel for each new range of sizes.
        batches = engine.record_batches(shots, shot_offset)
        return sum(int(records.discarded.astype(int).sum()) for records in batches)
    return engine.counts(shots, shot_offset).discards


def _line(who: str, timing: Timing | str) -> str:
    if isinstance(timing, str):
        return f"  {who:<34}{timing}"
    return f"  {who:<34}{timing.rate:9.3g} shots/s   {timing.discards / timing.shots:.5f} discarded"
