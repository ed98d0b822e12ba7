"""What is said when Ray cannot be started or joined, and what of Ray the product uses."""

import errno
import os
import re
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from qecsweep_actors.ray import embedded
from qecsweep_actors.ray.cluster import Request, connect
from qecsweep_kernels.errors import DeviceError, InputError

ROOT = Path(__file__).parents[2]


def join_a_private_ray():
    with closing(embedded.PrivateRay(1, 0)) as private:
        private.join()


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Gives the keeper a Ray whose `init` starts a process, and then does as told."""
    monkeypatch.setattr(os, "environ", {**os.environ, "PYTHONPATH": str(tmp_path)})

    def write(ending):
        (tmp_path / "ray.py").write_text(
            "import os, subprocess, time\n"
            "def init(*_, **__):\n"
            "    child = subprocess.Popen(['sleep', '600'])\n"
            f"    open({str(tmp_path / 'left')!r}, 'w').write(f'{{child.pid}} {{os.environ[\"HOME\"]}}')\n"
            f"    {ending}\n"
        )
        return tmp_path / "left"

    return write


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        (
            "raise Exception('The node timed out during startup.\\nLogs: ...')",
            "The node timed out during startup",
        ),
        ("os._exit(1)", "Its process died"),
        ("time.sleep(600)", "It gave no answer in 2 s"),
    ],
)
def test_a_ray_that_does_not_start_is_one_line_and_leaves_nothing(stand_in, monkeypatch, ending, reason):
    left = stand_in(ending)
    if "sleep" in ending:
        monkeypatch.setattr(embedded, "START_SECONDS", 2)

    with pytest.raises(DeviceError, match=f"^Ray did not start. {reason}. .*Run again to resume.$"):
        join_a_private_ray()

    pid, home = left.read_text().split()
    assert not Path(home).exists()
    assert all(
        process.status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs([process], 5)[1]
        for process in psutil.process_iter()
        if process.pid == int(pid)
    )


def test_a_full_temporary_folder_is_named(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_text", full)

    with pytest.raises(DeviceError, match=r"Ray did not start.*No space left on device.*TMPDIR"):
        join_a_private_ray()


@pytest.mark.parametrize(
    ("address", "variable", "what"),
    [
        ("ray://127.0.0.1:10001", "", "Ray Client"),
        (None, "ray://127.0.0.1:10001", "Ray Client"),
        ("auto", "http://127.0.0.1:8265", "Ray's dashboard"),
    ],
)
def test_an_address_for_outsiders_is_called_what_it_is(monkeypatch, address, variable, what):
    monkeypatch.setenv("RAY_ADDRESS", variable)

    with pytest.raises(InputError, match=f"is the address of {what}.*--address auto.*ray job submit"):
        connect(Request(address)).__enter__()


def test_the_product_uses_neither_rays_private_parts_nor_mocks():
    forbidden = re.compile(r"\bray\.(_|experimental|\w+\._)|\bmock\b")
    sources = [path for part in ("sweep", "actors", "kernels") for path in ROOT.glob(f"{part}/**/*.py")]

    assert sources
    assert [path for path in sources if forbidden.search(path.read_text(encoding="utf-8"))] == []
