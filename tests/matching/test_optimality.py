from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import stim

from matching.problems import (
    SERIAL_TIERS,
    assert_same_weights,
    graph_of,
    host_kernels,
    memory_model,
    problem_of,
    pymatching_answers,
    random_model,
    sample_rows,
    solved,
)
from oracles.nvrtc import compile_without_gpu
from qecsweep_kernels.decoders.matching import device as device_matching
from qecsweep_kernels.decoders.matching.host import HostMatcher
from qecsweep_kernels.decoders.matching.kernels import gpu_kernels
from qecsweep_kernels.decoders.matching.regions import matcher as region_matcher
from qecsweep_kernels.decoders.matching.regions import scratch
from qecsweep_kernels.decoders.matching.table import matcher as table_matcher
from qecsweep_kernels.decoders.matching.table.matcher import TableMatcher, Tier
from qecsweep_kernels.decoders.matching.table.paths import PATHS_SOURCE, CellTypes
from qecsweep_kernels.decoders.matching.twin.match import TwinMatcher
from qecsweep_kernels.shots.bits import pack
from qecsweep_kernels.shots.records import on_host


def by_size(kernels):
    return SimpleNamespace(
        xp=kernels.xp, open=partial(device_matching.DeviceMatcher, kernels=kernels), share=1
    )


@pytest.mark.parametrize(
    ("d", "p", "shots"),
    [(3, 0.02, 20_000), (7, 0.005, 10_000), (9, 0.015, 2000), (13, 0.015, 300)],
)
def test_surface_code_weights_equal_pymatchings(method, d, p, shots):
    ours, theirs = assert_same_weights(memory_model(d, p), shots, method)
    assert (ours != theirs).mean() < 0.01


def test_paths_too_long_for_32_bits_stay_exact(method):
    model = memory_model(75, 0.03, "repetition_code:memory", rounds=4)
    ours, theirs = assert_same_weights(model, 3000, method)
    assert (ours == theirs).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"observables": 64},
        {"boundary": False},
        {"chances": (0, 0.5)},
        {"chances": (0, 0.5), "boundary": False},
    ],
    ids=str,
)
def test_graphs_without_ties_get_pymatchings_predictions(method, options):
    for seed, nodes in enumerate([6, 20, 64, 130]):
        model = random_model(seed, nodes, **{"observables": 3, **options})
        ours, theirs = assert_same_weights(model, 500, method)
        assert (ours == theirs).all()


@pytest.mark.parametrize("chances", [(0.1, 0.2), (0.5, 0.5)], ids=["equal weights", "zero weights"])
def test_ties_cost_no_weight(method, chances):
    for seed in range(6):
        assert_same_weights(random_model(seed, 70, chances=chances, levels=1 + seed % 2), 300, method)


def test_errors_of_probability_zero_are_no_edges(method):
    problem = problem_of("error(0) D0\nerror(0.1) D0 D1\nerror(0.1) D1 L0")
    assert solved(problem, pack(np.array([[True, False]])), method.open, method.xp).flips.tolist() == [[1]]


def test_a_noiseless_model_predicts_no_flip(kernels):
    problem, rows = problem_of(memory_model(3, 0)), np.zeros((5, 1), np.uint64)
    on_device = solved(problem, rows, by_size(kernels).open, kernels.xp)
    for flips, weights, _ in (on_device, solved(problem, rows, HostMatcher)):
        assert flips.tolist() == [[0]] * 5
        assert not weights.any()


def test_only_the_half_of_a_surface_code_that_sees_the_observable_is_watched():
    assert graph_of(memory_model(5, 0.001)).watched.sum() == 12 * 6


def test_a_shot_with_no_matching_is_left_unsolved(method):
    ring = problem_of("\n".join(f"error(0.1) D{i} D{(i + 1) % 70} L0" for i in range(70)))
    rows = pack(np.arange(70) < np.array([[3], [4], [70]]))
    edge = 2**24 - 1
    assert solved(ring, rows, method.open, method.xp).weights.tolist() == [-1, 2 * edge, 35 * edge]


