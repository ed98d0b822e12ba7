from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from matching.problems import SERIAL_TIERS, host_kernels
from qecsweep_kernels.decoders.matching.device import TIERS
from qecsweep_kernels.decoders.matching.kernels import gpu_kernels
from qecsweep_kernels.decoders.matching.regions import matcher as region_matcher
from qecsweep_kernels.decoders.matching.table.matcher import TableMatcher, Tier
from qecsweep_kernels.decoders.matching.twin.match import TwinMatcher


@pytest.fixture
def kernels(device):
    """The CUDA sources on a GPU, or built for the host."""
    return gpu_kernels(pytest.importorskip("cupy")) if device == "gpu" else host_kernels()


@pytest.fixture
def regions(kernels, device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(region_matcher, "SHARED_CAPACITY", 0)  # which halves the builds
    # An emulated warp is slow, so it takes a share of the shots.
    return SimpleNamespace(
        xp=kernels.xp,
        open=partial(region_matcher.RegionMatcher, kernels=kernels),
        share=1 if device == "gpu" else 0.01,
    )


@pytest.fixture(params=["table", "regions", "twin"])
def method(request, kernels, regions, device):
    if request.param == "twin":
        return SimpleNamespace(xp=np, open=TwinMatcher, share=1)
    if request.param == "regions":
        return regions
    tiers = (*TIERS, Tier(384, 32, 1)) if device == "gpu" else SERIAL_TIERS
    return SimpleNamespace(xp=kernels.xp, open=partial(TableMatcher, kernels=kernels, tiers=tiers), share=1)
