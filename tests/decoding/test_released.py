"""Point ids, and counts for a seed, are those of release 0.1. The table was made by running that release."""

import pytest
import stim

from qecsweep import Sampler
from qecsweep.config.sweep import read_sweep
from qecsweep_kernels.circuit.text import format_circuit

SURFACE = {"generator": "surface_code:rotated_memory_z", "grid": {"d": 3, "p": 0.008}}
CONFIGS = {
    "none": SURFACE | {"postselect": [0, 5]},
    "matching": SURFACE | {"decoder": "matching", "postselect": [0, 5]},
    "gaps": SURFACE | {"decoder": "pymatching", "gaps": True},
    "correlated": SURFACE | {"decoder": "pymatching-correlated"},
    "vacuous": SURFACE | {"decoder": "vacuous"},
    "si1000": SURFACE | {"decoder": "matching", "noise": {"model": "si1000"}},
    "biased": SURFACE | {"decoder": "matching", "noise": {"model": "biased"}, "derive": {"bias": "10"}},
    "own decoder": SURFACE | {"decoder": "own.py:make"},
    "own model": {"circuits": "c.stim", "decoder": "matching", "decoder_model": "m.dem"},
    "repetition": {"generator": "repetition_code:memory", "grid": {"d": 5, "p": 0.04}, "decoder": "matching"},
    "coherent": {
        "generator": "surface_code:coherent_memory_x",
        "grid": {"d": 3, "rounds": 1, "p": 0.01, "theta": 0.04},
        "decoder": "matching",
    },
}
FILES = {
    "own.py": "import sinter\nmake = lambda: sinter.BUILT_IN_DECODERS['pymatching']",
    "c.stim": "X_ERROR(0.1) 0 1\nM 0 1\nDETECTOR rec[-1] rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-1]",
    "m.dem": "error[tag](0.2) D0 L0",
}
# The id, then the discards, the errors and the sum of the gaps in 5,000 shots.
RELEASED = {
    "none": ("4f8dee9545e87435af2a3f782db99fe6", 758, 539, 0),
    "matching": ("696b924d950b548e7edd4f52d60b29df", 758, 134, 0),
    "gaps": ("489fdc7f4942721520c7726a663c0b9d", 0, 210, 143046),
    "correlated": ("e7bccb241408582b515b2be1688ced23", 0, 218, 0),
    "vacuous": ("71a4ed98694f400b7f6d75ba7877e66e", 0, 746, 0),
    "si1000": ("0698fdf48eadddff591a19a46085b65d", 0, 707, 0),
    "biased": ("bab9dd9ab5f8888527e027934350885f", 0, 50, 0),
    "own decoder": ("4c85283d4e5ce4f4478061d635b56bba", 0, 210, 0),
    "own model": ("4da7f6cc3f3df31cfd76b791b1281968", 0, 491, 0),
    "repetition": ("cd7ac5079169171c6ea6c1500b38e260", 0, 331, 0),
    "coherent": ("6f96071f1b9641c696025aac8b2fba3d", 0, 264, 0),
}


def measured(name, folder):
    for file, text in FILES.items():
        (folder / file).write_text(text)
    config = CONFIGS[name]
    (point,) = read_sweep(config | {"stop": {"max_shots": 1}})
    settings = {key: config[key] for key in ("decoder", "gaps", "postselect") if key in config}
    if "decoder_model" in config:
        settings["decoder_model"] = stim.DetectorErrorModel(FILES["m.dem"])
    counts = Sampler(format_circuit(point.task.circuit), seed=1, device="cpu", **settings).counts(5000)
    gaps = sum(int(key[1:]) * count for key, count in counts.custom_counts.items())
    return point.point_id, counts.discards, counts.errors, gaps


@pytest.mark.parametrize("name", CONFIGS)
def test_a_point_keeps_its_id_and_its_counts(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert measured(name, tmp_path) == RELEASED[name]
