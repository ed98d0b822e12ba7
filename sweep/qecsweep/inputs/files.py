"""The files that a config names."""

import glob
import re
from pathlib import Path

from qecsweep.inputs.reading import check_readable, expanded, keep
from qecsweep_kernels.errors import InputError

MAX_FILE_BYTES = 64 * 2**20


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Bytes that are not UTF-8 are replaced, which is harmless in a comment and refused elsewhere."""
    check_readable(path)
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if len(text) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes // 2**20} MiB.")
    keep(path, text.encode)
    return text


def keep_file(path: Path, max_bytes: int = MAX_FILE_BYTES) -> None:
    """For one that is read by other means than `read_text`."""
    check_readable(path)
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than the limit of {max_bytes // 2**20} MiB.")
        keep(path, path.read_bytes)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def is_error_model(path: Path | str) -> bool:
    return str(path).lower().endswith(".dem")


def storable(name: str) -> str:
    """A file's name may be any bytes, but Arrow takes only UTF-8."""
    if re.search("[\ud800-\udfff]", name):
        raise InputError(f"The name {name!a} is not UTF-8. Rename it.")
    return name


def in_folder(name: str, folder: Path) -> Path:
    return folder / expanded(name)


def matching_files(pattern: str, folder: Path) -> list[Path]:
    """The file of that very name, which may hold brackets, or else the pattern's matches, d9 before d11."""
    try:
        wanted = expanded(pattern)
        if (folder / wanted).is_file():
            return [folder / wanted]
        as_sets = _matches(wanted, folder)
        as_written = _matches(wanted.replace("[", "[[]"), folder) if "[" in wanted else as_sets
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot look for {pattern!r}: {error}.") from None
    if as_sets and as_written and as_sets != as_written:
        raise InputError(
            f"{pattern!r} matches {as_written[0]} if its brackets are part of a name, and {as_sets[0]} if "
            "they are a choice of characters. Write [[] for a name's bracket, or list the files."
        )
    if not (as_sets or as_written):
        raise InputError(f"No file matches {pattern!r}. Paths are relative to {folder.resolve()}.")
    return as_sets or as_written


def _matches(pattern: str, folder: Path) -> list[Path]:
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 - may be absolute
    return [folder / name for name in sorted(names, key=_natural) if (folder / name).is_file()]


def _natural(name: str) -> str:
    return re.sub(r"(?<![.\d])\d+", lambda digits: digits[0].zfill(20), name)


def split_function(reference: str, folder: Path) -> tuple[Path, str] | None:
    """The file and the function of "my_file.py:function"; None if it is not of that form."""
    file, _, function = reference.rpartition(":")
    if reference.endswith(".py"):
        raise InputError(f"Name the function too, as in '{reference}:function'.")
    return (in_folder(file, folder), function) if file.endswith(".py") else None
