"""Each place that holds the state: registers to 4 qubits, shared memory to 13, then global memory."""

import math

import numpy as np
import pytest

from oracles.circuits import layered_state, layered_text, measure_all, times
from oracles.sampling import assert_binomial, engine_for, sample
from qecsweep_kernels.errors import CircuitError, TooWideError

DEPTH = 8
PRODUCTS = ["Z0", "X1", "Y2", "Y0*Y1*X2", "X0*Z1*Y2"]


def entangled_t_states(width):
    """Measuring the product of all X's needs every qubit active. Its mean is 2**(-width / 2)."""
    qubits = " ".join(map(str, range(width)))
    product = "*".join(f"X{q}" for q in range(width))
    return f"RX {qubits}\nT {qubits}\nMPP {product}\nOBSERVABLE_INCLUDE(0) rec[-1]"


@pytest.mark.parametrize(
    ("width", "precision"),
    [
        (3, "double"),
        (4, "double"),
        (6, "double"),
        (9, "double"),
        (13, "double"),
        (15, "double"),
        (4, "single"),
        (11, "single"),
        (15, "single"),
        (17, "single"),
        (18, "double"),
    ],
)
def test_amplitudes_match_a_dense_state_vector(width, precision, device):
    text = layered_text(width, DEPTH) + f"EXP_VAL {' '.join(PRODUCTS)}\n" + measure_all(width)
    engine = engine_for(text, device, precision=precision, without=["schedule"])
    count = min(20_000, 1 << 22 >> width)
    shots = sample(engine, count)

    state = layered_state(width, DEPTH)
    assert engine.program.width == width
    for product, value in zip(PRODUCTS, shots.exp_vals.T, strict=True):
        image = times(product.split("*"), state)
        assert value == pytest.approx(
            np.vdot(state, image).real, abs=1e-13 if precision == "double" else 1e-5
        )
    ones = [np.sum(abs(state.take(1, qubit)) ** 2) for qubit in range(width)]
    assert_binomial(shots.observables.sum(axis=0), count, ones)


@pytest.mark.parametrize("width", [9, 14])
def test_a_circuit_measured_at_its_end_is_simulated_once(width, device):
    count = 300_000
    engine = engine_for(layered_text(width, DEPTH) + measure_all(width), device, cache_bytes=0)
    outcomes = sample(engine, count).observables @ (1 << np.arange(width)[::-1])

    assert engine.program.compiled.is_terminal
    assert_binomial(
        np.bincount(outcomes, minlength=1 << width), count, abs(layered_state(width, DEPTH).ravel()) ** 2
    )


def test_readout_noise_and_unmeasured_qubits_still_allow_one_simulation(device):
    count = 200_000
    engine = engine_for(
        layered_text(12, DEPTH) + "M(0.1) 0 1 2 3 4 5 6 7 8 9\nM 0", device, measurements=True
    )
    measurements = sample(engine, count).measurements

    ones = np.array([np.sum(abs(layered_state(12, DEPTH).take(1, qubit)) ** 2) for qubit in range(10)])
    assert engine.program.compiled.is_terminal
    assert_binomial(measurements[:, :10].sum(axis=0), count, 0.1 + 0.8 * ones)
    assert_binomial((measurements[:, 0] ^ measurements[:, 10]).sum(), count, 0.1)


@pytest.mark.gpu
def test_thirty_active_qubits_fit_a_large_card():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 40 << 30:
        pytest.skip("needs 40 GiB")
    text = entangled_t_states(30).replace("T ", "R_Z(0.05) ")
    engine = engine_for(text, "gpu", reference="noiseless")
    assert engine.program.width == 30
    assert_binomial(engine.counts(10**6, 0).errors, 10**6, (1 - math.cos(0.05 * math.pi) ** 30) / 2)
    del engine
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.mark.parametrize(
    ("width", "reason"),
    [(40, r"40 qubits are active here, which needs 1\.64e\+4 GiB"), (1100, "at least 64 qubits")],
)
def test_a_circuit_too_wide_is_refused_with_its_line_and_its_memory(width, reason):
    with pytest.raises(CircuitError, match=reason) as caught:
        engine_for(entangled_t_states(width))
    assert caught.value.line == 2
    assert not isinstance(caught.value, TooWideError), "more memory would not help"


def test_a_state_larger_than_the_free_memory_is_refused(monkeypatch):
    monkeypatch.setattr("qecsweep_kernels.sampler.cpu.backend.CpuBackend.free_bytes", lambda: 1 << 30)
    with pytest.raises(TooWideError, match=r"line 2: 28 qubits .* needs 4 GiB, but the CPU has 1 GiB free"):
        engine_for(entangled_t_states(28))
