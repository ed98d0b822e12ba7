from itertools import product

import numpy as np
import pytest
import stim
from scipy.sparse.csgraph import connected_components

from belief.problems import CPU, errors_of, random_model, shots_of
from qecsweep.codes.generators import GENERATORS
from qecsweep_kernels.decoders.belief.decoder import BeliefPass
from qecsweep_kernels.decoders.belief.graph import tanner_graph
from qecsweep_kernels.decoders.belief.joining import DISPUTED, UNSATISFIED_WEIGHT, UNSOLVED, Patches, join
from qecsweep_kernels.decoders.belief.legs import Legs
from qecsweep_kernels.decoders.belief.stages import Relay


@pytest.mark.parametrize("seed", range(20))
def test_a_join_is_the_best_choice_of_patches_from_the_two_sets(seed):
    random, graph = (
        np.random.default_rng(seed),
        tanner_graph(errors_of(random_model(seed, 60, 90, 0.05, (1, 2, 3)))),
    )
    checks, (old, new) = graph.checks.toarray(), random.random((2, graph.num_errors)) < 0.07
    lit = [old, new, old & new, old | new][seed % 4] @ checks % 2
    differing = np.flatnonzero(old ^ new)
    count, patch_of = connected_components(checks[differing] @ checks[differing].T)

    def cost(errors):
        return errors @ graph.weights + UNSATISFIED_WEIGHT * ((errors @ checks + lit) % 2).sum()

    def taking(choice):
        return old ^ np.isin(np.arange(graph.num_errors), differing[np.array(choice)[patch_of]])

    least = min(cost(taking(choice)) for choice in product([False, True], repeat=count))
    flips = [np.bitwise_xor.reduce(graph.flips[differing[patch_of == patch]]).any() for patch in range(count)]

    outcome = join(Patches.of(graph), old, new, lit, graph.weights.astype(np.int64), Legs(1))

    assert cost(old) == least
    assert bool(outcome & UNSOLVED) == ((old @ checks + lit) % 2).any()
    assert bool(outcome & DISPUTED) == any(flips)


def test_joining_solves_most_shots_of_a_colour_code_that_no_one_leg_solves():
    circuit = GENERATORS["color_code:superdense_memory_z"](d=11, rounds=11).replace("{p}", "0.004")
    text = str(stim.Circuit(circuit).detector_error_model())
    errors, (syndromes, _) = errors_of(text).own_basis[0], shots_of(text, 96)

    def unsolved(joins):
        return (
            BeliefPass(errors, Relay(joins=joins, solutions=1).plan(), CPU).decode(syndromes).unsolved.sum()
        )

    apart, joined = unsolved(joins=False), unsolved(joins=True)
    assert apart > 20
    assert joined < apart / 2
