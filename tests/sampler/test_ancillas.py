"""The CPU does a rotation that activates a qubit and the measurement after it as one step."""

import math

import numpy as np
import pytest

from oracles.circuits import layered_state, layered_text, times
from oracles.sampling import assert_binomial, engine_for, sample
from qecsweep_kernels.sampler.cpu.ancillas import ANCILLA, with_ancillas
from qecsweep_kernels.sampler.tables.steps import KIND

DEPTH, ANCILLAS, SHOTS = 4, 5, 4000


def product(rng, width, letters="XYZ"):
    return [f"{rng.choice(list(letters))}{qubit}" for qubit in range(width) if rng.random() < 0.7]


def weak_measurements(rng, width):
    """Half-turns, the axis that couples a fresh qubit to the others, and the product then measured."""
    return [
        (
            round(rng.uniform(-2, 2), 3),
            [*product(rng, width), f"{rng.choice(list('XY'))}{ancilla}"],
            [*product(rng, width, "Z"), *[f"Z{ancilla}"] * (rng.random() < 0.7)] or ["Z0"],
        )
        for ancilla in range(width, width + ANCILLAS)
    ]


def after(outcomes, probes, width):
    """The dense state, whose squared norm is the probability of these outcomes."""
    state = np.zeros((2,) * (width + ANCILLAS), complex)
    state[(..., *[0] * ANCILLAS)] = layered_state(width, DEPTH)
    for outcome, (half_turns, axis, measured) in zip(outcomes, probes, strict=True):
        angle = math.pi * half_turns / 2
        state = math.cos(angle) * state - 1j * math.sin(angle) * times(axis, state)
        state = (state + (-1) ** int(outcome) * times(measured, state)) / 2
    return state


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("width", [2, 3, 4, 7])
def test_weak_measurements_match_a_dense_state_vector(width, precision):
    rng, joined = np.random.default_rng(width), 0
    for _ in range(8):
        probes, watched = weak_measurements(rng, width), [product(rng, width) or ["X0"] for _ in range(6)]
        text = layered_text(width, DEPTH)
        for half_turns, axis, measured in probes:
            text += f"R_PAULI({half_turns}) {'*'.join(axis)}\nMPP {'*'.join(measured)}\n"
        text += f"EXP_VAL {' '.join('*'.join(factors) for factors in watched)}"
        engine = engine_for(text, measurements=True, precision=precision, without=["schedule", "defer"])
        shots = sample(engine, SHOTS)
        joined += np.sum(with_ancillas(engine._runner.packed.tables.steps)[:, KIND] == ANCILLA)

        for outcomes, first, count in zip(
            *np.unique(shots.measurements, axis=0, return_index=True, return_counts=True), strict=True
        ):
            state = after(outcomes, probes, width)
            chance = np.vdot(state, state).real
            expected = [np.vdot(state, times(factors, state)).real / chance for factors in watched]
            assert_binomial(count, SHOTS, chance)
            assert shots.exp_vals[first] == pytest.approx(
                expected, abs=1e-12 if precision == "double" else 1e-4
            )
    assert joined >= 16
