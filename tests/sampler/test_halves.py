"""A function whose halves two processes compile."""

import os
import subprocess
import sys

KERNEL = """
from numpy import uint64
from qecsweep_kernels.hardware.halves import caller_of, first_half, shared, unshared
from qecsweep_kernels.hardware.jit import compiled
@compiled
def second(arguments, index):
    return uint64(unshared(arguments)[0][index] * FACTOR)
call = caller_of(second)
@first_half(second, "values")
@compiled
def first(offset, values):
    return offset + call(shared((values,)), 1)
"""
USE = """
import numpy, kernel
print(*(int(kernel.first(1, numpy.array([0, 2.5], kind))) for kind in ("f4", "i4")))
"""


def test_each_signature_gets_its_own_second_half_as_it_is_now(tmp_path):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def answers(factor):
        (tmp_path / "factor.py").write_text(f"FACTOR = {factor}")
        command = [sys.executable, "-B", "-c", USE]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    (tmp_path / "kernel.py").write_text("from factor import FACTOR" + KERNEL)

    assert answers(2) == answers(2) == ["6", "5"]
    assert answers(4) == ["11", "9"]
