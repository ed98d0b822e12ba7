from contextlib import nullcontext

import numpy as np
import pytest

from oracles.cupy_on_host import cupy_on_host
from oracles.nvrtc import compile_without_gpu
from qecsweep_kernels.decoders.stages.masks import MASKS_SOURCE, DetectorSet
from qecsweep_kernels.shots.bits import pack
from qecsweep_kernels.shots.records import on_host


@pytest.mark.parametrize(
    "backend", ["numpy", "kernel on the host", pytest.param("gpu", marks=pytest.mark.gpu)]
)
@pytest.mark.parametrize(("shots", "detectors"), [(300, 130), (0, 5), (3, 0)])
def test_a_set_counts_its_lit_detectors_in_rows_that_have_more_bits(backend, shots, detectors):
    random = np.random.default_rng(1)
    bits, is_member = random.random((shots, 300)) < 0.3, random.random(detectors) < 0.5

    with cupy_on_host() if backend == "kernel on the host" else nullcontext():
        xp = np if backend == "numpy" else pytest.importorskip("cupy")
        counts = on_host(DetectorSet(is_member, xp).count(xp.asarray(pack(bits))[:, :4]))

    assert counts.tolist() == bits[:, :detectors][:, is_member].sum(axis=1).tolist()


def test_the_kernel_compiles():
    assert b"count_masked" in compile_without_gpu(MASKS_SOURCE, {})
