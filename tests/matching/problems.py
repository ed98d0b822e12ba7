"""Error models to match on, and PyMatching's answers for them."""

from functools import partial

import numpy as np
import pymatching
import stim

from oracles.cuda_on_host import HostModule
from qecsweep_kernels.decoders.matching.decoder import MAX_GAP, MatchingProblem
from qecsweep_kernels.decoders.matching.graph import matching_graph
from qecsweep_kernels.decoders.matching.kernels import Kernels
from qecsweep_kernels.decoders.matching.table.matcher import Tier
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.shots.bits import bytes_to_words, pack, word_count
from qecsweep_kernels.shots.records import on_host

SERIAL_TIERS = (Tier(384, 1, 1),)  # emulated warps are far slower


def host_kernels(xp=np):
    return Kernels(xp, partial(HostModule, optimization="-Og"), processors=1, scratch_bytes=1 << 20)


def memory_circuit(d, p, kind="surface_code:rotated_memory_z", rounds=None):
    return stim.Circuit.generated(
        kind,
        distance=d,
        rounds=rounds or d,
        after_clifford_depolarization=p,
        before_round_data_depolarization=p,
        before_measure_flip_probability=p,
        after_reset_flip_probability=p,
    )


def memory_model(*args, **kwargs):
    return memory_circuit(*args, **kwargs).detector_error_model(decompose_errors=True)


def faults_of(circuit):
    """The detectors and the observables of each, by Stim."""
    model = circuit.detector_error_model(flatten_loops=True, approximate_disjoint_errors=True)
    sampler = model.compile_sampler()
    return sampler.sample(model.num_errors, recorded_errors_to_replay=np.eye(model.num_errors, dtype=bool))[
        :2
    ]


def random_model(seed, nodes, *, observables=1, boundary=True, chances=(0.001, 0.3), levels=None):
    """A connected graph with parallel edges. With `levels`, so few probabilities occur that ties abound."""
    rng = np.random.default_rng(seed)
    edges = [(node, rng.integers(node)) for node in range(1, nodes)]
    edges += [rng.choice(nodes, 2, replace=False) for _ in range(2 * nodes)]
    edges += edges[:5]
    edges += [(node,) for node in rng.choice(nodes, max(nodes // 10, 1))] * boundary
    probabilities = rng.choice(rng.uniform(*chances, levels or len(edges)), len(edges))
    lines = [f"logical_observable L{observables - 1}"]
    for index, (edge, p) in enumerate(zip(edges, probabilities, strict=True)):
        flipped = [0] if index == 0 else np.flatnonzero(rng.random(observables) < 0.2)
        lines.append(" ".join([f"error({p})", *(f"D{node}" for node in edge), *(f"L{k}" for k in flipped)]))
    return stim.DetectorErrorModel("\n".join(lines))


def edge_model(model):
    return ErrorModel(str(model), "edges")


def graph_of(model):
    return matching_graph(edge_model(model))


def problem_of(model, gap_observables=None, correlated=False, cap=MAX_GAP):
    return MatchingProblem(matching_graph(edge_model(model), True, correlated), gap_observables, cap)


def solved(problem, rows, open_matcher, xp=np):
    matched = open_matcher(problem).solve(xp.asarray(rows))
    return matched._make(map(on_host, matched))


def sample_rows(model, shots, seed=1):
    events, _, _ = model.compile_sampler(seed=seed).sample(shots, bit_packed=True)
    return bytes_to_words(events, word_count(model.num_detectors))


def pymatching_answers(model, rows):
    """From PyMatching's own reading of the model, for the watched detectors."""
    watched = rows & pack(graph_of(model).watched)
    events = np.ascontiguousarray(watched.view(np.uint8)[:, : -(-model.num_detectors // 8)])
    matching = pymatching.Matching.from_detector_error_model(edge_model(model).dem)
    flips, weights = matching.decode_batch(
        events, bit_packed_shots=True, bit_packed_predictions=True, return_weights=True
    )
    return bytes_to_words(flips, word_count(model.num_observables)), weights


def assert_same_weights(model, shots, method):
    """Returns the method's predictions and PyMatching's."""
    rows, problem = sample_rows(model, max(int(shots * method.share), 3)), problem_of(model)
    flips, weights, _ = solved(problem, rows, method.open, method.xp)
    expected_flips, expected_weights = pymatching_answers(model, rows)
    np.testing.assert_allclose(weights, expected_weights / problem.graph.unit, rtol=0, atol=0.01)
    return flips, expected_flips
