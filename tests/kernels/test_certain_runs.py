"""On the GPU, certain outcomes that follow one another share a node of the branch cache."""

from contextlib import nullcontext

import numpy as np
import pytest

from oracles.cupy_on_host import cupy_on_host
from oracles.sampling import engine_for, sample
from qecsweep_kernels.tables.thresholds import CERTAIN
from qecsweep_kernels.tables.tree import first_path

# A turn that is none or a half turn in all, unless a fault between its parts leaves the outcome to chance.
ENDS_AT = "RX 0\nR_Z(0.3) 0\nX_ERROR(0.01) 0\nR_Z({}) 0\n{}MX(0.01) 0\nDETECTOR rec[-1]\n"
OUTCOMES = [int(index % 3 == 1) for index in range(50)]
VALUE_AT = 40  # an expectation value, which has a node of its own
TEXT = "".join(
    ENDS_AT.format(outcome - 0.3, "EXP_VAL Y0\n" * (index == VALUE_AT))
    for index, outcome in enumerate(OUTCOMES)
)
SETTINGS = {"postselect": (5, 20, 45), "measurements": True}


@pytest.fixture(params=["host", pytest.param("gpu", marks=pytest.mark.gpu)])
def shots(request):
    with cupy_on_host() if request.param == "host" else nullcontext():
        yield 150 if request.param == "host" else 200_000


def test_a_long_run_is_read_back_from_a_few_nodes(shots):
    cpu, gpu = (engine_for(TEXT, device, **SETTINGS)._runner.tree for device in ("cpu", "gpu"))
    path = [threshold for threshold, _ in first_path(gpu)]

    assert len(path) == len(OUTCOMES) + 1 == int(cpu.used[0]) - 1
    assert [value == CERTAIN for value in path] == [value == CERTAIN for value, _ in first_path(cpu)]
    assert 0 < path.count(CERTAIN) < len(OUTCOMES)
    assert int(gpu.used[0]) - 1 <= 4


def test_shots_that_end_or_branch_within_a_run_equal_the_cpus(shots):
    expected = sample(engine_for(TEXT, "cpu", **SETTINGS), shots)
    engine, kept = engine_for(TEXT, "gpu", **SETTINGS), ~expected.discarded

    assert 0 < kept.sum() < shots
    for _ in "cold", "cached":
        ours = sample(engine, shots)
        assert np.array_equal(ours.discarded, expected.discarded)
        assert np.array_equal(ours.measurements[kept], expected.measurements[kept])
        assert np.allclose(ours.exp_vals[kept], expected.exp_vals[kept])
