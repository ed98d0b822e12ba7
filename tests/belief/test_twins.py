from contextlib import nullcontext

import numpy as np
import pytest
import stim

from belief.problems import compiled, random_model, shots_of
from oracles.cupy_on_host import cupy_on_host
from oracles.nvrtc import compile_without_gpu
from qecsweep_kernels.decoders.belief.device import RELAY_SOURCE
from qecsweep_kernels.decoders.belief.greedy import GREEDY_SOURCE
from qecsweep_kernels.decoders.belief.ordered import ORDERED_SOURCE
from qecsweep_kernels.decoders.stages.interface import Target
from qecsweep_kernels.shots.records import on_host

RELAY = "relay", {"first_iterations": 6, "iterations": 4, "legs": 13}
PLAIN = "belief_propagation", {"iterations": 3}
# One error is likelier than not, and one detector has more errors than a thread's registers hold.
MIXED = random_model(1, 70, 260, 0.03, (1, 2, 3, 7), observables=70) + "\nerror(0.7) D1 D2 L0"
CROWDED = random_model(2, 12, 300, 0.01) + "".join(f"\nerror(0.0001) D0 L{each}" for each in range(2, 700))


@pytest.fixture(autouse=True)
def _few_legs_reach_the_noisy_ones(monkeypatch):
    monkeypatch.setattr("qecsweep_kernels.decoders.belief.stages._CYCLE", (4, 8))


def assert_same_answers(text, name, options, shots, card):
    syndromes, _ = shots_of(text, shots)
    expected = compiled(text, name, **options).decode(syndromes)
    with card:
        import cupy

        # Rows are apart, as in a sampler's records.
        apart = cupy.asarray(np.hstack([syndromes, ~syndromes]))[:, : syndromes.shape[1]]
        decoded = compiled(text, name, Target("gpu", cupy), **options).decode(apart)
    np.testing.assert_array_equal(on_host(decoded.predictions), expected.predictions)
    np.testing.assert_array_equal(on_host(decoded.unsolved), expected.unsolved)
    assert decoded.custom_counts == expected.custom_counts
    return expected


def test_relay_on_the_host_gives_the_twins_answers():
    decoded = assert_same_answers(MIXED, *RELAY, 40, cupy_on_host())
    assert 0 < decoded.unsolved.sum() < 40


def test_ordered_statistics_outside_shared_memory_give_the_twins_answers():
    decoded = assert_same_answers(CROWDED, *PLAIN, 4, cupy_on_host(shared_bytes=1024))
    assert decoded.custom_counts["unconverged"]


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "options"), [RELAY, PLAIN], ids=["relay", "plain"])
@pytest.mark.parametrize("model", ["mixed", "crowded", "surface", "large", "noiseless"])
def test_the_gpu_gives_the_twins_answers(name, options, model):
    surface = stim.Circuit.generated(
        "surface_code:rotated_memory_z", distance=7, rounds=7, after_clifford_depolarization=0.003
    )
    text, shots = {
        "mixed": (MIXED, 5000),
        "crowded": (CROWDED, 2000),
        "surface": (str(surface.detector_error_model()), 3000),
        "large": (random_model(3, 1500, 22000, 0.004, (2, 3, 4)), 40),
        "noiseless": ("detector D3\nlogical_observable L0", 10),
    }[model]
    assert_same_answers(text, name, options, shots, nullcontext())


def test_the_kernels_compile():
    with cupy_on_host():
        import cupy

        relay = compiled(MIXED, RELAY[0], Target("gpu", cupy), **RELAY[1])
    with cupy_on_host(shared_bytes=1024):
        import cupy

        plain = compiled(CROWDED, PLAIN[0], Target("gpu", cupy), **PLAIN[1])
    for source, stage in (
        (RELAY_SOURCE, relay.inner.relay),
        (GREEDY_SOURCE, relay.inner.greedy),
        (ORDERED_SOURCE, plain.ordered),
    ):
        assert compile_without_gpu(source, stage.defines)
