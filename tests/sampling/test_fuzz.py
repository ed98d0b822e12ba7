"""Whatever a circuit holds, it is sampled or refused with an InputError."""

import json
import random
import re
from pathlib import Path

import pytest

from harness.sweeps import RANDOM_ON_PURPOSE
from qecsweep import InputError, Sampler

pytestmark = RANDOM_ON_PURPOSE

CASES = json.loads((Path(__file__).parents[1] / "sampler/data/cases.json").read_text())
EXTREMES = ["0", "-0", "1", "2", "0.5", "0.75", "0.9375", "0.9999999999999999", "1e-17", "1e-320", "-1e308"]


def spliced(rng):
    """Lines stay well-formed, so that many of these get past the parser."""
    lines = rng.choice(CASES)["circuit"].splitlines()
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(lines))
        lines[at : at + 1] = rng.choice(
            [
                [rng.choice(rng.choice(CASES)["circuit"].splitlines()), lines[at]],
                [lines[at].partition(" ")[0]],
                [""],
            ]
        )
    return re.sub(r"(?<=\()[^,)]*", lambda first: rng.choice([first[0]] * 20 + EXTREMES), "\n".join(lines))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_spliced_circuits_with_extreme_arguments():
    rng, sampled = random.Random(9), 0
    for _ in range(300):
        settings = {"postselect": rng.choice(["all", "none"]), "decoder": rng.choice(["none", "pymatching"])}
        try:
            sampler = Sampler(spliced(rng), seed=1, device="cpu", **settings)
            counts = sampler.counts(20, 0)
        except InputError:
            continue
        assert counts.discards == sampler.sample(20, 0).discarded.sum()
        sampled += 1
    assert 50 < sampled < 250
