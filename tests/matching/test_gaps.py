import math
from collections import defaultdict
from itertools import product

import numpy as np
import pytest
import stim

from matching.problems import memory_model, problem_of, pymatching_answers, sample_rows, solved
from qecsweep import Decoder
from qecsweep_kernels.decoders.matching.decoder import MAX_GAP, MatchingDecoder
from qecsweep_kernels.decoders.matching.host import HostMatcher
from qecsweep_kernels.errors import InputError
from qecsweep_kernels.shots.records import on_host

# (detectors, observables) as bit masks. Observable 0 cuts inner edges, and observable 1 boundary edges.
LADDER = [(1, 0), (8, 2), (3, 1), (24, 1), (6, 0), (48, 0), (9, 0), (18, 0), (36, 0), (4, 0), (32, 0)]


def ladder_model(chances):
    def targets(letter, mask):
        return " ".join(f"{letter}{bit}" for bit in range(6) if mask >> bit & 1)

    errors = zip(chances, LADDER, strict=True)
    return stim.DetectorErrorModel(
        "\n".join(f"error({p}) {targets('D', d)} {targets('L', o)}" for p, (d, o) in errors)
    )


def class_weights(chances, scored_mask):
    """By trying every set of errors: syndrome -> scored flips -> least weight in decibels."""
    best = defaultdict(dict)
    for chosen in product([False, True], repeat=len(LADDER)):
        syndrome = flips = weight = 0
        for happened, p, (detectors, observables) in zip(chosen, chances, LADDER, strict=True):
            if happened:
                syndrome ^= detectors
                flips ^= observables & scored_mask
                weight += 10 * math.log10((1 - p) / p)
        best[syndrome][flips] = min(weight, best[syndrome].get(flips, math.inf))
    return best


def answers_on_both(model, scored, rows, method, cap=MAX_GAP):
    """A row of the predictions and the gap for each shot."""
    problem = problem_of(model, scored, cap=cap)
    for matcher, xp in ((method.open, method.xp), (HostMatcher, np)):
        decoded = MatchingDecoder(problem, matcher, xp).decode(xp.asarray(rows)).map(on_host)
        assert decoded.unsolved is None
        yield np.column_stack([decoded.predictions, decoded.gaps.astype(np.uint64)])


@pytest.mark.parametrize("largest", [0.3, 0.5])
@pytest.mark.parametrize("scored", [(0,), (1,), (0, 1)])
def test_the_gap_is_the_distance_to_the_second_best_class(method, scored, largest):
    chances = np.random.default_rng(5).uniform(0.001, largest, len(LADDER))
    mask = sum(1 << observable for observable in scored)
    best = class_weights(chances, mask)
    rows = np.arange(64, dtype=np.uint64)[:, None]
    for answers in answers_on_both(ladder_model(chances), scored, rows, method):
        for syndrome, (flips, gap) in enumerate(answers.tolist()):
            first, second, *_ = sorted(best[syndrome].values())
            assert best[syndrome][flips & mask] == first
            assert gap == round(second - first)


@pytest.mark.parametrize("cap", [1, 7, 12])
def test_a_capped_gap_is_exact_below_the_cap(method, cap):
    chances = np.random.default_rng(5).uniform(0.001, 0.3, len(LADDER))
    best, rows = class_weights(chances, 3), np.arange(64, dtype=np.uint64)[:, None]
    exact = [round(np.diff(sorted(best[syndrome].values()))[0]) for syndrome in range(64)]
    assert min(exact) < cap < max(exact)
    for answers in answers_on_both(ladder_model(chances), (0, 1), rows, method, cap):
        assert answers[:, 1].tolist() == np.minimum(exact, cap).tolist()


def test_the_search_for_a_capped_gap_stops_at_the_cap(method):
    model = memory_model(5, 0.008)
    problem, rows = problem_of(model, (0,), cap=30), sample_rows(model, max(int(2000 * method.share), 60))
    exact = solved(problem, rows, HostMatcher).gaps
    assert 0.2 < (exact > problem.gap_limit).mean() < 0.8
    assert (solved(problem, rows, method.open, method.xp).gaps == np.minimum(exact, problem.gap_limit)).all()


def test_errors_likelier_than_a_half_keep_their_gaps(device):
    chances = np.random.default_rng(5).uniform(0.001, 0.95, len(LADDER))
    best, events = class_weights(chances, 3), np.arange(64)[:, None] >> np.arange(6) & 1
    found = Decoder(ladder_model(chances), gaps=True, device=device).decode(events)
    for syndrome, (flips, gap) in enumerate(zip(found.predictions @ [1, 2], found.gaps, strict=True)):
        first, second, *_ = sorted(best[syndrome].values())
        assert (best[syndrome][flips], gap) == (first, round(second - first))


def test_surface_code_predictions_differ_from_pymatchings_only_at_gap_zero(method):
    # With noise on data qubits alone all weights are equal, and an even distance makes ties common.
    circuit = stim.Circuit.generated(
        "surface_code:unrotated_memory_x", distance=4, rounds=1, before_round_data_depolarization=0.15
    )
    model = circuit.detector_error_model(decompose_errors=True)
    rows = sample_rows(model, max(int(5000 * method.share), 200))
    on_device, on_host = answers_on_both(model, (0,), rows, method)
    differ = on_device[:, 0] & 1 != pymatching_answers(model, rows)[0][:, 0]
    assert differ.any()
    assert not on_device[differ, 1].any()
    assert (on_device[:, 1] == on_host[:, 1]).all()


def test_gaps_agree_between_devices_under_circuit_noise(method):
    model = memory_model(5, 0.008)
    on_device, on_host = answers_on_both(
        model, (0,), sample_rows(model, max(int(2000 * method.share), 60)), method
    )
    assert (on_device[:, 1] == on_host[:, 1]).all()
    assert len(np.unique(on_host[:, 1])) > 30


@pytest.mark.parametrize("text", ["error(0.1) D0 L0", "detector D0\nlogical_observable L0"])
def test_the_gap_is_the_largest_where_no_other_class_exists(regions, text):
    for answers in answers_on_both(text, (0,), np.zeros((1, 1), np.uint64), regions):
        assert answers.tolist() == [[0, MAX_GAP]]


def test_gaps_of_an_observable_on_a_closed_loop_are_refused():
    ring = stim.DetectorErrorModel("error(0.1) D0 D1 L0\nerror(0.1) D1 D2\nerror(0.1) D2 D0")
    with pytest.raises(InputError, match=r"closed loop .* observable 0"):
        MatchingDecoder(problem_of(ring, (0,)), HostMatcher, np)
