"""Choosing a device, on machines that are made up of a stand-in for the driver and one for CuPy."""

import os
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from qecsweep_kernels.errors import DeviceError, InputError
from qecsweep_kernels.hardware import devices


def cupy_with(cards, cuda=13):
    nvrtc = SimpleNamespace(getVersion=lambda: (cuda, 0))
    return SimpleNamespace(cuda=SimpleNamespace(nvrtc=nvrtc, runtime=SimpleNamespace(getDeviceCount=cards)))


def answering(function):
    return lambda found, *arguments: setattr(found._obj, "value", function(*arguments))


@pytest.fixture
def machine(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"CUPY_CACHE_DIR": str(tmp_path / "cache")})

    def build(
        has_card=True, has_driver=True, status=0, version=13_000, cupy=None, cards=((9, 0),), name=b"H100"
    ):
        driver = SimpleNamespace(
            cuInit=lambda _: status,
            cuDriverGetVersion=answering(lambda: version),
            cuDeviceGetCount=answering(lambda: len(cards)),
            cuDeviceGetName=lambda buffer, *_: setattr(buffer, "value", name),
            cuDeviceGet=answering(lambda ordinal: ordinal),
            cuDeviceGetAttribute=answering(lambda key, card: cards[card][key - 75]),
        )
        load = Mock(return_value=driver, side_effect=None if has_driver else OSError)
        monkeypatch.setattr(devices.ctypes, "CDLL", load)
        monkeypatch.setattr(devices, "Path", lambda _: SimpleNamespace(exists=lambda: has_card))
        monkeypatch.setattr(devices, "find_spec", lambda _: cupy)
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        monkeypatch.setattr(devices, "_probe", devices._probe.__wrapped__)

    return build


def test_a_usable_gpu_is_taken_unless_the_cpu_is_asked_for(machine):
    machine(cupy=cupy_with(lambda: 3))

    assert [devices.resolve_device(wanted) for wanted in ("auto", "gpu", "cpu")] == ["gpu", "gpu", "cpu"]
    assert devices.visible_gpus() == 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("facts", [{"has_card": False, "has_driver": False}, {"status": 100}])
def test_without_a_gpu_auto_is_the_cpu_in_silence_and_gpu_is_refused(machine, facts):
    machine(**facts)

    assert devices.resolve_device("auto") == "cpu"
    with pytest.raises(DeviceError, match="No CUDA GPU is visible"):
        devices.resolve_device("gpu")


@pytest.mark.parametrize(
    ("facts", "fix"),
    [
        ({"has_driver": False}, "Install the NVIDIA driver"),
        ({"status": 803}, r"CUDA error 803\). See what nvidia-smi says"),
        ({"version": 11_080}, "Upgrade the driver"),
        ({"version": 12_040}, r"CuPy is not installed.*\[cuda12\]"),
        ({"cards": [(7, 0)]}, r"CuPy is not installed.*\[cuda12\]"),
        ({"cards": [(7, 5)]}, r"CuPy is not installed.*\[cuda13\]"),
        ({"cards": [(9, 0), (6, 0)], "cupy": cupy_with(lambda: 2)}, r"capability 7.5.*\[cuda12\]"),
        ({"version": 14_000}, r"CuPy is not installed.*\[cuda13\]"),
        ({"cupy": cupy_with(Mock(side_effect=RuntimeError("too old")))}, r"\(too old\).*\[cuda13\]"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_reported_with_its_fix(machine, facts, fix):
    machine(**facts)

    with pytest.warns(RuntimeWarning, match=fix):
        assert devices.resolve_device("auto") == "cpu"
    with pytest.raises(DeviceError, match=fix):
        devices.resolve_device("gpu")


def test_an_old_card_is_used_with_cuda_12(machine):
    machine(cards=[(7, 0)], cupy=cupy_with(lambda: 1, cuda=12))

    assert devices.resolve_device("auto") == "gpu"


def test_cupy_is_kept_from_a_cache_that_cannot_be_written(machine, tmp_path):
    machine(cupy=cupy_with(lambda: 1))
    (tmp_path / "cache").touch()

    with pytest.warns(RuntimeWarning, match="cannot be kept in .*cache: .*CUPY_CACHE_DIR"):
        assert devices.resolve_device("gpu") == "gpu"
    assert (os.environ["CUPY_CACHE_IN_MEMORY"], os.environ["CUPY_CACHE_DIR"]) == ("1", "/")


def test_an_unknown_device_is_bad_input():
    with pytest.raises(InputError, match="'cuda', but must be 'auto', 'gpu' or 'cpu'"):
        devices.resolve_device("cuda")


LISTING = """GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-0f)
  MIG 3g.40gb     Device  0: (UUID: MIG-1a)
  MIG 3g.40gb     Device  1: (UUID: MIG-2b)
"""


def test_mig_slices_that_would_idle_are_named_and_each_that_is_listed_is_used(machine, monkeypatch):
    machine(cupy=cupy_with(lambda: 1), name=b"NVIDIA H100 80GB HBM3 MIG 3g.40gb")
    monkeypatch.setattr(devices.subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=LISTING))

    with pytest.warns(RuntimeWarning, match="2 MIG slices.* CUDA_VISIBLE_DEVICES=MIG-1a,MIG-2b$"):
        assert devices.gpus_to_use("auto") == 1
    os.environ["CUDA_VISIBLE_DEVICES"] = "MIG-1a,MIG-2b"
    assert devices.gpus_to_use("auto") == 2


def test_a_gpu_without_cupy_is_present_but_not_used(machine):
    machine(cards=[(9, 0)] * 2)

    with pytest.warns(RuntimeWarning, match="CuPy is not installed"):
        assert (devices.gpus_present(), devices.gpus_to_use("auto")) == (2, 0)
