import numpy as np
import pytest
from scipy.optimize import brentq

from harness.curves import as_samples, majority_vote, sampled, saturating
from qecsweep import fit
from qecsweep.analysis.families import choose_axes
from qecsweep.analysis.pseudo_threshold import pseudo_thresholds


@pytest.mark.parametrize("law", [saturating, majority_vote])
@pytest.mark.parametrize(("strengths", "shots"), [(4, 10**8), (9, 3 * 10**4), (20, 10**5)])
def test_the_interval_covers_the_crossing(law, strengths, shots):
    truth, covered = brentq(lambda p: law(7, p) - p, 3e-4, 0.007), []
    for seed in range(40):
        grid = truth * np.geomspace(0.4, 2, strengths) * (1 + seed / 100)
        (found,) = pseudo_thresholds(as_samples(sampled(law, grid, shots, seed, sizes=[7])))
        covered.append((found["low"] or 0) <= truth <= (found["high"] or 1))
        assert (found["high"] or 1) < 2.5 * truth
    assert sum(covered) >= 36


def test_it_is_where_the_rate_per_round_is_that_of_the_bare_qubits(summary_of):
    def per_shot(p):
        each = (1 - (1 - 2 * p * p / 0.004) ** 6) / 2
        return 1 - (1 - each) ** 12

    counts = {"shots": 10**8, "observable_errors": (0,) * 12}
    strengths = [0.002, 0.003, 0.0045, 0.006]
    rows = [{"d": 6, "p": p, "errors": round(1e8 * per_shot(p)), **counts} for p in strengths]

    (found,) = fit(summary_of(rows), per_round=6)[0]["pseudo_thresholds"]

    assert found["low"] < 0.004 < found["high"] < 1.02 * found["low"]


def test_the_qubits_of_two_generators_are_no_axis_but_a_users_n_is(summary_of):
    rows = [{"circuit": f"code{n}", "d": 3, "n": n, "shots": 10, "errors": 1} for n in (9, 13)]
    assert choose_axes(summary_of(rows), None, None) == (None, None)
    assert choose_axes(summary_of([row | {"circuit": "c"} for row in rows]), None, None) == ("n", None)


def test_codes_with_one_k_at_two_sizes_stay_one_family(summary_of):
    codes = {"bb72": (72, 12, 6), "bb90": (90, 8, 10), "bb144": (144, 12, 12)}
    rows = [
        {"code": code, "p": 0.001, "n": n, "k": k, "d": d, "shots": 10**6, "errors": 10**5 // d**2}
        for code, (n, k, d) in codes.items()
    ]
    assert len(fit(summary_of(rows))) == 1
