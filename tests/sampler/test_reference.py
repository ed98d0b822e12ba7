import random

import numpy as np
import pytest
import stim

from oracles import dense
from oracles.sampling import assert_binomial, engine_for, sample
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.circuit.task import Task
from qecsweep_kernels.sampler.program import compile_task

DETECT = "\nDETECTOR rec[-1]\n"


def program_of(text):
    return compile_task(Task(parse_circuit(text)))


@pytest.mark.parametrize(
    ("text", "bit", "is_random"),
    [
        ("X 0\nM 0", 1, False),
        ("X_ERROR(1) 0\nM(1) 0", 0, False),
        ("HERALDED_ERASE(1) 0", 0, False),
        ("H 0\nM 0", 0, True),
        ("H 0\nM !0", 1, True),
        ("X 0\nH 0\nM 0", 0, True),
        ("H 0\nMPP !Z0", 1, True),
        ("H 0\nCX 0 1\nX 1\nR 0\nM 1", 1, True),
        ("R_X(0.49) 0\nM 0", 0, True),
        ("R_X(0.51) 0\nM 0", 1, True),
        ("R_X(0.5000000001) 0\nM 0", 0, True),
        ("R_X(0.50000001) 0\nM 0", 1, True),
        ("R_X(0.7) 0\nCX 0 1\nR 0\nM 1", 1, True),
        ("R_X(0.3) 0\nR_X(0.7) 0\nM 0", 1, False),
        ("R_X[noise](0.9) 0\nM 0", 0, False),
        ("R_X[noise](1) 0\nM 0", 0, False),
        ("R_X[Noise](0.9) 0\nM 0", 1, True),
        ("X[noise] 0\nM 0", 1, False),
    ],
)
def test_the_reference_takes_the_likelier_outcome_without_noise_and_plus_one_in_a_tie(text, bit, is_random):
    program = program_of(text + DETECT)

    assert program.reference == (bit,)
    assert program.random_detectors == ((0,) if is_random else ())


def test_the_reference_of_random_circuits_is_the_likeliest_path_of_a_state_vector():
    rng, flagged, truly_random = random.Random(11), 0, 0
    for _ in range(60):
        circuit = dense.random_circuit(rng, 3, 25, noise=False)
        parities = [rng.sample(range(6), rng.randint(1, 3)) for _ in range(8)]
        text = dense.as_text(circuit) + "".join(
            f"DETECTOR {' '.join(f'rec[{index - 6}]' for index in parity)}\n" for parity in parities
        )

        def detectors(records, parities=parities):
            return tuple(sum(int(records[index]) for index in parity) % 2 for parity in parities)

        program = program_of(text)

        assert program.reference == detectors(dense.likeliest_records(circuit, 3)), text
        differs = sum(
            probability * np.not_equal(detectors(records), program.reference)
            for records, probability in dense.simulate(circuit, 3)[0].items()
        )
        assert all(differs[index] > 1e-12 for index in program.random_detectors), text
        assert set(np.flatnonzero(differs > 0.3)) <= set(program.random_detectors), text
        flagged += len(program.random_detectors)
        truly_random += int((differs > 1e-9).sum())
    assert flagged > 0.98 * truly_random > 200


def test_the_reference_of_clifford_circuits_is_stims():
    rng = random.Random(12)
    for _ in range(100):
        steps = dense.random_circuit(rng, 4, 40, noise=False)
        text = dense.as_text(step for step in steps if step[0] not in ("R_PAULI", "EXP_VAL"))
        each_record = "".join(f"DETECTOR rec[{index - 6}]\n" for index in range(6))

        assert program_of(text + each_record).reference == tuple(stim.Circuit(text).reference_sample()), text


@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
@pytest.mark.parametrize("seed", [1, 2])
def test_no_detector_of_a_coherent_circuit_is_inverted_by_seed_or_cache(device, seed, cache_bytes):
    text = (
        "REPEAT 20 {\nR_X(0.2) 0\nMR 0\nDETECTOR rec[-1]\n}\nR_X(0.8) 0\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]"
    )
    engine = engine_for(text, device, seed=seed, cache_bytes=cache_bytes, reference="noiseless")

    shots = sample(engine, 20_000)

    assert engine.program.reference == (0,) * 20 + (1,)
    outputs = np.hstack([shots.detectors, shots.observables])
    assert_binomial(outputs.sum(axis=0), 20_000, np.sin(0.1 * np.pi) ** 2)


@pytest.mark.parametrize(
    ("reference", "discarded", "wrong"), [("noiseless", 0.1, 0.2), ("raw", 0.9, 0.8), ((1, 0), 0.1, 0.8)]
)
def test_the_reference_is_xored_into_outputs_before_post_selection(device, reference, discarded, wrong):
    text = "X 0 1\nM(0.1) 0\nM(0.2) 1\nDETECTOR rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-1]"

    counts = engine_for(text, device, reference=reference, postselect=(0,)).counts(100_000, 0)

    assert_binomial(counts.discards, counts.shots, discarded)
    assert_binomial(counts.errors, counts.shots - counts.discards, wrong)
