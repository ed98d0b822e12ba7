"""Weights that change by the shot: with heralds, and in the second pass of correlated matching."""

import math
from dataclasses import replace

import numpy as np
import pymatching
import pytest
import stim
from scipy.stats import binomtest

from matching.problems import edge_model, memory_model, problem_of, sample_rows, solved
from oracles.leaky import memory
from qecsweep import Sampler
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.decoders.matching.decoder import MatchingProblem
from qecsweep_kernels.decoders.matching.graph import matching_graph
from qecsweep_kernels.decoders.matching.host import HostMatcher
from qecsweep_kernels.decoders.matching.twin.match import TwinMatcher
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.shots.bits import bytes_to_words, pack, word_count


def erased_code(d, erasure, flip=0.0):
    """The planar code with noise on its data qubits alone, and a detector on each herald."""
    circuit = stim.Circuit.generated(
        "surface_code:unrotated_memory_z", distance=d, rounds=1, before_round_data_depolarization=0.5
    )
    (place,) = (i for i, instruction in enumerate(circuit) if instruction.name == "DEPOLARIZE1")
    qubits = " ".join(str(target.value) for target in circuit[place].targets_copy())
    heralds = "".join(f"\nDETECTOR rec[-{i + 1}]" for i in range(len(qubits.split())))
    noise = stim.Circuit(f"X_ERROR({flip}) {qubits}\nHERALDED_ERASE({erasure}) {qubits}{heralds}")
    return circuit[:place] + noise + circuit[place + 1 :]


def model_and_shots(circuit, shots):
    model = circuit.detector_error_model(decompose_errors=True, approximate_disjoint_errors=True)
    events, flips = circuit.compile_detector_sampler(seed=1).sample(shots, separate_observables=True)
    rows = bytes_to_words(np.packbits(events, axis=1, bitorder="little"), word_count(model.num_detectors))
    return model, events, rows, flips[:, 0]


def rebuilt_weight(model, heralds, events, flip):
    """By PyMatching, on a graph in which each erased qubit's edge is free."""
    matching, defects = pymatching.Matching(), np.zeros(model.num_detectors, np.uint8)
    for error in model.flattened():
        fired = sorted(t.val for t in error.targets_copy() if t.is_relative_detector_id())
        if error.type == "error" and fired[0] < heralds and len(fired) > 1:
            chance = 0.5 if events[fired[0]] else flip or 1e-18
            add = matching.add_edge if len(fired) == 3 else matching.add_boundary_edge
            add(*fired[1:], weight=math.log((1 - chance) / chance))
            defects[fired[1:]] = events[fired[1:]]
    return matching.decode(defects[: matching.num_detectors], return_weight=True)[1]


def rebuilt_gap(problem, row):
    """By two matchings of PyMatching's, on a graph with the weights that this shot's heralds give."""
    graph, fired = problem.graph, np.unpackbits(row.view(np.uint8), bitorder="little")
    weights, by_herald = graph.weights.copy(), graph.reweights
    holds = fired[by_herald.causes - len(weights)] == 1
    np.minimum.at(weights, by_herald.errors[holds], by_herald.weights[holds])
    fixed = replace(graph, weights=weights, reweights=by_herald.renumbered(errors=np.full(len(weights), -1)))
    return solved(replace(problem, graph=fixed), row[None], HostMatcher).gaps[0]


@pytest.mark.parametrize("flip", [0, 0.04])
def test_heralded_weights_equal_those_of_pymatching_rebuilt_for_each_shot(regions, flip):
    model, events, rows, _ = model_and_shots(erased_code(5, 0.25, flip), max(int(400 * regions.share), 40))
    problem = problem_of(model, (0,))
    on_device, on_cpu = solved(problem, rows, regions.open, regions.xp), solved(problem, rows, TwinMatcher)
    expected = [rebuilt_weight(model, 41, shot, flip) for shot in events]
    np.testing.assert_allclose(on_device.weights * problem.graph.unit, expected, atol=1e-4)
    assert on_device.weights.any() == bool(flip)
    assert (on_device.weights == on_cpu.weights).all()
    assert (on_device.gaps == on_cpu.gaps).all()
    assert on_cpu.gaps[:40].tolist() == [rebuilt_gap(problem, row) for row in rows[:40]]


@pytest.mark.parametrize("correlated", [False, True])
def test_the_cpu_breaks_every_tie_as_the_gpu_does(regions, correlated):
    text = memory(5, 3, "LOSS(0.02)", p=0.005)
    detectors = Sampler(text, seed=1, device="cpu").sample(max(int(10_000 * regions.share), 100)).detectors
    graph = matching_graph(ErrorModel(parse_circuit(text), "edges"), True, correlated)
    # With an observable for each edge, equal predictions are equal matchings.
    problem = MatchingProblem(replace(graph, flips=np.eye(len(graph.ends), dtype=bool)))
    on_device = solved(problem, pack(detectors), regions.open, regions.xp)
    on_cpu = solved(problem, pack(detectors), TwinMatcher)
    assert on_cpu.flips.any(axis=1).mean() > 0.9
    assert (on_device.flips == on_cpu.flips).all()
    assert (on_device.weights == on_cpu.weights).all()


