import subprocess
import sys

import pytest
from scipy.stats import binomtest

import qecsweep

SCRIPT = """
import qecsweep

config = {"generator": lambda: CIRCUIT, "grid": {"p": [0.1, 0.3]}, "seed": 1, "stop": {"max_shots": 1e4}}
CIRCUIT = "X_ERROR({p}) 0\\nM 0\\nOBSERVABLE_INCLUDE(0) rec[-1]"
print(*qecsweep.run(config, out="out", workers=1, device="cpu")["shots"])
config["stop"]["max_shots"] = 3e4
print(*qecsweep.run(config, out="out", workers=1, device="cpu")["shots"])
"""


@pytest.mark.ray
def test_run_works_twice_in_a_script_without_a_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.stdout.split() == ["10000", "10000", "30000", "30000"], done.stderr
    for row in qecsweep.load(tmp_path / "out").itertuples():
        assert binomtest(row.errors, row.shots, row.p).pvalue > 1e-6
    assert (tmp_path / "out" / "plot.png").read_bytes().startswith(b"\x89PNG")
