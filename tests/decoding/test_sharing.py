"""One derivation for every strength of a circuit's noise, against Stim's model at each strength."""

import random
import re
from dataclasses import fields

import numpy as np
import pytest
import stim

from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.matching.graph import matching_graph
from qecsweep_kernels.decoders.models import model as models
from qecsweep_kernels.decoders.models import sharing
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.models.table import ErrorTable, error_table

CODES = ["repetition_code:memory", "surface_code:rotated_memory_x", "surface_code:unrotated_memory_z"]
STRENGTHS = [(1e-3, 2e-3, 3e-3, 4e-3), (0.01,) * 4, (0.4, 0, 0.49, 0.3), (1e-9, 1e-8, 0, 1e-7)]
READ = "M 0\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]"
NOISY_GATES = """
RX 2 3
E({a}) X0 X1
Y_ERROR({b}) 0 2
I_ERROR(0.7) 0
REPEAT 3 {{
    REPEAT 20 {{
        Z_ERROR[mine]({a}) 3
        MRX({b}) 3
        DETECTOR rec[-1]
    }}
    MR({a}) 0
    DETECTOR rec[-1]
}}
MXX({a}) 2 3
MPP({b}) Z0*Z1
MPAD({a}) 0
MX({b}) 2
DETECTOR rec[-4]
DETECTOR rec[-3] rec[-2]
DETECTOR rec[-1]
OBSERVABLE_INCLUDE(1) rec[-1]
"""


def memory(code, strengths, rounds=12):
    names = ["after_clifford_depolarization", "before_round_data_depolarization"]
    names += ["before_measure_flip_probability", "after_reset_flip_probability"]
    noise = dict(zip(names, strengths, strict=True))
    return str(stim.Circuit.generated(code, distance=3, rounds=rounds, **noise))


def assert_is_stims(circuit, is_shared=True):
    model = ErrorModel(parse_circuit(circuit), "edges")
    plain = stim.Circuit(circuit).without_tags()
    stims = plain.detector_error_model(decompose_errors=True, approximate_disjoint_errors=True)
    assert (model.unmended.shared is not None) == is_shared
    assert (model.num_detectors, model.num_observables) == (stims.num_detectors, stims.num_observables)
    ours, theirs = model.unmended.table, error_table(stims)
    for field in fields(ErrorTable):
        np.testing.assert_allclose(getattr(ours, field.name), getattr(theirs, field.name), rtol=1e-12)
    assert model.unmended.dem == stims


@pytest.mark.parametrize("strengths", STRENGTHS)
@pytest.mark.parametrize("code", CODES)
def test_a_memorys_shared_model_is_stims(code, strengths):
    assert_is_stims(memory(code, strengths))


@pytest.mark.parametrize(("a", "b"), [(0.01, 0.2), (0.2, 0.2), (0, 0.2)])
def test_every_independent_channel_is_shared(a, b):
    assert_is_stims(NOISY_GATES.format(a=a, b=b))


@pytest.mark.parametrize(
    "noise",
    [
        "X_ERROR(0) 0",
        "X_ERROR(0.5) 0",
        "DEPOLARIZE1(0.7) 0",
        "PAULI_CHANNEL_1(0.1, 0.2, 0.05) 0",
        "E(0.1) X0\nELSE_CORRELATED_ERROR(0.2) Y0",
        "HERALDED_ERASE(0.1) 0",
    ],
)
def test_other_noise_is_derived_at_its_own_strength(noise):
    assert_is_stims(f"{noise}\n{READ}", is_shared=False)


def test_a_grid_is_derived_once(monkeypatch):
    derived, derive = [], models._derived
    monkeypatch.setattr(models, "_derived", lambda *args: derived.append(args) or derive(*args))
    grid = [memory(CODES[1], (p, 2 * p, 3 * p, p), rounds=7) for p in (0.001, 0.002, 0.005)]
    totals = [ErrorModel(parse_circuit(text), "edges").table.probabilities.sum() for text in grid]
    assert len(derived) == 1
    assert totals[0] < totals[1] < totals[2]


def device(seed):
    """Each instruction has one of 30 rates, so two devices group them differently."""
    rng = random.Random(seed)
    return re.sub(r"\(0.01\)", lambda _: f"({rng.randint(1, 30) / 1000})", memory(CODES[1], (0.01,) * 4, 9))


def test_devices_with_rates_of_their_own_are_derived_once(monkeypatch):
    derived, derive = [], models._derived
    monkeypatch.setattr(models, "_derived", lambda *args: derived.append(args) or derive(*args))
    totals = {ErrorModel(parse_circuit(device(seed)), "edges").table.probabilities.sum() for seed in range(3)}
    assert (len(derived), len(totals)) == (1, 3)
    assert_is_stims(device(3))


def test_how_the_noise_is_tagged_changes_no_bit_of_a_chance(monkeypatch):
    by_instruction = ErrorModel(parse_circuit(device(0)), "edges").table
    monkeypatch.setattr(sharing, "_FEW_CLASSES", 1000)
    by_class = ErrorModel(parse_circuit(device(0)), "edges").table
    assert by_instruction.probabilities.tobytes() == by_class.probabilities.tobytes()


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("strengths", STRENGTHS[:2])
def test_a_long_loops_parts_give_the_graph_of_its_whole_errors(code, strengths):
    circuit = parse_circuit(memory(code, strengths, rounds=200))
    whole, parts = (ErrorModel(circuit, "edges", only_edges=only) for only in (False, True))

    ours, theirs = matching_graph(parts), matching_graph(whole)

    assert len(parts.table.detectors) < len(whole.table.detectors)
    assert all(
        np.array_equal(getattr(ours, name), getattr(theirs, name)) for name in ("ends", "weights", "flips")
    )


def test_a_long_loop_that_needs_mending_keeps_its_whole_errors():
    text = stim.Circuit.generated(CODES[1], distance=2, rounds=200, after_clifford_depolarization=0.01)
    circuit = parse_circuit(str(text))
    whole, parts = (ErrorModel(circuit, "edges", only_edges=only) for only in (False, True))

    assert len(whole.ambiguity.edges)
    assert parts.table.lines() == whole.table.lines()
