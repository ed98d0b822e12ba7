"""Every decoder of the registry, for tests that hold for all."""

from importlib.util import find_spec

import pytest

from qecsweep_kernels.decoders.registry import DECODERS

PACKAGES = {
    "bposd": "ldpc",
    "bplsd": "ldpc",
    "chromobius": "chromobius",
    "tesseract": "tesseract_decoder",
    "fusion_blossom": "fusion_blossom",
    "hypergraph_union_find": "mwpf",
    "mw_parity_factor": "mwpf",
}
COMPOSED = {
    "handover": {"first": "matching", "then": "beam", "below_gap": 10},
    "ensemble": {"members": ["beam", {"name": "beam", "backward": True}]},
    "windows": {"stage": "relay", "window": 3, "commit": 1},
}
NEED_COORDINATES = ("chromobius", "desaturation")


def every_decoder(but=()):
    def missing(name):
        return name in PACKAGES and find_spec(PACKAGES[name]) is None

    return [
        pytest.param(name, marks=pytest.mark.skipif(missing(name), reason="its package is not installed"))
        for name in DECODERS
        if name not in (*but, *COMPOSED)
    ]
