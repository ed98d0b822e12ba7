"""The modules beside a user's generator file.

Invariant: a sweep imports them afresh from its own folder, whatever the process has imported before. Two
studies may each have a `helper.py`, and a notebook outlives its edits.
"""

import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from qecsweep.inputs.reading import keep


class Neighbours:
    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._names = _own_names(folder)
        self._imported: dict[str, ModuleType] = {}

    @contextmanager
    def importable(self) -> Iterator[None]:
        namesakes, adds_path = self._withdraw(), self._folder not in sys.path
        sys.modules.update(self._imported)
        sys.meta_path.insert(0, self)
        if adds_path:
            sys.path.append(self._folder)  # for processes that the user's code spawns
        try:
            yield
        finally:
            if adds_path:
                sys.path.remove(self._folder)
            sys.meta_path.remove(self)
            self._imported = self._withdraw()
            sys.modules.update(namesakes)
            for file in (Path(getattr(module, "__file__", None) or "") for module in self._imported.values()):
                if file.suffix == ".py":
                    keep(file, file.read_bytes)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folder]) if name in self._names else None

    def _withdraw(self) -> dict[str, ModuleType]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._names]
        return {name: sys.modules.pop(name) for name in names}


def _own_names(folder: Path) -> set[str]:
    """None hides the standard library or an installed package."""
    modules = {module.name for module in pkgutil.iter_modules([str(folder)])} - {"__main__"}
    bare_folders = {path.parent.name for path in folder.glob("*/*.py")} - modules - {"__main__"}
    names = modules | {name for name in bare_folders if name.isidentifier() and not _is_taken(name)}
    return {name for name in names - sys.stdlib_module_names if not any(distributions(name=name))}


def _is_taken(name: str) -> bool:
    """As in Python, a folder without `__init__.py` yields to any module of its name."""
    spec = find_spec(name)
    return spec is not None and spec.origin is not None
