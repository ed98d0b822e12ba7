"""A shot is a pure function of the seed, the circuit and its index."""

from itertools import pairwise

import numpy as np
import pytest
import stim

from oracles.circuits import layered_text, measure_all
from oracles.sampling import engine_for, sample
from qecsweep_kernels.shots.counts import Counts


def surface_code(distance, p):
    return str(
        stim.Circuit.generated(
            "surface_code:rotated_memory_z",
            distance=distance,
            rounds=distance,
            after_clifford_depolarization=p,
            before_measure_flip_probability=p,
        )
    )


ERASURE = "HERALDED_ERASE(0.02) 0 1 2 7\nPAULI_CHANNEL_1(0.01, 0, 0.02) 0 1 2 7\nH 8\nM(0.01) 7 8\n"
COHERENT = surface_code(3, 0.002).replace("TICK", "R_Z(0.03) 1 3 5 8 10 12")
# Name -> text, post-selected detectors, shots.
CIRCUITS = {
    "few faults": (surface_code(3, 0.002), tuple(range(24)), 200_000),
    "many faults": (surface_code(7, 0.002), tuple(range(0, 336, 2)), 100_000),
    "long filter": (surface_code(7, 0.0005), tuple(range(336)), 30_000),
    "coherent": (COHERENT, tuple(range(12)), 100_000),
    "registers": (layered_text(4, 6, "DEPOLARIZE1(0.02)") + ERASURE + measure_all(4, 1), (0,), 50_000),
    "shared": (layered_text(9, 8, "DEPOLARIZE1(0.002)") + measure_all(9, 2), (0, 1), 4000),
    "global": (layered_text(15, 8, "DEPOLARIZE1(0.002)") + measure_all(15, 2), (0, 1), 60),
}


@pytest.fixture(params=CIRCUITS)
def case(request):
    text, postselect, shots = CIRCUITS[request.param]

    def engine(device, **settings):
        return engine_for(text, device, **{"postselect": postselect} | settings)

    return engine, shots


def test_counts_do_not_depend_on_shards_or_on_the_cache(case, device):
    engine, shots = case
    first = 2**32 - shots // 3  # so that the index carries into its high word
    cached = engine(device, cache_bytes=1 << 24)
    cold = cached.counts(shots, first)
    cuts = [0, 1, 3, 4, shots // 2 + 1, shots]

    assert 0 < cold.discards < shots
    assert cached.counts(shots, first) == cold
    assert engine(device, cache_bytes=0).counts(shots, first) == cold
    crowded = engine(device, cache_bytes=2000)
    parts = [crowded.counts(end - start, first + start) for start, end in pairwise(cuts)]
    assert sum(parts, Counts()) == cold


def test_records_agree_with_counts_with_or_without_measurements(case, device):
    engine, shots = case
    counts, rows = engine(device).counts(shots, 5), sample(engine(device), shots, 5)
    kept = ~rows.discarded
    with_measurements = sample(engine(device, measurements=True), shots, 5)

    assert counts.discards == rows.discarded.sum()
    assert counts.errors == rows.observables[kept].any(axis=1).sum()
    assert list(counts.observable_errors) == rows.observables[kept].sum(axis=0).tolist()
    assert not rows.detectors[kept][:, engine(device).program.postselect].any()
    for name in ("discarded", "detectors", "observables"):
        assert np.array_equal(getattr(with_measurements, name), getattr(rows, name))


@pytest.mark.gpu
def test_the_gpu_and_the_cpu_make_the_same_shots(case):
    engine, shots = case
    assert engine("gpu").counts(20 * shots, 2**40) == engine("cpu").counts(20 * shots, 2**40)
    on_gpu, on_cpu = (sample(engine(d, measurements=True), shots) for d in ("gpu", "cpu"))
    assert np.array_equal(on_gpu.measurements, on_cpu.measurements)


def test_neighbouring_seeds_share_no_shots():
    text = "H 0\n" + "M 0\nH 0\n" * 64
    first, second = (
        sample(engine_for(text, seed=seed, measurements=True), 1000).measurements for seed in (0, 1)
    )
    assert len(np.unique(np.vstack([first, second]), axis=0)) == 2000


@pytest.mark.gpu
def test_a_batch_in_which_nearly_every_shot_misses_is_finished():
    text = layered_text(4, 6, "DEPOLARIZE1(0.2)") + measure_all(4, 1)
    counts = [
        engine_for(text, "gpu", postselect=(0,), cache_bytes=size).counts(5_000_000, 0)
        for size in (0, 1 << 28)
    ]
    assert (
        counts[0] == counts[1] == engine_for(text, postselect=(0,), cache_bytes=1 << 26).counts(5_000_000, 0)
    )
