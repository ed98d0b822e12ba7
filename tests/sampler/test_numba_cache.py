"""Compiled functions on disk. Loading the module anew stands for another process."""

import errno
import fcntl
import importlib
import os
import subprocess
import sys
import threading
import time

import pytest

from qecsweep_kernels.hardware import fingerprint, numba_cache

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/qecsweep"


FILES = {
    "kernel": """
import numba
from qecsweep_kernels.hardware.numba_cache import cached
from far import numbers
from far.helpers import added
from far.tuples import Pair
@cached
@numba.njit
def twice(x):
    return added(x, x) + numbers.OFFSET
@cached
@numba.njit
def first(pair):
    return pair.a
""",
    "far/helpers": """
from numba.extending import register_jitable
from far.deep import same
from far.numbers import FACTORS
@register_jitable
def added(x, y):
    return same(x) + y * FACTORS[1000]
""",
    "far/deep": "import numba\n@numba.njit(inline='always')\ndef same(x):\n    return x\n",
    "far/numbers": "import numpy\nOFFSET, UNUSED = 0, 0\nFACTORS = numpy.ones(2000, int)\n",
    "far/tuples": "from collections import namedtuple\nPair = namedtuple('Pair', 'a b')\n",
    "neighbour": "UNUSED = 0",
}


@pytest.fixture
def load(tmp_path, store, monkeypatch):
    (tmp_path / "far").mkdir()
    for name, text in FILES.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        fingerprint.file_hash.cache_clear()
        for name in ("far", *FILES):
            sys.modules.pop(name.replace("/", "."), None)

    def anew():
        forget()
        return importlib.import_module("kernel").twice

    yield anew
    forget()


def builds(function):
    return sum(function.stats.cache_misses.values())


def edit(folder, name, old, new):
    (folder / f"{name}.py").write_text(FILES[name].replace(old, new))


def test_each_signature_is_built_once(load):
    assert (load()(3), load()(0.25)) == (6, 0.5)
    warm = load()
    assert (warm(0.25), warm(3), builds(warm)) == (0.5, 6, 0)


@pytest.mark.parametrize(
    ("name", "old", "new", "answer"),
    [
        ("far/helpers", "+ y", "- y", 0),
        ("far/deep", "return x", "return 5 * x", 18),
        ("far/numbers", "= 0, 0", "= 1, 0", 7),
        ("far/numbers", "int)", "int)\nFACTORS[1000] = 2", 9),
        ("far/numbers", "= 0, 0", "= 0, 1", 6),
        ("neighbour", "0", "1", 6),
    ],
)
def test_a_kernel_is_built_again_after_just_the_edits_that_reach_it(load, tmp_path, name, old, new, answer):
    load()(3)
    edit(tmp_path, name, old, new)
    edited = load()

    assert (edited(3), builds(edited)) == (answer, answer != 6)


def test_code_that_was_loaded_before_an_edit_is_not_kept_for_the_edited_file(load, tmp_path):
    running = load()
    edit(tmp_path, "far/helpers", "+ y", "- y")

    assert (running(3), load()(3)) == (6, 0)


def test_the_order_of_an_arguments_fields_counts(load, tmp_path):
    answers = []
    for fields in ("a b", "b a"):
        edit(tmp_path, "far/tuples", "a b", fields)
        load()
        answers.append(sys.modules["kernel"].first(sys.modules["kernel"].Pair(a=1, b=2)))

    assert answers == [1, 1]


def test_our_kernels_have_the_same_fingerprints_in_every_process():
    script = """
import pkgutil, numba, qecsweep_kernels
from qecsweep_kernels.hardware.fingerprint import fingerprint
for found in pkgutil.walk_packages(qecsweep_kernels.__path__, "qecsweep_kernels."):
    if "@compiled" in open(found.module_finder.find_spec(found.name).origin).read():
        values = vars(pkgutil.resolve_name(found.name)).values()
        print(*(fingerprint(value) for value in values if numba.extending.is_jitted(value)))
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script]).split() for _ in range(2))

    assert first == second
    assert len(set(first)) > 5


def test_a_damaged_file_is_built_again(load, store):
    load()(3)
    (file,) = store.glob("*.numba")
    file.write_bytes(file.read_bytes()[:-1])

    assert [(function(3), builds(function)) for function in (load(), load())] == [(6, 1), (6, 0)]


def test_a_folder_that_cannot_be_written_costs_a_warning(load, store):
    store.parent.touch()

    with pytest.warns(RuntimeWarning, match="cannot be kept in .*NUMBA_CACHE_DIR"):
        assert load()(3) == 6


def test_locks_that_fail_cost_nothing(load, monkeypatch):
    def refuse(*_):
        raise OSError(524, os.strerror(errno.ENOTSUP))

    monkeypatch.setattr(fcntl, "flock", refuse)

    assert [(function(3), builds(function)) for function in (load(), load())] == [(6, 1), (6, 0)]


@pytest.mark.parametrize("is_stuck", [False, True])
def test_a_build_in_progress_is_waited_for_but_not_for_ever(load, store, monkeypatch, is_stuck):
    load()(3)
    (file,) = store.glob("*.numba")
    draft = file.rename(store / "draft")
    monkeypatch.setattr(numba_cache, "_WAIT_SECONDS", 0.1 if is_stuck else 60)

    def finish():
        time.sleep(0.2)
        draft.rename(file)
        held.close()

    with file.with_suffix(".lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        if not is_stuck:
            threading.Thread(target=finish).start()
        waiting = load()
        assert (waiting(3), builds(waiting)) == (6, is_stuck)
