"""A herald is found however a circuit or a model spells it, and a check is never taken for one."""

import warnings

import numpy as np
import pytest
import stim
from scipy.stats import binomtest

import qecsweep
from matching.problems import memory_circuit
from qecsweep import Decoder, Sampler
from qecsweep.codes.generators import GENERATORS
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.models.model import ErrorModel

E, SHOTS = 0.3, 20_000


def flagged(qubit, flag):
    cases = [f"X{flag} {letter}{qubit}" for letter in "XYZ"] + [f"X{flag}"]
    names = ["E"] + ["ELSE_CORRELATED_ERROR"] * 3
    lines = [f"{names[i]}({E / (4 - i * E)}) {case}" for i, case in enumerate(cases)]
    return "\n".join([*lines, f"M {flag}\nDETECTOR rec[-1]"])


SPELLINGS = {
    "erase": lambda q: f"HERALDED_ERASE({E}) {q}\nDETECTOR rec[-1]",
    "channel": lambda q: (
        f"HERALDED_PAULI_CHANNEL_1({E / 4}, {E / 4}, {E / 4}, {E / 4}) {q}\nDETECTOR rec[-1]"
    ),
    "padded": lambda q: f"HERALDED_ERASE({E}) {q}\nMPAD 0\nDETECTOR rec[-1] rec[-2]",
    "flag qubit": lambda q: flagged(q, 100 + q),
    "read twice": lambda q: flagged(q, 100 + q) + "\nDETECTOR rec[-1]",
}


def erased_code(spelling):
    """The planar code of distance 3, with perfect checks of both bases around one layer of erasures."""
    data = {(x, y): 5 * y + x for x in range(5) for y in range(5) if (x + y) % 2 == 0}
    checks = [
        "*".join(
            f"{'XZ'[x % 2]}{data[at]}"
            for at in ((x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1))
            if at in data
        )
        for x in range(5)
        for y in range(5)
        if (x + y) % 2
    ]
    measure = f"MPP {' '.join(checks)} Z0*Z10*Z20\n"
    noise = "\n".join(SPELLINGS[spelling](qubit) for qubit in data.values()) + "\n"
    back = 13 + stim.Circuit(noise).num_measurements
    compared = [f"rec[-{i}] rec[-{i + back}]" for i in range(13, 0, -1)]
    outputs = [f"DETECTOR {pair}" for pair in compared[:-1]] + [f"OBSERVABLE_INCLUDE(0) {compared[-1]}"]
    return measure + noise + measure + "\n".join(outputs)


def as_model(circuit, **options):
    return stim.Circuit(circuit).detector_error_model(approximate_disjoint_errors=True, **options)


@pytest.fixture(scope="module")
def best_rate():
    """Half of the chance that the erased qubits hold a logical operator, by brute force."""
    model = ErrorModel(parse_circuit(erased_code("erase")), "whole").merged_errors
    errors = np.hstack([model.detectors.toarray(), model.observables.toarray()])
    effects = [{int("".join(map(str, row[13:])), 2) for row in errors if row[qubit]} for qubit in range(13)]
    rate = 0
    for erased in range(2**13):
        basis = []
        for effect in (e for qubit in range(13) if erased >> qubit & 1 for e in effects[qubit]):
            for vector in basis:
                effect = min(effect, effect ^ vector)
            basis += [effect] * bool(effect)
        rate += (1 in basis) * E ** erased.bit_count() * (1 - E) ** (13 - erased.bit_count()) / 2
    return rate


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("model", ["own", "whole .dem"])
def test_matching_decodes_every_spelling_at_the_best_rate(spelling, model, best_rate, device):
    circuit = erased_code(spelling)
    given = None if model == "own" else as_model(circuit)
    shots = SHOTS if device == "gpu" else SHOTS // 10
    counts = Sampler(circuit, decoder="matching", decoder_model=given, seed=1, device=device).counts(shots)
    assert binomtest(counts.errors, shots, best_rate).pvalue > 1e-4


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_decoder_that_ignores_them_says_so(spelling):
    with pytest.warns(UserWarning, match="pymatching ignores heralds, such as detector 0"):
        Decoder(as_model(erased_code(spelling)), "pymatching")


def test_a_run_says_so_for_a_point_that_only_a_worker_compiles(tmp_path, monkeypatch):
    monkeypatch.setattr("qecsweep.config.preflight.COMPILE_SECONDS", 0)
    (tmp_path / "a.stim").write_text(str(memory_circuit(3, 0.01)))
    (tmp_path / "b.stim").write_text(erased_code("flag qubit"))
    config = {"circuits": f"{tmp_path}/*.stim", "decoder": "pymatching", "stop": {"max_shots": 10}}
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        qecsweep.run(config, tmp_path / "out", local=True, workers=1, device="cpu")
    assert ["ignores heralds" in str(found.message) for found in said].count(True) == 1


STEANE = "\n".join(
    f"error(0.1) {' '.join(f'D{bit}' for bit in range(3) if qubit >> bit & 1)} {'L0' * (qubit % 2 == 0)}"
    for qubit in range(1, 8)
)
ORDINARY = [
    STEANE,
    "error(0.1) D0 L0\nerror(0.1) D0 D1\nerror(0.1) D1",
    *(parse_circuit(str(memory_circuit(d, 0.01, rounds=rounds))) for d in (3, 5) for rounds in (1, 2, 3)),
    parse_circuit(GENERATORS["color_code:superdense_memory_z"](d=3, rounds=2).replace("{p}", "0.01")),
]


@pytest.mark.parametrize("source", ORDINARY, ids=range(len(ORDINARY)))
@pytest.mark.parametrize("form", ["whole", "decomposed"])
def test_checks_are_no_heralds(source, form):
    assert not ErrorModel(source, form).is_herald.any()
