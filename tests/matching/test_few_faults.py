"""Sets of fewer faults than half the distance, and how correlated matching corrects them."""

import numpy as np
import pytest
import stim

from matching.problems import edge_model, faults_of, memory_circuit, memory_model, problem_of, sample_rows
from qecsweep import Decoder
from qecsweep.config.sweep import read_sweep
from qecsweep_kernels.circuit.text import format_circuit
from qecsweep_kernels.decoders.matching.few_faults import by_defects, distance_bound
from qecsweep_kernels.decoders.matching.twin.match import TwinMatcher
from qecsweep_kernels.decoders.models.splits import with_fewest_edges
from qecsweep_kernels.shots.records import on_host

CODES = [
    ("surface_code:rotated_memory_z", None),
    ("surface_code:rotated_memory_x", "si1000"),
    ("surface_code:unrotated_memory_x", None),
    ("surface_code:cz_memory_z", "si1000"),
    ("surface_code:xzzx_memory_z", "uniform"),
    ("surface_code:cz_memory_x", "biased"),
    ("toric_code:memory_z", None),
]


def generated(generator, noise, **grid):
    config = {"generator": generator, "grid": grid | {"bias": 10} if noise == "biased" else grid}
    (point,) = read_sweep(
        config | {"stop": {"max_shots": 1}} | ({"noise": {"model": noise}} if noise else {})
    )
    return stim.Circuit(format_circuit(point.task.circuit))


def near_sets(detectors, size, count):
    """Each fault is within two steps of the one before, since faults far apart are easy."""
    touch = detectors.astype(np.float32) @ detectors.T.astype(np.float32)
    owners, near = (touch @ touch).nonzero()
    starts, random = np.searchsorted(owners, np.arange(len(detectors) + 1)), np.random.default_rng(0)
    sets = [random.integers(len(detectors), size=count)]
    while len(sets) < size:
        sets.append(near[random.integers(starts[sets[-1]], starts[sets[-1] + 1])])
    return np.array(sets)


def missed(circuit, size, count, device, decoders=("matching", "correlated_matching")):
    faults = faults_of(circuit)
    if size > 1:
        sets = near_sets(faults[0], size, count)
        faults = [np.logical_xor.reduce(rows[sets]) for rows in faults]
    found = (Decoder(circuit, name, device=device).decode(faults[0]).predictions for name in decoders)
    return [int((predictions != faults[1]).any(axis=1).sum()) for predictions in found]


@pytest.mark.parametrize(("generator", "noise"), CODES)
@pytest.mark.parametrize(("rounds", "p"), [(1, 1e-4), (4, 1e-3), (7, 1e-6)])
def test_every_fault_is_corrected_at_distance_three(generator, noise, rounds, p, device):
    assert missed(generated(generator, noise, d=3, rounds=rounds, p=p), 1, None, device) == [0, 0]


@pytest.mark.parametrize(("generator", "noise"), CODES)
def test_pairs_are_corrected_at_distance_five(generator, noise, device):
    """The noise is so weak that no three faults are likelier than two."""
    assert missed(generated(generator, noise, d=5, rounds=3, p=1e-6), 2, 50_000, device) == [0, 0]


@pytest.mark.parametrize(("d", "rounds", "p"), [(5, 4, 1e-3), (7, 2, 1e-6)])
def test_the_sets_that_mislead_pymatchings_correlations_are_corrected(d, rounds, p, device):
    decoders = "correlated_matching", "pymatching-correlated"
    ours, theirs = missed(memory_circuit(d, p, rounds=rounds), d // 2, 50_000, device, decoders)
    assert ours == 0
    assert theirs > 30


def test_triples_are_corrected_under_weak_biased_noise(device):
    circuit = generated("surface_code:cz_memory_x", "biased", d=7, rounds=2, p=1e-9)
    assert missed(circuit, 3, 600_000, device, ["correlated_matching"]) == [0]


def test_pairs_are_corrected_in_windows(device):
    windows = {"name": "windows", "stage": "correlated_matching", "window": 9, "commit": 3}
    assert missed(memory_circuit(5, 1e-3, rounds=12), 2, 50_000, device, [windows]) == [0]


def test_an_error_is_written_in_the_fewest_edges_with_its_observables():
    edges = ["D0 D1", "D2", "D3", "D2 D3", "D4 L0", "D2 D4", "D0", "D1", "D0 D2", "D1 D3"]
    lines = [f"error({0.1 if edge in ('D0 D2', 'D1 D3') else 0.01}) {edge}" for edge in edges]
    lines += [
        f"error(0.001) {error}" for error in ("D2 ^ D3", "D2 ^ D4 L0", "D0 D1 ^ D2 ^ D3", "D0 D1 ^ D2 D3")
    ]
    model = edge_model("\n".join(lines))

    parts = with_fewest_edges(model.table, model.edges, 5, 1)

    splits = [
        [edges[edge] for edge in parts[model.table.error_of_part == e] if edge >= 0] for e in range(10, 14)
    ]
    assert splits == [["D2 D3"], ["D2", "D4 L0"], ["D0 D2", "D1 D3"], ["D0 D1", "D2 D3"]]


@pytest.mark.parametrize(("generator", "noise"), CODES)
def test_the_bound_is_the_distance_that_stim_finds(generator, noise):
    model = generated(generator, noise, d=4, rounds=2, p=0.001).detector_error_model(
        decompose_errors=True, approximate_disjoint_errors=True
    )
    assert distance_bound(problem_of(model, None, True).graph) == len(model.shortest_graphlike_error())


def test_both_devices_give_each_shot_the_same_rule_and_answer(regions):
    model = memory_model(3, 0.015)
    problem, rows = problem_of(model, (0,), True), sample_rows(model, max(int(6000 * regions.share), 60))

    on_device = by_defects(problem, regions.open, regions.xp).solve(regions.xp.asarray(rows))
    on_cpu = by_defects(problem, TwinMatcher).solve(rows)

    for found, expected in zip(on_device, on_cpu, strict=True):
        assert (on_host(found) == expected).all()
    is_usual = on_cpu.gaps == TwinMatcher(problem).solve(rows).gaps
    assert not is_usual.all()
    assert is_usual[np.bitwise_count(rows).sum(axis=1) > 4].all()