@pytest.mark.gpu
@pytest.mark.parametrize("decoder", ["matching", "correlated_matching"])
@pytest.mark.parametrize("settings", [{}, {"gaps": True}, {"min_gap": 10}], ids=str)
def test_heralded_counts_are_the_same_on_both_devices(decoder, settings):
    text = memory(7, 7, "LOSS(0.01)", p=0.003)
    on_cpu, on_gpu = (
        Sampler(text, decoder=decoder, seed=1, device=device, **settings).counts(10_000)
        for device in ("cpu", "gpu")
    )
    assert on_cpu == on_gpu
    assert on_cpu.errors


def test_pure_erasure_has_its_threshold_at_one_half(regions):
    def rate(d, erasure):
        model, _, rows, flips = model_and_shots(erased_code(d, erasure), shots)
        matched = solved(problem_of(model), rows, regions.open, regions.xp)
        assert not matched.weights.any()
        return int((matched.flips[:, 0] != flips).sum())

    shots = max(int(20_000 * regions.share), 250)
    assert rate(7, 0.35) < rate(3, 0.35)
    assert rate(7, 0.65) > rate(3, 0.65)
    # By self-duality the erased edges cross with probability 1/2, and then half of the guesses are wrong.
    for d in (3, 7):
        assert binomtest(rate(d, 0.5), shots, 0.25).pvalue > 1e-4


def test_a_detector_with_only_a_boundary_edge_is_no_herald():
    model = edge_model("error(0.1) D0 L0\nerror(0.01) D0 ^ D1\nerror(0.1) D1 D2\nerror(0.1) D2")
    assert not model.is_herald.any()


def split_by_basis(model):
    """Of a rotated memory, in which the two bases' detectors make a chessboard."""
    basis = {index: (x + y) // 2 % 2 for index, (x, y, _) in model.get_detector_coordinates().items()}
    lines = []
    for error in (line for line in model.flattened() if line.type == "error"):
        parts = [], []
        for group in error.target_groups():
            parts[int(basis[group[0].val])].extend(map(str, group))
        odd = (" ".join(target for target in part if part.count(target) % 2) for part in parts)
        lines.append(f"error({error.args_copy()[0]}) {' ^ '.join(filter(None, odd))}")
    return stim.DetectorErrorModel("\n".join(lines))


def test_correlated_matching_predicts_as_pymatchings_does_with_an_edge_in_each_basis(regions):
    model = memory_model(5, 0.01)
    rows = sample_rows(model, 3000)
    peer = pymatching.Matching.from_detector_error_model(split_by_basis(model), enable_correlations=True)
    events = rows.view(np.uint8)[:, :15].copy()
    flips = peer.decode_batch(events, bit_packed_shots=True, enable_correlations=True)
    # The shots that correlations decide, and some others.
    chosen = np.r_[np.flatnonzero(flips != peer.decode_batch(events, bit_packed_shots=True))[:80], 0:40]
    problem, rows, flips = problem_of(model, None, True), rows[chosen], flips[chosen]
    on_device, on_cpu = solved(problem, rows, regions.open, regions.xp), solved(problem, rows, TwinMatcher)
    assert (on_device.weights == on_cpu.weights).all()
    assert (on_device.flips == on_cpu.flips).all()
    # A tie in the first pass changes the second one's weights.
    assert (on_cpu.flips == flips).mean() > 0.95


def test_the_second_pass_takes_the_conditional_chance(regions):
    # Alone, D1 goes to its own boundary. Given D0, the way round through D2 is likelier.
    text = "error(0.02) D0\nerror(0.01) D0 ^ D1 D2\nerror(0.01) D1 L0\nerror(0.1) D2\nerror(0.1) D0 D4"
    problem, rows = problem_of(text, (0,), True), np.array([[0b010], [0b011]], np.uint64)
    given = 0.01 / (0.02 * 0.99 + 0.01 * 0.98)
    direct, around = math.log(99), [math.log(99) + math.log(9), math.log(1 / given - 1) + math.log(9)]
    for matched in solved(problem, rows, regions.open, regions.xp), solved(problem, rows, TwinMatcher):
        assert matched.flips[:, 0].tolist() == [1, 0]
        np.testing.assert_allclose(
            matched.weights * problem.graph.unit, np.minimum(direct, around), atol=1e-5
        )
        np.testing.assert_allclose(
            matched.gaps * problem.graph.unit, np.abs(direct - np.array(around)), atol=1e-5
        )


def test_an_edge_that_a_herald_explains_is_no_cause(regions):
    # D3 heralds D0. Only where it has not fired does D0 tell of the edge from D1 to D2.
    text = "error(0.02) D0\nerror(0.01) D0 ^ D1 D2\nerror(0.01) D1 L0\nerror(0.1) D2\nerror(0.1) D0 D4"
    problem = problem_of(f"{text}\nerror(0.1) D3\nerror(0.1) D3 ^ D0", (0,), True)
    rows = np.array([[0b0011], [0b1011]], np.uint64)
    for matched in solved(problem, rows, regions.open, regions.xp), solved(problem, rows, TwinMatcher):
        assert matched.flips[:, 0].tolist() == [0, 1]
