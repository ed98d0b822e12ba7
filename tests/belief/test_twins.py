from contextlib import nullcontext

import numpy as np
import pytest
import stim

from belief.problems import compiled, errors_of, random_model, shots_of
from oracles.cupy_on_host import cupy_on_host
from oracles.nvrtc import compile_without_gpu
from qecsweep_kernels.decoders.beam.guide import GUIDE_SOURCE, Guide
from qecsweep_kernels.decoders.beam.search import SEARCH_SOURCE, Search
from qecsweep_kernels.decoders.beam.sweep import sweep_of
from qecsweep_kernels.decoders.belief.decoder import BeliefPass, OrderedStatistics
from qecsweep_kernels.decoders.belief.device import RELAY_SOURCE
from qecsweep_kernels.decoders.belief.greedy import GREEDY_SOURCE
from qecsweep_kernels.decoders.belief.ordered import ORDERED_SOURCE
from qecsweep_kernels.decoders.belief.screen import Screen
from qecsweep_kernels.decoders.belief.stages import Relay
from qecsweep_kernels.decoders.models.model import ErrorModel
from qecsweep_kernels.decoders.stages.interface import DecodingTask, Target
from qecsweep_kernels.decoders.stages.priors import PRIORS_SOURCE
from qecsweep_kernels.shots.records import on_host

RELAY = "relay", {"first_iterations": 6, "iterations": 4, "legs": 13, "fallback": False}
BEAM = "beam", {"width": 32, "iterations": 3, "gaps": True}
PLAIN = "belief_propagation", {"iterations": 3}
# One error is likelier than not, and one detector has more errors than a thread's registers hold.
MIXED = random_model(1, 70, 260, 0.03, (1, 2, 3, 7), observables=70) + "\nerror(0.7) D1 D2 L0"
CROWDED = random_model(2, 12, 300, 0.01) + "".join(f"\nerror(0.0001) D0 L{each}" for each in range(2, 700))


# Two bases, so that relay has two passes, and heralds.
ERASED = stim.Circuit.generated(
    "surface_code:rotated_memory_z", distance=3, rounds=3, after_clifford_depolarization=0.02
)
ERASED = (
    str(ERASED.detector_error_model())
    + "\nerror(0.2) D24\nerror(0.2) D24 D0 D1\nerror(0.2) D24 D4 D6\nerror(0.2) D24 D0 D1 D4 D6"
)


@pytest.fixture(autouse=True)
def _few_legs_reach_the_noisy_ones(monkeypatch):
    plan = Relay.plan
    monkeypatch.setattr(Relay, "plan", lambda *given: plan(*given)._replace(calm_legs=4))


def assert_same_answers(text, name, options, shots, card):
    syndromes, _ = shots_of(text, shots)
    expected = compiled(text, name, **options).decode(syndromes)
    with card:
        import cupy

        # Rows are apart, as in a sampler's records.
        apart = cupy.asarray(np.hstack([syndromes, ~syndromes]))[:, : syndromes.shape[1]]
        decoded = compiled(text, name, Target("gpu", cupy), **options).decode(apart)
    assert decoded.columns.keys() == expected.columns.keys()
    for name, column in expected.columns.items():
        np.testing.assert_array_equal(on_host(decoded.columns[name]), column, name)
    assert decoded.custom_counts == expected.custom_counts
    return expected


@pytest.mark.parametrize("joins", [True, False])
def test_relay_on_the_host_gives_the_twins_answers(joins):
    decoded = assert_same_answers(MIXED, "relay", RELAY[1] | {"joins": joins}, 40, cupy_on_host())
    assert 0 < decoded.unsolved.sum() < 40


