"""Which code this is."""

import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

__version__ = "0.2.0"

_PACKAGES = ("qecsweep", "qecsweep_actors", "qecsweep_kernels")
_SOURCES = (".py", ".cu", ".cuh")


@cache
def build_id() -> str:
    """The version and a hash of the sources, such as 0.2.0+3f9a1c20. The same for the same code."""
    digest = hashlib.sha256()
    for spec in filter(None, map(find_spec, _PACKAGES)):
        folder = Path(str(spec.origin)).parent
        for path in sorted(path for path in folder.rglob("*") if path.suffix in _SOURCES and path.is_file()):
            digest.update(path.relative_to(folder).as_posix().encode() + b"\0" + path.read_bytes() + b"\0")
    return f"{__version__}+{digest.hexdigest()[:8]}"
