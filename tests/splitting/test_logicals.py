"""The search for light logical errors, against brute force and Stim."""

from itertools import islice

import numpy as np
import pytest
import stim
from scipy.sparse import csr_array, vstack

from matching.problems import memory_circuit
from qecsweep_kernels.decoders.models import logicals
from qecsweep_kernels.decoders.models.logicals import logical_errors
from splitting.models import mover_for


def lightest(detectors, observables, weights, batches=None):
    search = logical_errors(detectors, observables, weights, np.random.default_rng(1))
    found = vstack([*islice(search, batches)]).astype(int)

    assert not ((found @ detectors).toarray() % 2).any()
    assert ((found @ observables).toarray() % 2).any(axis=1).all()
    return (found @ weights).min(initial=np.inf)


@pytest.mark.parametrize("degrees", [(2,), (1, 2, 2), (0, 1, 2, 2, 2), (1, 2, 3, 4)], ids=str)
def test_the_lightest_is_that_of_brute_force(degrees):
    """With two detectors to each fault there is no boundary."""
    random, subsets = np.random.default_rng(1), np.arange(2**12)[:, None] >> np.arange(12) & 1
    for _ in range(40):
        detectors = np.array([random.permutation(8) < random.choice(degrees) for _ in range(12)])
        observables, weights = random.random((12, 2)) < 0.15, random.uniform(1, 5, 12)
        is_logical = ~(subsets @ detectors % 2).any(axis=1) & (subsets @ observables % 2).any(axis=1)
        found = lightest(csr_array(detectors), csr_array(observables), weights, 64 if 3 in degrees else None)

        assert found == pytest.approx((subsets @ weights)[is_logical].min(initial=np.inf))


def test_a_surface_code_has_stims_distance():
    circuit = memory_circuit(7, 0.001)
    noise = mover_for(str(circuit)).noise

    assert lightest(noise.detectors, noise.observables, np.ones(len(noise.rates))) == 7
    assert len(circuit.shortest_graphlike_error()) == 7


@pytest.mark.parametrize("most_detectors", [2**14, 30])
def test_a_colour_code_has_stims_distance_also_if_it_is_searched_in_parts(monkeypatch, most_detectors):
    monkeypatch.setattr(logicals, "_MOST_DETECTORS", most_detectors)
    circuit = stim.Circuit.generated(
        "color_code:memory_xyz", distance=5, rounds=4, before_round_data_depolarization=0.01
    )
    known = circuit.search_for_undetectable_logical_errors(
        dont_explore_detection_event_sets_with_size_above=6,
        dont_explore_edges_with_degree_above=6,
        dont_explore_edges_increasing_symptom_degree=False,
    )
    noise = mover_for(str(circuit), "relay").noise

    assert lightest(noise.detectors, noise.observables, np.ones(len(noise.rates)), 40) == len(known)
