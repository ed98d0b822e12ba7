"""Runs every CUDA kernel on small inputs, for NVIDIA's checkers. Those of CuPy itself are left out of one.

compute-sanitizer --tool memcheck python benchmarks/sanitize.py [PART...]
compute-sanitizer --tool racecheck --kernel-name-exclude kns=cupy_ python benchmarks/sanitize.py [PART...]
"""

import sys
from pathlib import Path

import cupy

sys.path.remove(str(Path(__file__).resolve().parent))  # its splitting.py would hide the tests' folder
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from matching.problems import memory_circuit
from oracles.circuits import layered_text, measure_all
from oracles.rare import mixed_text
from oracles.sampling import engine_for
from qecsweep import Sampler
from qecsweep.codes.generators import GENERATORS
from qecsweep_kernels.estimators.splitting.ladder import Splitter
from qecsweep_kernels.estimators.stratified.sampler import StrataSampler
from qecsweep_kernels.sampler.gpu import unrolled
from splitting.models import mover_for, repetition_text


def exercise(title, text, shots, **settings):
    engine = engine_for(text, "gpu", measurements=True, **settings)
    counts, records = engine.counts(shots, 100), engine.records(shots, 100)
    assert counts.discards == records.discarded.sum()
    print(f"{title}: width {engine.program.width}, {counts.discards} of {shots} discarded", flush=True)


def decode(title, circuit, shots, **settings):
    print(
        f"{title}, {settings}: {Sampler(circuit, device='gpu', seed=1, **settings).counts(shots)}", flush=True
    )


def with_loss(circuit):
    return str(circuit).replace("DEPOLARIZE1", "LOSS")


def cores():
    for width, shots, precision in (
        (3, 600, "double"),
        (7, 60, "single"),
        (10, 12, "double"),
        (15, 2, "double"),
    ):
        noisy = layered_text(width, 8, "DEPOLARIZE1(0.02)") + "EXP_VAL X0*Z1\n" + measure_all(width, 1)
        exercise("core", noisy, shots, postselect=(0,), precision=precision)
    exercise("full cache", layered_text(5, 4, "X_ERROR(0.1)") + measure_all(5), 300, cache_bytes=2000)
    exercise("terminal", layered_text(10, 5) + measure_all(10), 500)


def unrolling():
    unrolled.UPDATES_BEFORE_BUILDING = 0
    engine = engine_for(layered_text(7, 4, "X_ERROR(0.1)") + measure_all(7), "gpu", cache_bytes=0)
    counts = engine.counts(100, 0)
    assert engine._runner.backend._unrolled._building.result()
    assert engine.counts(100, 0) == counts
    print("unrolled:", counts, flush=True)


def faults():
    exercise("erasures", mixed_text(0.1), 2000, postselect=(0, 1))
    exercise("closing fault", str(memory_circuit(3, 0.01)), 5000, postselect=tuple(range(24)))
    exercise("silent faults", str(memory_circuit(3, 0.01)), 5000, postselect=tuple(range(12)))
    exercise("long rows", str(memory_circuit(13, 0.01)), 50)
    for text, detectors in (mixed_text, 2), (lambda p: str(memory_circuit(3, p)), 24):
        programs = [engine_for(text(p), postselect=tuple(range(detectors))).program for p in (0.01, 0.02)]
        print("stratum:", StrataSampler(programs, 1, "gpu", None).measure(2, 5000, 0).counts, flush=True)


def table():
    for d, p, shots in (3, 0.005, 300), (5, 0.02, 100), (9, 0.02, 6):
        decode(f"d = {d}", memory_circuit(d, p), shots, decoder="matching", gaps=True)


def regions():
    for p in 0.002, 0.02:
        decode(f"p = {p}", memory_circuit(5, p), 60, decoder="correlated_matching", gaps=True)
    decode("loss", with_loss(memory_circuit(5, 0.01)), 60, decoder="matching")


def belief():
    for decoder in "relay", "belief_propagation":
        decode("d = 5", memory_circuit(5, 0.008), 24, decoder=decoder)
    decode("loss", with_loss(memory_circuit(5, 0.01)), 8, decoder="relay")
    one_graph = {"name": "relay", "two_passes": False, "shortcuts": False, "fallback": False, "legs": 2}
    decode("a team of blocks", memory_circuit(11, 0.004), 4, decoder=one_graph)
    colour = GENERATORS["color_code:superdense_memory_z"](d=5).replace("{p}", "0.004")
    decode("colour code", colour, 16, decoder={"name": "best", "effort": 2})


def frames():
    decode("relaxation", str(memory_circuit(3, 0.01)).replace("DEPOLARIZE1", "AMPLITUDE_DAMPING"), 200)


def beam():
    for width in 32, 256, 4096:
        decode("d = 3", memory_circuit(3, 0.01), 4, decoder={"name": "beam", "width": width}, gaps=True)


def splitting():
    mover = mover_for(repetition_text(9, "X_ERROR(0.01)"), device="gpu")
    print("splitting:", *Splitter(mover).populations(64, 1, range(1), 64), flush=True)


PARTS = {
    part.__name__: part
    for part in (cores, unrolling, faults, table, regions, belief, frames, beam, splitting)
}
cupy.cuda.set_allocator(None)  # in a pool, a write past an array's end would land unseen in the next
for name in sys.argv[1:] or PARTS:
    PARTS[name]()
