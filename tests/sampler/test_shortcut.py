"""The CPU's quick way down the branch cache gives the shots that simulating does."""

import numba
import numpy as np
import pytest

from oracles.circuits import layered_text, measure_all
from oracles.sampling import engine_for, sample
from qecsweep_kernels.sampler.cpu.draws import top_half
from qecsweep_kernels.sampler.tables.streams import BORN


@pytest.mark.parametrize("cache_bytes", [3000, 1 << 20], ids=["full cache", "large cache"])
def test_its_shots_equal_those_with_no_cache(cache_bytes):
    text = 3 * (layered_text(3, 2, "X_ERROR(0.02)") + measure_all(3, 1))
    settings = {"postselect": (0, 1), "measurements": True}
    engine = engine_for(text, cache_bytes=cache_bytes, **settings)
    assert engine._runner.packed.tables.num_readings == 9
    assert len(engine._runner.backend._scratch.shortcut.checks)
    ours, theirs = sample(engine, 5000), sample(engine_for(text, cache_bytes=0, **settings), 5000)
    assert 0 < ours.discarded.sum() < 5000
    assert np.array_equal(ours.discarded, theirs.discarded)
    assert np.array_equal(ours.measurements, theirs.measurements)


def test_the_bottom_half_of_a_draw_decides_a_tie():
    engine = engine_for("R_Y(0.3) 0\nM 0", measurements=True, without=["simulate_once"])
    top = numba.njit(lambda key: top_half(key, np.uint64(0), BORN, 0))(np.uint64(engine._key))
    outcomes = set()
    for bottom in (0, 2**32 - 1):
        engine._runner.tree.nodes[2] = top << 32 | bottom
        outcomes.add(bool(sample(engine, 1).measurements[0, 0]))
    assert outcomes == {False, True}
