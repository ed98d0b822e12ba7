"""What the manual lists is what the code has."""

import re
import sys
import types

import stim

from cli.manual import PAGES, ROOT
from qecsweep import Decoder
from qecsweep.config.examples import example_names
from qecsweep.config.reader import KEYS
from qecsweep_kernels.circuit import limits
from qecsweep_kernels.circuit.gates import GATES, Kind
from qecsweep_kernels.decoders.registry import DECODERS


def test_every_link_leads_to_a_file_and_a_heading():
    for path, page in PAGES.items():
        for target, anchor in re.findall(
            r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", re.sub("(?s)`.*?`", "", page)
        ):
            linked = (path.parent / target).resolve() if target else path
            assert linked.exists(), (path.name, target)
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(linked, ""))
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in ["", *anchors], (path.name, target, anchor)


def test_the_config_page_names_every_key_and_example():
    page = PAGES[ROOT / "docs/config.md"]

    assert [key for key in KEYS if not re.search(rf"`\[?{key.split('.')[-1]}\b", page)] == []
    assert [name for name in example_names() if f"`{name}`" not in page] == []


def test_the_circuits_page_names_every_rotation_and_limit():
    page = PAGES[ROOT / "docs/circuits.md"]
    rotations = [name for name, gate in GATES.items() if gate.kind is Kind.NON_CLIFFORD]
    counts = [limits.MAX_UNROLLED_SIZE, limits.MAX_QUBITS, limits.MAX_OBSERVABLES, limits.MAX_CORE_OPERATIONS]

    assert [name for name in rotations if not re.search(rf"`{name}\b", page)] == []
    assert [count for count in counts if f"| {count:,}" not in page] == []


def test_the_manuals_new_decoder_is_one_file_and_one_line(monkeypatch):
    (source,) = re.findall(r"(?s)```python\n([^`]*class Lookup.*?)```", "".join(PAGES.values()))
    module = types.ModuleType("qecsweep_kernels.decoders.lookup")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(source, module.__dict__)
    monkeypatch.setitem(DECODERS, "lookup", "lookup:Lookup")
    model = stim.DetectorErrorModel("error(0.1) D0 L0\nerror(0.3) D1 L0")

    found = Decoder(model, "lookup", least_probability=0.2).decode([[1, 0], [0, 1]])

    assert found.predictions.tolist() == [[False], [True]]


def test_the_readme_leads_to_every_page():
    assert [path.name for path in PAGES if f"docs/{path.name}" not in PAGES[ROOT / "README.md"]] == [
        "README.md"
    ]


def test_the_decoders_page_names_every_decoder():
    assert [name for name in DECODERS if f"`{name}`" not in PAGES[ROOT / "docs/decoders.md"]] == []


def test_the_contributors_page_names_every_folder():
    page = PAGES[ROOT / "docs/contributing.md"]
    packages = [
        path for part in ("sweep", "actors", "kernels") for path in (ROOT / part).rglob("__init__.py")
    ]

    assert [path.parent for path in packages if f"{path.parent.name}/`" not in page] == []
