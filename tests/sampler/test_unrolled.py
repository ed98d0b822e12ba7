"""A core as straight code gives the shots of the other simulators."""

import random
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from unittest.mock import patch

import numpy as np
import pytest

from oracles import dense
from oracles.circuits import layered_text, measure_all
from oracles.cupy_on_host import cupy_on_host
from oracles.sampling import engine_for, sample
from qecsweep_kernels.sampler.gpu.unrolling import unroll


def random_text(seed, qubits, length):
    steps = dense.random_circuit(random.Random(seed), qubits, length, max_records=24)
    kept = [step for step in steps if step[0] not in ("EXP_VAL", "R")]
    return layered_text(qubits, 2) + dense.as_text(kept) + "MPP Z0*X1\nDETECTOR rec[-1]\nH 0\nT 0\nH 0\nM 0\n"


def real_text(seed, qubits):
    """Rotations about odd products of Z's, and measurements of X's or of even products of Z's."""
    rng, lines = random.Random(seed), [f"RX {' '.join(map(str, range(qubits)))}"]

    def product(letter, sizes):
        return "*".join(f"{letter}{qubit}" for qubit in rng.sample(range(qubits), rng.choice(sizes)))

    for _ in range(12):
        lines += [f"R_PAULI({rng.uniform(-1, 1):.2f}) {product('Z', [1, 3])}" for _ in range(4)]
        lines += [
            f"E(0.2) {product('Y', [1])}",
            f"MPP {product(*rng.choice([('X', [1, 2, 3]), ('Z', [2])]))}",
        ]
    return "\n".join([*lines, "DETECTOR rec[-3]"])


def assert_unrolled_equals_cpu(text, register_bits, shots, cache_bytes=0):
    """Returns how many jobs were in doubt."""
    unrolled = import_module("qecsweep_kernels.sampler.gpu.unrolled")

    settings = {"postselect": (0,), "measurements": True, "without": ["simulate_once"]}
    cpu, gpu = (engine_for(text, device, cache_bytes=cache_bytes, **settings) for device in ("cpu", "gpu"))
    simulator, undone = gpu._runner.backend._unrolled, []
    expected = cpu.counts(shots, 5)
    with patch.multiple(
        unrolled, UPDATES_BEFORE_BUILDING=0, unroll=partial(unroll, register_bits=register_bits)
    ):
        assert gpu.counts(shots, 5) == expected
        assert simulator._building.result()
    run = simulator.run
    simulator.run = lambda *arguments: undone.append(run(*arguments)) or undone[-1]
    ours, theirs = sample(gpu, shots, 2**32 - 9), sample(cpu, shots, 2**32 - 9)
    assert undone
    assert np.array_equal(ours.discarded, theirs.discarded)
    assert np.array_equal(ours.measurements, theirs.measurements)
    assert gpu.counts(shots, 5) == expected
    return sum(map(len, undone))


@pytest.mark.parametrize("place", ["host", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("text", "register_bits"), [(random_text(1, 6, 150), 3), (real_text(1, 7), 1)], ids=["complex", "real"]
)
def test_its_shots_equal_the_cpus(text, register_bits, place):
    assert unroll(engine_for(text)._runner.packed.tables).is_real == text.startswith("RX")
    with cupy_on_host() if place == "host" else nullcontext():
        shots = 100 if place == "host" else 100_000
        assert assert_unrolled_equals_cpu(text, register_bits, shots, cache_bytes=4000) < 3


def test_a_draw_in_doubt_is_left_to_the_exact_simulator(monkeypatch):
    from qecsweep_kernels.hardware import cuda

    source = cuda.cuda_source
    monkeypatch.setattr(cuda, "cuda_source", lambda *given: source(*given).replace("0x1p-31", "0.02"))
    with cupy_on_host():
        assert assert_unrolled_equals_cpu(layered_text(3, 3, "X_ERROR(0.1)") + measure_all(3, 1), 5, 300) > 10


@pytest.mark.parametrize(
    ("text", "precision"),
    [
        (layered_text(12, 12) + measure_all(12), "double"),
        (layered_text(3, 3) + measure_all(3), "single"),
        (layered_text(3, 3) + "EXP_VAL X0\n" + measure_all(3), "double"),
        (layered_text(3, 300) + measure_all(3), "double"),
    ],
    ids=["wide", "single", "expectation", "long"],
)
def test_other_cores_are_not_unrolled(text, precision):
    assert unroll(engine_for(text, precision=precision)._runner.packed.tables) is None
