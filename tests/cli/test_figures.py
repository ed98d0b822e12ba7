"""The command that measures the manual's figures. No speed is checked."""

import re
import subprocess
import sys
from pathlib import Path

from matching.problems import memory_circuit

ROOT = Path(__file__).parents[2]
BENCHMARKS = ROOT / "benchmarks"

# In a process of its own, as the benchmarks' modules have the names of some folders of tests.
PRINT_TABLES = """
from figures import PARTS, Cell, Setting, markdown
for part in PARTS.values():
    rows = part(Setting([], "cpu", 1, False))
    print(markdown([["?" if isinstance(cell, Cell) else cell for cell in row] for row in rows]), end="\\n\\n")
"""


def output(*arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=BENCHMARKS, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_manual_has_the_commands_rows_and_columns():
    manual = (ROOT / "docs/performance.md").read_text()
    for table in output("-c", PRINT_TABLES).strip().split("\n\n"):
        assert re.search(re.escape(f"\n\n{table}\n\n").replace(r"\?", r"[^|\n]*"), manual), table


def test_a_missing_or_bad_circuit_costs_only_its_own_figures(tmp_path):
    (tmp_path / "deeper").mkdir()
    memory_circuit(3, 0.001).to_file(tmp_path / "deeper/surface_d9.stim")
    (tmp_path / "distillation.stim").write_text("NO_SUCH_GATE 0")
    options = "--parts", "sampling", "--device", "cpu", "--seconds", "0.01", "--out", tmp_path / "out.md"

    printed = output("figures.py", tmp_path, *options)

    assert printed == (tmp_path / "out.md").read_text()
    assert re.search(r"`surface_d9` \| all \| \d\.\de\d+ \| \d\.\de\d+ \|", printed)
    assert "`distillation` | all | failed: " in printed
    assert "`cultivation_d3` | all | no cultivation_d3.stim |" in printed
