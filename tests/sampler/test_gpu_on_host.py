"""The GPU's kernels and launch code, run on the host, give the CPU's shots."""

import numpy as np
import pytest
import stim

from oracles.circuits import layered_text, measure_all
from oracles.cuda_on_host import HostKernel
from oracles.cupy_on_host import cupy_on_host
from oracles.sampling import engine_for, sample

SURFACE = str(
    stim.Circuit.generated(
        "surface_code:rotated_memory_z",
        distance=3,
        rounds=9,
        after_clifford_depolarization=0.004,
        before_measure_flip_probability=0.004,
    )
)
EXCLUSIVE = """
H 0
HERALDED_ERASE(0.2) 0 1 2
E(0.3) X1
ELSE_CORRELATED_ERROR(0.5) X2
DEPOLARIZE1(0.1) 0 1
M 0 1 2
DETECTOR rec[-1] rec[-5]
DETECTOR rec[-3]
OBSERVABLE_INCLUDE(0) rec[-2]
"""
MANY_FAULTS = f"REPEAT 70 {{{EXCLUSIVE}R 0 1 2\nDEPOLARIZE1(0.3) 0 1 2\n}}"
MANY_COINS = "REPEAT 135 {\nRX 0\nM 0\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]\n}"


def rotated(width):
    return layered_text(width, 3, "DEPOLARIZE1(0.02)") + "EXP_VAL X0*Z1\n" + measure_all(width, 1)


CASES = {
    "clifford": (SURFACE, {}, 3000),
    "measurements": (SURFACE, {"measurements": True}, 500),
    "closing fault": (SURFACE, {"postselect": tuple(range(8, 40))}, 3000),
    "heralds and coins": (EXCLUSIVE, {"postselect": (0,), "measurements": True}, 1000),
    "two blocks of coins": (MANY_COINS, {"postselect": (3, 130), "measurements": True}, 300),
    "long rows": (MANY_FAULTS, {"measurements": True}, 40),
    "long rows through the core": ("R_Y(0.3) 99\nM 99\nDETECTOR rec[-1]\n" + MANY_FAULTS, {}, 40),
    "registers": (rotated(3), {"postselect": (0,)}, 1000),
    "part of a warp": (rotated(6), {}, 100),
    "block": (rotated(11), {}, 6),
    "single precision": (rotated(5), {"precision": "single"}, 50),
    "global memory": (rotated(14), {}, 2),
}


@pytest.mark.parametrize("case", CASES)
def test_counts_and_records_equal_the_cpus(case):
    text, settings, shots = CASES[case]
    results = []
    with cupy_on_host():
        for device in ("cpu", "gpu"):
            engine = engine_for(text, device, without=["schedule"], **settings)
            results.append((engine.counts(shots, 77), sample(engine, shots, 77)))
    (cpu_counts, cpu), (gpu_counts, gpu) = results
    assert engine.program.width == text.count("R_Y")
    kept = ~cpu.discarded
    assert kept.any()
    assert (gpu_counts.discards, gpu_counts.errors) == (cpu_counts.discards, cpu_counts.errors)
    assert gpu_counts.observable_errors == cpu_counts.observable_errors
    assert (gpu.discarded == cpu.discarded).all()
    for name in ("detectors", "observables", "exp_vals", *["measurements"] * ("measurements" in settings)):
        np.testing.assert_allclose(getattr(gpu, name)[kept], getattr(cpu, name)[kept], atol=1e-6)


def test_rows_too_long_for_shared_memory_equal_the_cpus():
    with cupy_on_host(shared_bytes=1024):
        cpu, gpu = (sample(engine_for(MANY_FAULTS, device), 40) for device in ("cpu", "gpu"))
    assert np.array_equal(cpu.detectors, gpu.detectors)


def test_the_host_tells_of_a_barrier_that_is_never_met_and_of_a_write_past_shared_memory():
    source = """extern "C" __global__ void faulty(long long kind) {
        extern __shared__ int words[];
        if (kind) words[threadIdx.x] = 0;
        else if (threadIdx.x % 2) __syncwarp();
        else __syncthreads();
    }"""
    kernel = HostKernel(source, "faulty", "-O0")
    with pytest.raises(AssertionError, match="never reach"):
        kernel((1,), (64,), (0,))
    with pytest.raises(AssertionError, match="past its dynamic"):
        kernel((1,), (64,), (1,), shared_mem=252)
    kernel((1,), (64,), (1,), shared_mem=256)