@pytest.mark.parametrize(
    ("text", "shared_bytes", "processors"),
    [(MIXED, 4096, 9), (ERASED, 2000, 4), (CROWDED, 6500, 4), (MIXED, 4096, 1)],
    ids=["teams", "teams with heralds", "teams with wide checks", "global memory"],
)
def test_a_graph_too_large_for_a_block_gives_the_twins_answers(text, shared_bytes, processors):
    errors = errors_of(text).own_basis[0]
    with cupy_on_host(shared_bytes, processors):
        import cupy

        defines = BeliefPass(errors, Relay().plan(), Target("gpu", cupy)).relay.defines
    assert defines["PARTNERS"] if processors > 1 else not defines["IN_SHARED"]
    assert_same_answers(text, *RELAY, 12, cupy_on_host(shared_bytes, processors))


def test_two_passes_with_heralds_on_the_host_give_the_twins_answers():
    assert_same_answers(ERASED, *RELAY, 30, cupy_on_host())


@pytest.mark.parametrize(
    ("text", "width", "shared_bytes"), [(MIXED, 32, 2**16), (ERASED, 256, 1024)], ids=["narrow", "wide"]
)
def test_the_search_on_the_host_gives_the_twins_answers(text, width, shared_bytes):
    assert_same_answers(text, BEAM[0], BEAM[1] | {"width": width}, 5, cupy_on_host(shared_bytes))


def test_ordered_statistics_outside_shared_memory_give_the_twins_answers():
    decoded = assert_same_answers(CROWDED, *PLAIN, 4, cupy_on_host(shared_bytes=1024))
    assert decoded.custom_counts["unconverged"]


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "options"), [RELAY, PLAIN, BEAM], ids=["relay", "plain", "beam"])
@pytest.mark.parametrize("model", ["mixed", "crowded", "surface", "large", "erased", "noiseless"])
def test_the_gpu_gives_the_twins_answers(name, options, model):
    surface = stim.Circuit.generated(
        "surface_code:rotated_memory_z", distance=7, rounds=7, after_clifford_depolarization=0.003
    )
    text, shots = {
        "mixed": (MIXED, 5000),
        "crowded": (CROWDED, 2000),
        "surface": (str(surface.detector_error_model()), 3000),
        "large": (random_model(3, 1500, 22000, 0.004, (2, 3, 4)), 40),
        "erased": (ERASED, 3000),
        "noiseless": ("detector D3\nlogical_observable L0", 10),
    }[model]
    assert_same_answers(text, name, options, shots // 4 if name == "beam" else shots, nullcontext())


@pytest.mark.gpu
@pytest.mark.parametrize("width", [64, 512, 8192])
def test_wide_searches_on_the_gpu_give_the_twins_answers(width):
    assert_same_answers(MIXED, "beam", {"width": width, "backward": True, "gaps": True}, 50, nullcontext())


def test_the_kernels_compile():
    errors = errors_of(MIXED)
    sweep = sweep_of(errors, False)
    with cupy_on_host():
        import cupy

        relay = BeliefPass(errors, Relay().plan(), Target("gpu", cupy), own_priors=True)
        kernels = [
            (RELAY_SOURCE, relay.relay.defines),
            (
                GREEDY_SOURCE,
                Screen(
                    DecodingTask(ErrorModel(MIXED, "heralded"), (0,)), Relay().plan(), Target("gpu", cupy)
                ).greedy.defines,
            ),
            (ORDERED_SOURCE, OrderedStatistics(relay, 10).ordered.defines),
            (PRIORS_SOURCE, {}),
            (GUIDE_SOURCE, Guide(sweep, None, cupy).defines),
            (SEARCH_SOURCE, Search(sweep, 64, np.ones(2, np.uint64), cupy).defines),
        ]
    for source, defines in kernels:
        assert compile_without_gpu(source, defines)


@pytest.mark.parametrize(("name", "options"), [RELAY, PLAIN, BEAM], ids=["relay", "plain", "beam"])
def test_a_noiseless_model_runs_on_the_host(name, options):
    assert_same_answers("detector D3\nlogical_observable L0", name, options, 3, cupy_on_host())
