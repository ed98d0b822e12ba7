"""The cases in data/cases.json hold exact raw distributions, from a density-matrix simulation."""

import json
import math
from collections import defaultdict
from pathlib import Path

import pytest

from oracles.sampling import assert_distribution, engine_for, histogram, sample

CASES = json.loads((Path(__file__).parent / "data" / "cases.json").read_text())
SHOTS = 200_000


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_samples_follow_the_exact_distribution(case, device):
    shots = sample(engine_for(case["circuit"], device), SHOTS)

    counts = histogram(shots.detectors[~shots.discarded], shots.observables[~shots.discarded])
    counts["discarded"] = int(shots.discarded.sum())
    exact = defaultdict(float)
    for bits, probability in case["distribution"].items():
        exact["discarded" if any(bits[index] == "1" for index in case.get("discard", ())) else bits] += (
            probability
        )
    assert_distribution(counts, exact, SHOTS)
    assert shots.exp_vals.mean(axis=0) == pytest.approx(case.get("exp_vals", []), abs=6 / math.sqrt(SHOTS))