def test_rows_may_be_slices_of_a_wider_buffer(method):
    model = memory_model(5, 0.01)
    rows = sample_rows(model, 20)
    buffer = method.xp.asarray(np.hstack([~rows, rows, ~rows]))
    matcher = method.open(problem_of(model))
    for sliced, whole in zip(
        matcher.solve(buffer[:, 2:4]), matcher.solve(method.xp.asarray(rows)), strict=True
    ):
        assert (on_host(sliced) == on_host(whole)).all()


def test_the_host_matcher_agrees_with_pymatchings_own_reading_of_the_model():
    for model in (memory_model(5, 0.01), random_model(1, 40, observables=70, chances=(0, 0.5))):
        rows = sample_rows(model, 1000)
        assert (
            solved(problem_of(model), rows, HostMatcher).flips == pymatching_answers(model, rows)[0]
        ).all()


def test_regions_take_any_number_of_observables_and_nodes_of_any_degree(regions):
    rng = np.random.default_rng(1)
    hubs = "".join(f"\nerror({rng.uniform(0.001, 0.02)}) D{node % 2} D{node}" for node in range(2, 130))
    model = stim.DetectorErrorModel(f"{random_model(4, 130, observables=150)}{hubs}")
    ours, theirs = assert_same_weights(model, 2000, regions)
    assert (ours == theirs).all()


def test_a_shot_that_overflows_its_scratch_gets_the_same_answer_with_more(regions, monkeypatch):
    model = memory_model(5, 0.02)
    problem, rows = problem_of(model), sample_rows(model, 30)
    ample = solved(problem, rows, regions.open, regions.xp)
    monkeypatch.setattr(scratch, "LEAST_CAPACITY", 16)
    monkeypatch.setattr(region_matcher, "SHARED_CAPACITY", 48)
    for matched in solved(problem, rows, regions.open, regions.xp), solved(problem, rows, TwinMatcher):
        for retried, expected in zip(matched, ample, strict=True):
            assert (retried == expected).all()


def test_shots_too_crowded_for_the_table_go_to_the_regions(kernels, monkeypatch):
    monkeypatch.setattr(device_matching, "TIERS", (Tier(12, 1, 128),))
    assert_same_weights(memory_model(5, 0.01), 100, by_size(kernels))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("d", "p", "kind", "rounds", "shots"),
    [(25, 0.008, "surface_code:rotated_memory_x", 25, 300), (11, 0.02, "repetition_code:memory", 20_000, 10)],
)
def test_large_graphs_get_pymatchings_weights(d, p, kind, rounds, shots):
    kernels = gpu_kernels(pytest.importorskip("cupy"))
    assert_same_weights(memory_model(d, p, kind, rounds), shots, by_size(kernels))


@pytest.mark.parametrize(("p", "capacity"), [(0.003, 32), (0.015, 96)])
def test_a_warp_finds_the_weights_and_gaps_of_a_lone_thread(p, capacity):
    model = memory_model(7, p)
    problem, rows = problem_of(model, (0,)), sample_rows(model, 40)
    warp, thread = (
        solved(problem, rows, partial(TableMatcher, kernels=host_kernels(), tiers=tiers))
        for tiers in ((Tier(capacity, 32, 2),), SERIAL_TIERS)
    )
    assert (warp.gaps == thread.gaps).all()
    assert (warp.weights == thread.weights).all()


def test_the_kernels_compile():
    types = CellTypes(long_lengths=True, many_observables=True).defines
    assert b"shortest_paths" in compile_without_gpu(PATHS_SOURCE, types)
    for tier in device_matching.TIERS[:2]:
        assert b"match" in compile_without_gpu(
            table_matcher.MATCH_SOURCE, {**tier.defines, **types, "GAPS": 1}
        )
    regions = region_matcher.RegionMatcher(problem_of(memory_model(3, 0.01), (0,), True), host_kernels())
    assert b"match" in compile_without_gpu(region_matcher.MATCH_SOURCE, {**regions.defines, "HERALDS": 1})
