"""A path with placeholders, such as `data/d{d}/r{rounds}`, matched against the folders that exist."""

import glob
import re
from pathlib import Path

from qecsweep.inputs.file_names import typed
from qecsweep.inputs.files import in_folder, storable
from qecsweep.inputs.values import Parameters
from qecsweep_kernels.errors import InputError

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def matching_folders(pattern: str, folder: Path) -> list[tuple[Path, Parameters]]:
    """Each with its placeholders' values. A placeholder takes as little as it can of one folder's name."""
    pieces = _PLACEHOLDER.split(pattern)
    for name in (name for name in pieces[1::2] if not name.isidentifier()):
        raise InputError(
            f"{{{name}}} is no parameter's name. Write one such as {{rounds}}, which takes 05 too."
        )
    if "" in pieces[2:-1:2]:
        raise InputError(f"{pattern!r} has two placeholders side by side. Put what parts them between them.")
    found: list[tuple[Path, dict[str, str]]] = [(folder, {})]
    for level in in_folder(pattern, Path()).parts:
        found = [inner for path, values in found for inner in _inside(path, level, values)]
    if not found:
        raise InputError(
            f"No folder matches {pattern!r}. Paths are relative to {folder.resolve()}."
            + " Write a placeholder such as {run} in place of *." * glob.has_magic(pattern)
        )
    return [(path, {name: typed(storable(text)) for name, text in values.items()}) for path, values in found]


def _inside(parent: Path, level: str, values: dict[str, str]) -> list[tuple[Path, dict[str, str]]]:
    """The folders in `parent` that fit one level of the pattern, and the values that are known."""
    texts, names = _PLACEHOLDER.split(level)[::2], _PLACEHOLDER.findall(level)
    try:
        if not names:
            return [(parent / level, values)] * (parent / level).is_dir()
        children = sorted(
            path for path in parent.iterdir() if not path.name.startswith(".") and path.is_dir()
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot look in {parent}: {getattr(error, 'strerror', error)}.") from None
    rule = re.escape(texts[0])
    for index, (name, text) in enumerate(zip(names, texts[1:], strict=True)):
        if name in values:
            rule += re.escape(values[name])
        else:
            rule += f"(?P={name})" if name in names[:index] else f"(?P<{name}>.+?)"
        rule += re.escape(text)
    matches = ((path, re.fullmatch(rule, path.name)) for path in children)
    return [(path, values | match.groupdict()) for path, match in matches if match]
