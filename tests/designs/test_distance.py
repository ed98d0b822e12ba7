import lzma
from itertools import combinations

import numpy as np
import pytest
import stim

from oracles.cupy_on_host import cupy_on_host
from qecsweep import InputError
from qecsweep.codes.generators import GENERATORS
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.estimators.distance.circuits import faults_of, lightest_of
from qecsweep_kernels.estimators.distance.crowd import crowd_descents


def generated(name, **arguments):
    return GENERATORS[name](**arguments).replace("{p}", "0.001")


def random_model(seed, degree):
    random = np.random.default_rng(seed)
    lines = set()
    while len(lines) < 16:
        lit = sorted(random.choice(11, random.integers(max(1, degree - 2), degree + 1), replace=False))
        lines.add(" ".join(f"D{detector}" for detector in lit))
    flips = [random.choice(["", "", "", "L0", "L1"]) for _ in lines]
    return "\n".join(f"error(0.01) {lit} {flip}" for lit, flip in zip(sorted(lines), flips, strict=True))


def is_logical(lines):
    flipped = set()
    for line in lines:
        flipped ^= set(line.split()[1:])
    return bool(flipped) and all(name[0] == "L" for name in flipped)


def assert_faults_flip_an_observable_unseen(text, faults):
    """Stim runs the noiseless circuit with just these faults, each written in at its line and pass."""
    by_line = {}
    for fault in faults:
        by_line.setdefault(fault.line, []).append(fault)
    flat, body, count = [], None, 0
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith("REPEAT"):
            body, count = [], int(line.split()[1])
        elif line == "}":
            flat += [(*each, (turn + 1,)) for turn in range(count) for each in body]
            body = None
        else:
            flat.append((number, line, ())) if body is None else body.append((number, line))
    lines = []
    for number, line, turn in flat:
        lines += [f"E(1) {fault.effect}" for fault in by_line.get(number, ()) if fault.repetition == turn]
        lines += [] if "(0.001)" in line else [line]
    events, flips = (
        stim.Circuit("\n".join(lines)).compile_detector_sampler().sample(1, separate_observables=True)
    )
    assert flips.any()
    assert not events.any()


@pytest.mark.parametrize("degree", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_the_distance_of_a_small_model_is_that_of_brute_force(seed, degree):
    lines = (text := random_model(seed, degree)).split("\n")
    least = next(size for size in range(1, 17) if any(map(is_logical, combinations(lines, size))))

    found = lightest_of(text, effort=0.02)

    assert len(found.errors) == least
    assert found.is_exact or (degree > 2 and least > 3)
    assert is_logical(lines[fault.line - 1] for fault in faults_of(text, found.errors))


@pytest.mark.parametrize("task", ["surface_code:rotated_memory_x", "surface_code:cz_memory_z"])
def test_a_matchable_circuit_has_an_exact_distance_and_real_faults(task):
    circuit = parse_circuit(text := generated(task, d=5, rounds=4))
    found = lightest_of(circuit)

    assert (len(found.errors), found.is_exact) == (len(stim.Circuit(text).shortest_graphlike_error()), True)
    assert_faults_flip_an_observable_unseen(text, faults_of(circuit, found.errors))


@pytest.mark.parametrize("seed", range(10))
def test_the_shortest_cycle_of_a_graph_without_a_boundary_is_that_of_stim(seed):
    random = np.random.default_rng(seed)
    edges = {tuple(sorted(random.choice(60, 2, replace=False))) for _ in range(75)}
    text = "\n".join(f"error(0.1) D{a} D{b} {random.choice(['', '', 'L0', 'L1'])}" for a, b in sorted(edges))
    assert len(lightest_of(text).errors) == len(stim.DetectorErrorModel(text).shortest_graphlike_error())


def test_observables_of_two_bases_are_exact_and_only_the_scored_count():
    chains = [f"{o} D{k}" for o, k in (("L0", 0), ("L1", 10))] + ["D3", "D14"]
    chains += [f"D{k} D{k + 1}" for k in (0, 1, 2, 10, 11, 12, 13)] + ["D1 D2 D11 D12"]
    text = "\n".join(f"error(0.01) {flips}" for flips in chains)

    both, second = lightest_of(text), lightest_of(text, [1])

    assert (len(both.errors), both.is_exact, len(second.errors), second.is_exact) == (5, True, 6, True)


@pytest.mark.parametrize(("code", "published"), [("bb144", 10)])
def test_the_search_finds_the_published_bound_of_a_bicycle_circuit(code, published):
    circuit = parse_circuit(text := generated("bivariate_bicycle:memory_z", code=code, rounds=3))
    found = lightest_of(circuit, effort=0.25)

    assert (len(found.errors), found.is_exact) == (published, False)
    assert_faults_flip_an_observable_unseen(text, faults_of(circuit, found.errors))


def test_the_search_finds_the_bound_of_the_public_gross_circuit(circuits_dir):
    text = lzma.decompress((circuits_dir / "codes/bb144_p001.stim.xz").read_bytes()).decode()
    assert len(lightest_of(parse_circuit(text)).errors) <= 10


def crowd(device):
    text = random_model(1, 4)
    found = crowd_descents(ErrorModel(text, "whole").merged_errors, 2, np.random.default_rng(0), device)
    assert is_logical(text.split("\n")[row] for row in found)
    return found.tolist()


def test_the_gpus_descents_on_the_host_are_those_of_the_cpu():
    with cupy_on_host():
        found = crowd("gpu")
    assert found == crowd("cpu")


def test_descents_are_the_same_on_each_device(device):
    assert crowd(device) == crowd("cpu")


def test_a_fault_names_the_users_qubits_and_results():
    circuit = parse_circuit(
        "X_ERROR(0.1) 900\nTICK\nM 900\nM(0.1) 5\nDETECTOR rec[-1] rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-1]"
    )
    faults = faults_of(circuit, lightest_of(circuit).errors)
    assert [(f.line, f.effect, f.flips) for f in faults] == [(1, "X900", "D0"), (4, "result 1", "D0 L0")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("M 0\nOBSERVABLE_INCLUDE(0) rec[-1]", "no noise"),
        ("M(0.1) 0\nDETECTOR rec[-1]", "no observable"),
        ("REPEAT 2000000 {\nM(0.1) 0\nDETECTOR rec[-1]\n}", "fewer rounds"),
    ],
)
def test_a_circuit_without_a_distance_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        lightest_of(parse_circuit(text))
