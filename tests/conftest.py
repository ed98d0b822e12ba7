import os
import signal
from pathlib import Path

import pytest

# The oracles' matrices are small, and threads that wait for a busy core make them ten times slower.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and xdist's processes are told of 80 columns.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.pop("COLUMNS", None)
# Tests import Ray before the product can set this, and older versions default to no token.
os.environ.setdefault("RAY_AUTH_MODE", "token")
# A thread that outlives a failed test would otherwise join any Ray that runs on this host.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
# Ray's workers would otherwise starve beside the tests of another process.
os.environ.setdefault("RAY_worker_niceness", "0")
# Processes that tests give another home still find the compiled kernels.
os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))


def pytest_addoption(parser):
    parser.addoption(
        "--circuits",
        default=os.environ.get("QECSWEEP_CIRCUITS"),
        help="folder of the public benchmark circuits; tests that need it skip without it",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that need `--circuits`.

    For `-n`: a file stays in one process, and Ray's tests, which take longest, start first in one.
    """
    items.sort(key=lambda item: not item.get_closest_marker("ray"))
    for item in items:
        if "circuits_dir" in item.fixturenames:
            item.add_marker(pytest.mark.public_circuits)
        item.add_marker(pytest.mark.xdist_group("ray" if item.get_closest_marker("ray") else item.path.stem))


def pytest_runtest_setup(item):
    from qecsweep_kernels.hardware.devices import visible_gpus  # NumPy must load after the settings above

    if item.get_closest_marker("gpu") and not visible_gpus():
        pytest.skip("no GPU")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def circuits_dir(request):
    folder = request.config.getoption("--circuits")
    if not folder:
        pytest.skip("no --circuits folder")
    assert Path(folder).is_dir(), f"--circuits: {folder} is not a folder"
    return Path(folder).resolve()
