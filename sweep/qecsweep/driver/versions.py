"""The versions of all that a run's counts can depend on."""

import ast
import platform
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from itertools import chain

from qecsweep_kernels.build import build_id

DECODER_LIBRARIES = (
    "stim",
    "sinter",
    "pymatching",
    "ldpc",
    "chromobius",
    "fusion-blossom",
    "mwpf",
    "tesseract-decoder",
)
_OTHERS = ("numpy", "scipy", "numba", "ray", "cupy", "cupy-cuda12x", "cupy-cuda13x")


def versions(files: Mapping[str, bytes], modules: Iterable[str]) -> dict[str, str]:
    """Also of these modules, and of those that the Python among these compressed files imports."""
    code = (zlib.decompress(packed) for path, packed in files.items() if path.endswith(".py"))
    imported = {name.partition(".")[0] for name in chain(modules, *map(_imports, code))}
    owners = metadata.packages_distributions() if imported else {}
    found = {"python": platform.python_version(), "qecsweep": build_id()}
    for name in (
        *DECODER_LIBRARIES,
        *_OTHERS,
        *sorted(o for module in imported for o in owners.get(module, ())),
    ):
        with suppress(metadata.PackageNotFoundError):
            found.setdefault(re.sub(r"[_.]", "-", name.lower()), metadata.version(name))
    return found


def _imports(source: bytes) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # an attached file need not be valid
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield node.module
